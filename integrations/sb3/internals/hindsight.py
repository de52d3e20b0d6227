"""What ``GoalCallback`` needs of a goal env, of ``HerReplayBuffer`` and of ``VecNormalize``."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

ACHIEVED = "achieved_goal"
DESIRED = "desired_goal"


def require_goal_env(envs: VecEnv) -> None:
    space = envs.observation_space
    if not isinstance(space, spaces.Dict) or not {ACHIEVED, DESIRED} <= space.keys():
        raise ValueError(
            f"choosing goals needs a goal env, whose Dict observation has {ACHIEVED} and {DESIRED}, and this one "
            f"observes {space}: use a bonus instead"
        )
    if space[ACHIEVED].shape != space[DESIRED].shape:
        raise ValueError(f"{ACHIEVED} and {DESIRED} need one shape, and are {space[ACHIEVED]} and {space[DESIRED]}")
    if not envs.has_attr("compute_reward"):
        raise ValueError("hindsight replay needs the env's compute_reward(achieved_goal, desired_goal, info): add it")


def share_goal_statistics(normalizer: VecNormalize) -> None:
    """By statistics of the task's goals alone, any other goal would be clipped beyond recognition."""
    statistics: Any = normalizer.obs_rms if normalizer.norm_obs else {}
    if DESIRED not in statistics:
        return
    if ACHIEVED not in statistics:
        raise ValueError(f"VecNormalize must treat both goals alike: add {ACHIEVED} to its norm_obs_keys")
    if statistics[DESIRED] is not statistics[ACHIEVED]:
        statistics[ACHIEVED].combine(statistics[DESIRED])
        statistics[DESIRED] = statistics[ACHIEVED]


def goal_rewards(envs: VecEnv, achieved: np.ndarray, goals: np.ndarray, infos: Sequence[dict[str, Any]]) -> np.ndarray:
    """Asked for as the buffer asks, and as precise as it keeps them."""
    if goals.ndim == 1:  # a Discrete goal, which the buffer keeps as a column
        achieved = achieved[:, None]
        goals = goals[:, None]
    [rewards] = envs.env_method("compute_reward", achieved, goals, np.array(infos, object), indices=[0])
    if np.size(rewards) != len(goals):
        raise ValueError(
            f"the env's compute_reward gave {np.size(rewards)} reward(s) for {len(goals)} goals: hindsight replay "
            "passes it a batch, so work along the last axis, as np.linalg.norm(achieved - desired, axis=-1) does"
        )
    return np.asarray(rewards, np.float32).reshape(len(goals))


def are_reached(envs: VecEnv, achieved: np.ndarray, goals: np.ndarray, infos: Sequence[dict[str, Any]]) -> np.ndarray:
    """A goal is reached where the reward is what it would be on the goal itself."""
    rewards = goal_rewards(envs, np.concatenate([achieved, goals]), np.concatenate([goals, goals]), [*infos, *infos])
    earned, best = np.split(rewards, 2)
    return earned >= best


class StoredEpisodes:
    """The buffer's finished episodes, as a curriculum's ``Experience``. A step is a slot and an env."""

    def __init__(self, buffer: HerReplayBuffer, envs: VecEnv) -> None:
        self._buffer = buffer
        self._envs = envs
        self._goal_shape: Any = buffer.observation_space[DESIRED].shape

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        steps = rng.integers((max(1, self._buffer.size()), self._buffer.n_envs), size=(count, 2))
        return steps[self.episode_length(steps) > 0]

    def achieved(self, steps: np.ndarray) -> np.ndarray:
        return self._goals(self._buffer.next_observations[ACHIEVED], *steps.T)

    def desired(self, steps: np.ndarray) -> np.ndarray:
        return self._goals(self._buffer.observations[DESIRED], *steps.T)

    def trail(self, step: np.ndarray) -> np.ndarray:
        buffer = self._buffer
        slot, env = step
        first = buffer.ep_start[slot, env]
        length = (slot - first) % buffer.buffer_size + 1
        slots = (first + np.arange(length)) % buffer.buffer_size
        return self._goals(buffer.next_observations[ACHIEVED], slots, env)

    def episode_length(self, steps: np.ndarray) -> np.ndarray:
        return self._buffer.ep_length[tuple(steps.T)]

    def reaches(self, step: np.ndarray, goal: np.ndarray) -> bool:
        info = self._buffer.infos[tuple(step)] if self._buffer.copy_info_dict else {}
        return bool(are_reached(self._envs, self.achieved(step[None]), goal[None], [info])[0])

    def _goals(self, stored: np.ndarray, slots: np.ndarray, envs: Any) -> np.ndarray:
        return stored[slots, envs].reshape(len(slots), *self._goal_shape)
