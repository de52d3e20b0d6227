"""Reading true transitions out of a ``VecEnv``'s steps."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from explore_plugins.adapter.chosen_state import ChosenStates, of_env, stacked
from explore_plugins.adapter.final_obs import NextObservations
from explore_plugins.data.trees import arrays_in, copied, join_arrays
from explore_plugins.transitions import Transitions

Infos = list[dict[str, Any]]


class Recorder:
    """Collects a ``VecEnv``'s steps as ``Transitions``, copying what SB3 will later overwrite."""

    def __init__(self) -> None:
        self.obs: Any = None
        self._states: ChosenStates | None = None
        self._envs: Any = None
        self._next_observations = NextObservations()
        self._resets: list[int] = []  # steps that follow a reset()
        self._rows: list[tuple[Any, ...]] = []
        self._time_limits: list[tuple[int, int]] = []  # (step, env)

    def follow(self, states: ChosenStates | None, envs: VecEnv) -> None:
        """Record the user's states, if any, in place of the observations."""
        self._states = states
        self._envs = envs.unwrapped if states else None  # only the innermost knows its resets' infos

    def reset(self, obs: Any, envs_were_reset: bool = True) -> None:
        """If they were not, their resets' infos say nothing of where they are now."""
        self.obs = copied(obs)
        self._resets.append(len(self))
        if self._states and envs_were_reset:
            for env, info in enumerate(self._envs.reset_infos):
                self._states.reset(env, of_env(obs, env), info)

    def clear(self) -> None:
        self._resets = [0] if len(self) in self._resets else []
        self._rows = []
        self._time_limits = []

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def nbytes(self) -> int:
        """Of the observations that it holds."""
        return len(self) * sum(array.nbytes for array in arrays_in(self.obs))

    def add(self, action: Any, new_obs: Any, rewards: np.ndarray, dones: np.ndarray, infos: Infos) -> Any:
        """Record a step, and return its successors."""
        previous = self.obs
        successors = self.obs = copied(new_obs)
        if np.count_nonzero(dones):
            ended = np.flatnonzero(dones).tolist()
            if any(infos[env].get("terminal_observation") is None for env in ended):
                raise ValueError("the VecEnv ended an episode without setting info['terminal_observation']")
            successors = self._next_observations(
                previous, new_obs, {env: infos[env]["terminal_observation"] for env in ended}
            )
            self._time_limits += [(len(self), env) for env in ended if infos[env].get("TimeLimit.truncated")]
        if self._states:
            steps = [self._states.step(env, of_env(successors, env), info) for env, info in enumerate(infos)]
            previous, successors = stacked(steps)
            for env in np.flatnonzero(dones).tolist():
                self._states.reset(env, of_env(new_obs, env), self._envs.reset_infos[env])
        self._rows.append((previous, copied(action), rewards.copy(), successors, dones.copy()))
        return successors

    def take(self) -> Transitions:
        """The steps recorded since the last call."""
        obs, action, reward, next_obs, done = join_arrays(np.array, self._rows)
        truncated, episode_start = np.zeros((2, *done.shape), bool)
        for entry in self._time_limits:
            truncated[entry] = True
        episode_start[[step for step in self._resets if step < len(self)]] = True
        self.clear()
        return Transitions(obs, action, reward, next_obs, (done != 0) & ~truncated, truncated, None, episode_start)

    def latest(self) -> Transitions:
        """The last step's values, without its endings. It stays recorded."""
        obs, action, reward, next_obs, _ = join_arrays(np.array, self._rows[-1:])
        return Transitions(obs, action, reward, next_obs, None, None)
