"""Episodic novelty through temporal distance."""

import torch

from ..data.batch import Batch
from ..nn.quasimetric import quasimetric
from ..plugins.context import Context
from .base import Staged
from .windowed import MemorySize, WindowedBonus, require_small_memory


class ETD(WindowedBonus):
    """How many steps a state seems to lie beyond the nearest of its episode's earlier ones (Jiang et al. 2025).

    The score is the least ``quasimetric`` from an earlier state's features to its own.
    """

    purpose = "mazes that are new in each episode, where e3b falls short"
    default_encoder = "temporal-distance"

    def __init__(self, context: Context, *, memory_size: MemorySize = 1_000) -> None:
        super().__init__(context)
        require_small_memory(memory_size * context.obs_dim, "lower memory_size, or use an encoder with fewer features")
        self.keep_windows(memory_size, context.obs_dim)
        self.depth = max(1, context.obs_dim // 2)

    def compare(self, states: torch.Tensor, known: torch.Tensor, earlier: torch.Tensor | None) -> torch.Tensor:
        distances = quasimetric(known.double(), states.double()).mT  # (envs, states, known)
        if earlier is not None:
            distances = distances.where(earlier, torch.inf)
        return distances.amin(-1)

    def staged_score(self, batch: Batch) -> Staged:
        return self.walk(batch)
