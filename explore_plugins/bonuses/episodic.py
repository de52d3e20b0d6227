"""What the episodic bonuses share: a memory for each env, which ends with that env's episode."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from ..data.batch import Batch
from ..plugins.context import Context
from .base import StagedBonus, Visit

MemorySize = Annotated[int, Field(gt=0, le=100_000, description="an episode's latest states that are kept")]
Memory = torch.Tensor | None
MAX_BYTES = 64 * 2**20  # of one env's memory
_CHUNK = 64  # states at a time, since each is compared with every earlier one


class EpisodicBonus(StagedBonus):
    """Scores each successor against the earlier states of its episode, the first among them.

    A subclass writes ``extend``. Memories are replaced and never changed, so scoring is pure.
    """

    default_normalizer = "log-median"
    default_encoder = "inverse-dynamics"

    def __init__(self, context: Context, memory_bytes: int, remedy: str) -> None:
        super().__init__(context)
        if memory_bytes > MAX_BYTES:
            raise ValueError(f"an episode's memory would take over 64 MiB: {remedy}")
        self.memories: list[Memory] = []

    def extend(self, memory: Memory, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """A result for each state in turn, and the memory after the last. A new episode has no memory."""
        raise NotImplementedError

    def walk(self, batch: Batch, obs: torch.Tensor, next_obs: torch.Tensor, *shape: int) -> Visit:
        """The results of ``extend`` for each successor, (steps, envs, *shape), and the call that keeps the memories."""
        raw, envs = batch.raw, batch.raw.valid.shape[1]
        results = torch.zeros(*raw.valid.shape, *shape, dtype=torch.float64, device=self.context.device)
        memories: list[Memory] = list(self.memories) if len(self.memories) == envs else [None] * envs
        done = raw.terminated | raw.truncated
        for env in range(envs):
            for start, stop in _runs(raw.valid[:, env], raw.episode_start[:, env], done[:, env]):
                memory, states = memories[env], next_obs[start:stop, env]
                if memory is None or raw.episode_start[start, env]:
                    memory, states = None, torch.cat([obs[start : start + 1, env], states])
                values, memory = self.extend(memory, states)
                results[start:stop, env] = values[start - stop :]
                memories[env] = None if done[stop - 1, env] else memory
        return results, self._keeper(memories)

    def get_extra_state(self) -> list[Memory]:
        return list(self.memories)

    def set_extra_state(self, state: Any) -> None:
        self.memories = [None if memory is None else memory.to(self.context.device) for memory in state]

    def _keeper(self, memories: list[Memory]) -> Callable[[], None]:
        return lambda: vars(self).update(memories=memories)


def _runs(valid: np.ndarray, starts: np.ndarray, done: np.ndarray) -> Iterator[tuple[int, int]]:
    """The bounds of one env's valid steps, in short runs that cross no reset."""
    breaks = np.flatnonzero(done[:-1] | starts[1:] | (valid[:-1] != valid[1:])) + 1
    for start, stop in pairwise([0, *breaks.tolist(), len(valid)]):
        if valid[start]:
            yield from ((i, min(i + _CHUNK, stop)) for i in range(start, stop, _CHUNK))


def window(memory: Memory, states: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The memory and the new states end to end; and for each new state, which of those are the ``size`` before it."""
    known = states if memory is None else torch.cat([memory, states])
    first = len(known) - len(states)
    earlier = torch.ones(len(states), len(known), dtype=torch.bool, device=states.device)
    return known, earlier.tril_(first - 1).triu_(first - size)
