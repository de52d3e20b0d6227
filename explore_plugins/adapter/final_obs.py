"""True next observations, from a vector env that resets within the step."""

import warnings
from collections.abc import Mapping
from typing import Any

import torch

from ..data.trees import arrays_in, copied, join_arrays

_DOUBTS = 3  # episodes in a row that may end on the next one's first observation, before a warning


class NextObservations:
    """Puts final observations in place of a vector env's resets. Keep one for each vector env.

    An env that reuses its observation array has its final one overwritten by the reset, inside the
    vector env and out of our reach. That is told by the first few episodes, and warned of.
    """

    def __init__(self) -> None:
        self._doubts = 0
        self._settled = False

    def __call__(self, previous: Any, obs: Any, finals: Mapping[int, Any]) -> Any:
        """A copy of ``obs``, with the final observations of the envs that were reset.

        :param previous: the observations before the step
        :param obs: those that the step returned, as arrays or tensors
        :param finals: the index of each env that was reset, to its final observation
        """
        if not isinstance(finals, Mapping):
            raise TypeError(f"finals must be a dict from each reset env's index to its observation, not {finals!r}")
        next_obs = _replaced(obs, finals)
        for env in finals:
            if not self._settled:
                self._judge(env, previous, obs, next_obs)
        return next_obs

    def _judge(self, env: int, previous: Any, obs: Any, next_obs: Any) -> None:
        if not _equal_at(env, next_obs, obs):
            self._settled = True
        elif not _equal_at(env, next_obs, previous):
            self._doubts += 1
        if self._doubts == _DOUBTS:
            self._settled = True
            warnings.warn(
                "every episode has ended on the very observation that began the next. If the env reuses "
                "its observation array, its final observations are being lost: make it return a copy",
                stacklevel=3,
            )


def _replaced(obs: Any, finals: Mapping[int, Any]) -> Any:
    if isinstance(obs, dict | tuple):
        keys = obs if isinstance(obs, dict) else range(len(obs))
        parts = {key: _replaced(obs[key], {env: final[key] for env, final in finals.items()}) for key in keys}
        return parts if isinstance(obs, dict) else tuple(parts.values())
    next_obs = copied(obs)
    for env, final in finals.items():
        next_obs[env] = torch.as_tensor(final) if isinstance(next_obs, torch.Tensor) else final
    return next_obs


def _equal_at(env: int, a: Any, b: Any) -> bool:
    def equal(pair: Any) -> bool:
        same = pair[0][env] == pair[1][env]
        return same if isinstance(same, bool) else bool(same.all())

    return all(arrays_in(join_arrays(equal, [a, b])))
