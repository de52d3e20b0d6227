"""The base class of bonuses with a memory for each env, which ends with that env's episode."""

from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch

from ..data.batch import Batch
from ..plugins.context import Context
from ..trees import arrays_in, map_arrays
from .base import Bonus, Staged

Memory = Any  # a tensor, or a tuple or dict of them; None before an episode's first state
_CHUNK = 64  # states at a time, since each is compared with every earlier one


class EpisodicBonus(Bonus):
    """Scores each next observation against the earlier states of its episode, the first among them.

    Write ``extend``. This class keeps each env's memory in ``memories``, ends it with the episode, and saves it.

    :param context: as for any ``Bonus``
    """

    default_normalizer = "log-median"
    default_encoder: ClassVar[str | None] = "inverse-dynamics"

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.memories: list[Memory] = []

    def extend(self, memory: Memory, states: torch.Tensor) -> tuple[torch.Tensor, Memory]:
        """Each state's score given those before it, and a new memory that holds them all. It changes nothing.

        :param memory: what it last returned in this episode, a tensor or a tuple or dict of them; at first None
        :param states: one env's next features, (n, obs_dim), in float64; at first after the episode's first state
        """
        raise NotImplementedError(f"{type(self).__name__} must define extend(memory, states)")

    def staged_score(self, batch: Batch) -> Staged:
        return self.walk(batch, batch.obs.double(), batch.next_obs.double())

    def walk(self, batch: Batch, obs: torch.Tensor, next_obs: torch.Tensor, *shape: int) -> Staged:
        """``staged_score`` for other states than the features, or for results of ``extend`` that have this shape.

        :param batch: which says where episodes end
        :param obs: the states before the steps, (steps, envs, ...)
        :param next_obs: those after them
        :param shape: of each state's result
        """
        steps = batch.given
        envs = batch.shape[1]
        done = steps.terminated | steps.truncated
        results = torch.zeros(*batch.shape, *shape, dtype=torch.float64, device=self.context.device)
        memories = self.memories_of(envs)
        for env, start, stop in _runs(steps.valid, steps.episode_start, done):
            if steps.episode_start[start, env]:
                memories[env] = None
            states = next_obs[start:stop, env]
            if memories[env] is None:
                states = torch.cat([obs[start : start + 1, env], states])
            values, memory = self._checked(self.extend(memories[env], states), len(states))
            results[start:stop, env] = values[start - stop :]
            memories[env] = None if done[stop - 1, env] else memory
        return results, partial(setattr, self, "memories", memories)

    def memories_of(self, envs: int) -> list[Memory]:
        """A new list of them. Another number of envs has other episodes."""
        if len(self.memories) != envs:
            return [None] * envs
        return list(self.memories)

    def _checked(self, result: Any, n: int) -> tuple[torch.Tensor, Memory]:
        is_pair = isinstance(result, tuple) and len(result) == 2
        if not (is_pair and all(isinstance(part, torch.Tensor) for part in arrays_in(result)) and len(result[0]) == n):
            raise TypeError(
                f"extend() of {type(self).__name__} must return (scores, memory): a tensor with a score for each "
                "state, and a tensor or a tuple or dict of tensors"
            )
        return result

    def uncopied_tensors(self) -> list[torch.Tensor]:
        return arrays_in(tuple(self.memories))

    def get_extra_state(self) -> Any:
        return list(self.memories)

    def set_extra_state(self, state: Any) -> None:
        self.memories = [map_arrays(lambda part: part.to(self.context.device), memory) for memory in state]


def _runs(valid: np.ndarray, starts: np.ndarray, done: np.ndarray) -> list[tuple[int, int, int]]:
    """Each env's valid steps in short runs that cross no reset, as (env, start, stop)."""
    steps, envs = valid.shape
    is_bound = np.ones((steps + 1, envs), bool)
    is_bound[1:-1] = done[:-1] | starts[1:] | (valid[:-1] != valid[1:])
    bounds = np.argwhere(is_bound.T).tolist()
    runs = []
    for (env, start), (_, stop) in pairwise(bounds):
        if start < steps and valid[start, env]:
            runs += [(env, first, min(first + _CHUNK, stop)) for first in range(start, stop, _CHUNK)]
    return runs
