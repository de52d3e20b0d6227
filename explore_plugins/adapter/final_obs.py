"""True next observations, from a vector env that resets within the step."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv

from ..call_stack import warn_user
from ..storage.attributes import SavedAttributes
from ..trees import arrays_in, copied, join_arrays, map_arrays, to_numpy

_DOUBTS = 3  # episodes in a row that may end on the next one's first observation by chance


def autoreset_mode_of(env: VectorEnv) -> AutoresetMode:
    if "autoreset_mode" not in env.metadata:
        raise ValueError("the env must say how it resets: set env.metadata['autoreset_mode']")
    # Gymnasium's own vector envs may share one metadata dict, where a later env overwrites the mode.
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", env.metadata["autoreset_mode"]))


class NextObservations(SavedAttributes):
    """Puts final observations in place of a vector env's resets. Keep one for each vector env.

    After each call, ``lacking`` says for each env whether its final observation is missing: pass it to
    ``Transitions`` as ``lacks_next_obs``. Some simulators show none. Others show the reset in its place, and so does
    an env that reuses its observation array. That is told by the first few episodes, and warned of.
    """

    def __init__(self) -> None:
        self.lacking = np.zeros(0, bool)
        self._first: Any = None  # the observations that the envs began with
        self._doubts = 0
        self._are_true = False  # one final observation has differed from the reset, so all are trusted

    def __call__(self, previous: Any, obs: Any, finals: Mapping[int, Any]) -> Any:
        """A copy of ``obs``, with the final observations of the envs that were reset.

        :param previous: the observations before the step
        :param obs: those that the step returned, as arrays or tensors
        :param finals: the index of each env that was reset, to its final observation, or to None if it showed none
        """
        if not isinstance(finals, Mapping):
            raise TypeError(f"finals must be a dict from each reset env's index to its observation, not {finals!r}")
        if self._first is None:
            self._first = copied(previous)
        shown = {env: final for env, final in finals.items() if final is not None}
        next_obs = _replaced(obs, shown)
        self.lacking = np.zeros(len(arrays_in(obs)[0]), bool)
        self.lacking[[env for env in finals if env not in shown]] = True
        if shown and not self._are_true and self._are_resets(list(shown), previous, obs, next_obs):
            self.lacking[list(shown)] = True
        return next_obs

    def _are_resets(self, envs: list[int], previous: Any, obs: Any, next_obs: Any) -> bool:
        self._are_true = not all(_equal_at(env, next_obs, obs) for env in envs)
        if self._are_true:
            return False
        if self._doubts >= _DOUBTS:
            return True
        moved = [env for env in envs if not _equal_at(env, next_obs, previous)]
        self._doubts += len(moved)
        if self._doubts >= _DOUBTS:
            warn_user(
                "every episode has ended on the very observation that began the next, so those steps get no bonus. If "
                "the env reuses its observation array, its final observations are being lost: make it return a copy"
            )
            return True
        # On a grid, that may be chance. But no step lands exactly on a start that is drawn from a continuum.
        return any(_has_fractions(env, obs) and not _equal_at(env, obs, self._first) for env in moved)


def _has_fractions(env: int, obs: Any) -> bool:
    arrays = arrays_in(to_numpy(map_arrays(lambda array: array[env], obs)))
    return any(np.asarray(array).dtype.kind == "f" and np.any(array % 1) for array in arrays)


def _replaced(obs: Any, finals: Mapping[int, Any]) -> Any:
    def replace(arrays: Any) -> Any:
        next_obs = copied(arrays[0])
        for env, final in zip(finals, arrays[1:], strict=True):
            if isinstance(next_obs, torch.Tensor):
                final = torch.as_tensor(final, device=next_obs.device)
            next_obs[env] = final
        return next_obs

    return join_arrays(replace, [obs, *finals.values()])


def _equal_at(env: int, a: Any, b: Any) -> bool:
    def equal(pair: Any) -> bool:
        same = pair[0][env] == pair[1][env]
        return same if isinstance(same, bool) else bool(same.all())

    return all(arrays_in(join_arrays(equal, [a, b])))
