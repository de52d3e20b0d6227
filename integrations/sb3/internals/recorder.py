"""Reading true transitions out of a ``VecEnv``'s steps."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from explore_plugins.adapter.chosen_state import ChosenStates, of_env, stacked
from explore_plugins.adapter.final_obs import NextObservations
from explore_plugins.adapter.lives import Lives, game_info
from explore_plugins.transitions import Transitions
from explore_plugins.trees import arrays_in, copied, join_arrays

Infos = list[dict[str, Any]]


class Recorder:
    """Collects a ``VecEnv``'s steps as ``Transitions``, copying what SB3 will later overwrite.

    :param for_bonus: if so, a lost life is no ending, and an ending needs no final observation
    """

    def __init__(self, for_bonus: bool = False) -> None:
        self.for_bonus = for_bonus
        self.obs: Any = None
        self._lives = Lives()
        self._states: ChosenStates | None = None
        self._envs: Any = None
        self._next_observations = NextObservations()
        self._was_reset = False  # by reset(), since the latest step
        self._rows: list[tuple[Any, ...]] = []

    def follow(self, states: ChosenStates | None, envs: VecEnv) -> None:
        """Record the user's states, if any, in place of the observations."""
        self._states = states
        self._envs = envs.unwrapped if states else None  # only the innermost knows its resets' infos

    def reset(self, obs: Any, envs_were_reset: bool = True) -> None:
        """If they were not, their resets' infos say nothing of where they are now."""
        self.obs = copied(obs)
        self._was_reset = True
        if self._states and envs_were_reset:
            for env, info in enumerate(self._envs.reset_infos):
                self._states.reset(env, of_env(obs, env), info)

    def clear(self) -> None:
        self._rows = []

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
        flags = np.zeros((4, len(dones)), bool)
        ended = dones.nonzero()[0].tolist()
        game = game_info(infos) if self.for_bonus else None
        if ended or self._was_reset or game or self._states:  # which most steps are spared
            previous, successors = self._follow_episodes(previous, new_obs, ended, infos, game, flags)
        self._rows.append((previous, copied(action), rewards.copy(), successors, flags))
        return successors

    def _follow_episodes(
        self, previous: Any, new_obs: Any, ended: list[int], infos: Infos, game: Any, flags: np.ndarray
    ) -> tuple[Any, Any]:
        """Fill in a step's flags, and return what the bonus sees before and after it."""
        successors = self.obs
        terminated, truncated, episode_start, lacking = flags
        if ended or self._was_reset:  # it judges final observations by the first ones
            finals = {env: infos[env].get("terminal_observation") for env in ended}
            if not self.for_bonus and any(final is None for final in finals.values()):
                raise ValueError("the VecEnv ended an episode without setting info['terminal_observation']")
            successors = self._next_observations(previous, new_obs, finals)
            lacking |= self._next_observations.lacking & self.for_bonus
            truncated[ended] = [bool(infos[env].get("TimeLimit.truncated")) for env in ended]
            terminated[ended] = ~truncated[ended]
        episode_start |= self._was_reset
        self._was_reset = False
        if game:
            only_a_life, restarted = self._lives.step(game, terminated)
            terminated &= ~only_a_life
            episode_start |= restarted
        if self._states:
            previous, successors = self._step_states(self._states, successors, infos, lacking)
            for env in ended:
                self._states.reset(env, of_env(new_obs, env), self._envs.reset_infos[env])
        return previous, successors

    def take(self) -> Transitions:
        """The steps recorded since the last call."""
        rows = self._rows
        self.clear()
        return _as_transitions(rows)

    def latest(self) -> Transitions:
        """The last step. It stays recorded."""
        return _as_transitions(self._rows[-1:])

    @staticmethod
    def _step_states(states: ChosenStates, successors: Any, infos: Infos, lacking: np.ndarray) -> tuple[Any, Any]:
        steps = []
        for env, info in enumerate(infos):
            if lacking[env]:
                steps.append(states.stay(env))
            else:
                steps.append(states.step(env, of_env(successors, env), info))
        return stacked(steps)


def _as_transitions(rows: list[tuple[Any, ...]]) -> Transitions:
    obs, action, reward, next_obs, flags = (join_arrays(np.array, column) for column in zip(*rows, strict=True))
    terminated, truncated, episode_start, lacking = flags.swapaxes(0, 1)
    return Transitions(obs, action, reward, next_obs, terminated, truncated, None, episode_start, lacking)
