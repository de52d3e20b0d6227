"""Rewarding impact-driven exploration."""

import zlib
from typing import Any, ClassVar

import numpy as np
import torch

from ..data.batch import Batch
from ..data.spaces import leaves
from ..plugins.context import Context
from .base import Visit
from .episodic import EpisodicBonus, Memory, MemorySize, window


class Ride(EpisodicBonus):
    """The change in a state's features, discounted by its visits in this episode (Raileanu and Rocktäschel 2020).

    The score is |φ(s′) − φ(s)| / √N(s′). A visit is to the very same observation, and N counts this one.
    """

    default_encoder_options: ClassVar[dict[str, Any]] = {"forward_weight": 1.0}

    def __init__(self, context: Context, *, memory_size: MemorySize = 1_000) -> None:
        super().__init__(context, 8 * memory_size, "lower memory_size")
        self.memory_size = memory_size

    def extend(self, memory: Memory, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        known, earlier = window(memory, states, self.memory_size)
        return ((states[:, None] == known) & earlier).sum(1).double(), known[-self.memory_size :]

    def _visit(self, batch: Batch) -> Visit:
        visits, commit = self.walk(
            batch, self._checksums(batch, batch.raw.obs), self._checksums(batch, batch.raw.next_obs)
        )
        return (batch.next_obs - batch.obs).norm(dim=-1) / (visits + 1).sqrt(), commit

    def _checksums(self, batch: Batch, raw: Any) -> torch.Tensor:
        sums = [0] * batch.raw.valid.size
        for space, array in leaves(self.context.observation_space, raw):
            rows: Any = np.ascontiguousarray(array, space.dtype).reshape(len(sums), -1)
            sums = list(map(zlib.crc32, rows, sums))
        return torch.tensor(sums, device=self.context.device).view(batch.raw.valid.shape)
