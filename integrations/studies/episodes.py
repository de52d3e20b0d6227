"""The record of a run's episodes."""

from typing import NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn


class Episode(NamedTuple):
    step: int  # transitions of all envs when it ended
    reward: float  # the task's own return
    length: int
    terminated: bool  # ended by the task, not by a time limit


class EpisodeLog(VecEnvWrapper):
    """Lists the episodes that monitored envs finish, whichever algorithm drives them."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self.steps = 0
        self.episodes: list[Episode] = []

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        obs, rewards, dones, infos = self.venv.step_wait()
        self.steps += self.num_envs
        for env in np.flatnonzero(dones):
            summary, terminated = infos[env]["episode"], not infos[env]["TimeLimit.truncated"]
            self.episodes.append(Episode(self.steps, float(summary["r"]), int(summary["l"]), terminated))
        return obs, rewards, dones, infos
