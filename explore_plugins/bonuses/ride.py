"""Rewarding impact-driven exploration."""

import math
import zlib
from typing import Any, ClassVar

import numpy as np
import torch

from explore_plugins import Batch, Context, EpisodicBonus
from explore_plugins.toolkit import leaves

from .memories import Memory, MemorySize, Staged, window


class Ride(EpisodicBonus):
    """The change in a state's features, discounted by its visits in this episode (Raileanu and Rocktäschel 2020).

    The score is |φ(s′) − φ(s)| / √N(s′). A visit is to the very same observation, and N counts this one.
    """

    default_encoder_options: ClassVar[dict[str, Any]] = {"forward_weight": 1.0}

    def __init__(self, context: Context, *, memory_size: MemorySize = 1_000) -> None:
        super().__init__(context)
        self.memory_size = memory_size

    def extend(self, memory: Memory, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        known, earlier = window(memory, states, self.memory_size)
        return ((states[:, None] == known) & earlier).sum(1).double(), known[-self.memory_size :]

    def staged_score(self, batch: Batch) -> Staged:
        states = self._checksums(batch.raw.obs, batch.shape)
        next_states = self._checksums(batch.raw.next_obs, batch.shape)
        visits, remember = self.walk(batch, states, next_states)
        impact = (batch.next_obs - batch.obs).norm(dim=-1)
        return impact / (visits + 1).sqrt(), remember

    def _checksums(self, raw_obs: Any, shape: tuple[int, int]) -> torch.Tensor:
        sums = [0] * math.prod(shape)
        for space, array in leaves(self.context.observation_space, raw_obs):
            rows: Any = np.ascontiguousarray(array, space.dtype).reshape(len(sums), -1)
            sums = list(map(zlib.crc32, rows, sums))
        return torch.tensor(sums, device=self.context.device).view(shape)
