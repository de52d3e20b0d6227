"""The base class of bonuses with a memory for each env, which ends with that env's episode."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
import torch

from ..data.batch import Batch
from ..data.trees import arrays_in, map_arrays
from ..plugins.context import Context
from .base import Bonus, Staged

Memory = Any  # a tensor, or a tuple or dict of them; None before an episode's first state
_CHUNK = 64  # states at a time, since each is compared with every earlier one


class EpisodicBonus(Bonus):
    """Scores each next observation against the earlier states of its episode, the first among them.

    Write ``extend``. This class keeps each env's memory in ``memories``, ends it with the episode, and saves it.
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
        """``staged_score`` for other states than the features, or for results of ``extend`` that have this shape."""
        steps = batch.given
        envs = batch.shape[1]
        done = steps.terminated | steps.truncated
        results = torch.zeros(*batch.shape, *shape, dtype=torch.float64, device=self.context.device)
        memories: list[Memory] = list(self.memories) if len(self.memories) == envs else [None] * envs
        for env in range(envs):
            for start, stop in _runs(steps.valid[:, env], steps.episode_start[:, env], done[:, env]):
                memory = None if steps.episode_start[start, env] else memories[env]
                states = next_obs[start:stop, env]
                if memory is None:
                    first_state = obs[start : start + 1, env]
                    states = torch.cat([first_state, states])
                values, memory = self._checked(self.extend(memory, states), len(states))
                results[start:stop, env] = values[-(stop - start) :]
                memories[env] = None if done[stop - 1, env] else memory
        return results, partial(setattr, self, "memories", memories)

    def _checked(self, result: Any, n: int) -> tuple[torch.Tensor, Memory]:
        is_pair = isinstance(result, tuple) and len(result) == 2
        if not (is_pair and all(isinstance(part, torch.Tensor) for part in arrays_in(result)) and len(result[0]) == n):
            raise TypeError(
                f"extend() of {type(self).__name__} must return (scores, memory): a tensor with a score for each "
                "state, and a tensor or a tuple or dict of tensors"
            )
        return result

    def get_extra_state(self) -> list[Memory]:
        return list(self.memories)

    def set_extra_state(self, state: Any) -> None:
        self.memories = [map_arrays(lambda part: part.to(self.context.device), memory) for memory in state]


def _runs(valid: np.ndarray, starts: np.ndarray, done: np.ndarray) -> Iterator[tuple[int, int]]:
    """The bounds of one env's valid steps, in short runs that cross no reset."""
    new_episode = done[:-1] | starts[1:]
    validity_changes = valid[:-1] != valid[1:]
    breaks = np.flatnonzero(new_episode | validity_changes) + 1
    for start, stop in pairwise([0, *breaks.tolist(), len(valid)]):
        if valid[start]:
            for first in range(start, stop, _CHUNK):
                yield first, min(first + _CHUNK, stop)
