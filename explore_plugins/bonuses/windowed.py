"""Episodic bonuses that compare each state with the latest ones of its episode."""

from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field

from ..data.batch import Batch
from .base import Bonus, Staged
from .episode_windows import EpisodeWindows

MemorySize = Annotated[int, Field(gt=0, le=100_000, description="an episode's latest states that are kept")]
_MAX_BYTES = 64 * 2**20


def require_small_memory(numbers: int, remedy: str) -> None:
    if 8 * numbers > _MAX_BYTES:
        raise ValueError(f"an episode's memory would take over 64 MiB: {remedy}")


class WindowedBonus(Bonus):
    """Keeps the latest ``memory_size`` states of each env's episode. Write ``compare``."""

    default_normalizer = "log-median"
    default_encoder: ClassVar[str | None] = "inverse-dynamics"
    depth = 1  # the numbers that `compare` holds for each pair of states

    def keep_windows(self, memory_size: int, *shape: int, dtype: torch.dtype = torch.float32) -> None:
        """Call this in the constructor, with the shape of a state."""
        self.windows = EpisodeWindows(memory_size, shape, dtype)

    def compare(self, states: torch.Tensor, known: torch.Tensor, earlier: torch.Tensor | None) -> torch.Tensor:
        """The results of states, (envs, n, ...), against the known ones, (envs, m, ...).

        ``earlier``, (envs, n, m), says which of the known states count for each. None stands for all of them.
        """
        raise NotImplementedError

    def first_states(self, batch: Batch, steps: np.ndarray, envs: np.ndarray) -> torch.Tensor:
        """The states before these entries."""
        return batch.obs[self.context.tensor(steps), self.context.tensor(envs)]

    def next_states(self, batch: Batch) -> torch.Tensor:
        return batch.next_obs

    def walk(self, batch: Batch) -> Staged:
        """What ``compare`` gives each next state, (steps, envs, ...), and the call that remembers the batch."""
        windows = self.windows
        next_states = self.next_states(batch)
        if windows.all_go_on(batch.given):
            return windows.step(batch.given, next_states, self.compare, self.depth)
        layout = windows.layout(batch.given)
        states = layout.rows(self.first_states(batch, *layout.beginnings), next_states)
        return windows.walk(layout, states, self.compare, self.depth)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        if isinstance(state.get(f"{prefix}_extra_state"), list):  # as earlier files hold the memories
            state[f"{prefix}windows._extra_state"] = self.windows.state_of(state.pop(f"{prefix}_extra_state"))
        super()._load_from_state_dict(state, prefix, *args)
