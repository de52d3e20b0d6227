"""True successors, from a vector env that resets within the step."""

import warnings
from typing import Any

import numpy as np

from ..data.trees import join_arrays


class Successors:
    """Puts final observations in place of a vector env's resets.

    An env that reuses its observation array has its final one overwritten by the reset, inside the
    vector env and out of our reach. That is told by the first few episodes, and warned of.
    """

    def __init__(self) -> None:
        self._doubts_left = 3

    def __call__(self, previous: Any, obs: Any, finals: dict[int, Any]) -> Any:
        successors = _replaced(obs, finals)
        for env in finals if self._doubts_left > 0 else ():
            if not _equal_at(env, successors, obs):
                self._doubts_left = -1
            elif not _equal_at(env, successors, previous):
                self._doubts_left -= 1
                if self._doubts_left == 0:
                    warnings.warn(
                        "every episode has ended on the very observation that began the next. If the env reuses "
                        "its observation array, its final observations are being lost: make it return a copy",
                        stacklevel=2,
                    )
        return successors


def _replaced(obs: Any, finals: dict[int, Any]) -> Any:
    if isinstance(obs, dict | tuple):
        keys = obs if isinstance(obs, dict) else range(len(obs))
        parts = {key: _replaced(obs[key], {env: final[key] for env, final in finals.items()}) for key in keys}
        return parts if isinstance(obs, dict) else tuple(parts.values())
    successors = np.array(obs)
    for env, final in finals.items():
        successors[env] = final
    return successors


def _equal_at(env: int, a: Any, b: Any) -> bool:
    verdicts: list[bool] = []
    join_arrays(lambda pair: verdicts.append(np.array_equal(pair[0][env], pair[1][env])), [a, b])
    return all(verdicts)
