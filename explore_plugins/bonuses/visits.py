"""Counts of an episode's visits to the very same observation."""

import math
import zlib
from typing import Any

import numpy as np
import torch

from explore_plugins import Batch, Context, EpisodicBonus
from explore_plugins.toolkit import Staged, leaves

from .memories import Memory, MemorySize, window


class CountsVisits(EpisodicBonus):
    """Remembers a checksum of each observation, which is taken on the host."""

    def __init__(self, context: Context, *, memory_size: MemorySize = 1_000) -> None:
        super().__init__(context)
        self.memory_size = memory_size

    def extend(self, memory: Memory, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        known, earlier = window(memory, states, self.memory_size)
        return ((states[:, None] == known) & earlier).sum(1).double(), known[-self.memory_size :]

    def earlier_visits(self, batch: Batch) -> Staged:
        """To each next observation."""
        states = self._checksums(batch.raw.obs, batch.shape)
        next_states = self._checksums(batch.raw.next_obs, batch.shape)
        return self.walk(batch, states, next_states)

    def _checksums(self, raw_obs: Any, shape: tuple[int, int]) -> torch.Tensor:
        sums = [0] * math.prod(shape)
        for space, array in leaves(self.context.observation_space, raw_obs):
            rows: Any = np.ascontiguousarray(array, space.dtype).reshape(len(sums), -1)
            sums = list(map(zlib.crc32, rows, sums))
        return torch.tensor(sums, device=self.context.device).view(shape)
