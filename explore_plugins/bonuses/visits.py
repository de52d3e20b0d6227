"""Bonuses that count an episode's visits to the very same observation."""

import math
import zlib
from typing import Annotated, Any, ClassVar

import numpy as np
import torch

from ..data.batch import Batch
from ..data.spaces import leaves
from ..options import NonNegative, about
from ..plugins.context import Context
from ..plugins.recipe import Recipe
from ..trees import map_arrays, to_numpy
from .assembly import build_bonus
from .base import Staged
from .windowed import MemorySize, WindowedBonus


class CountsVisits(WindowedBonus):
    """Remembers a checksum of each observation, which is taken on the host."""

    def __init__(self, context: Context, *, memory_size: MemorySize = 1_000) -> None:
        super().__init__(context)
        self.keep_windows(memory_size, dtype=torch.int64)

    def compare(self, states: torch.Tensor, known: torch.Tensor, earlier: torch.Tensor | None) -> torch.Tensor:
        """The earlier visits to each state."""
        are_equal = states[..., None] == known[:, None]
        if earlier is not None:
            are_equal &= earlier
        return are_equal.sum(-1, dtype=torch.int32)

    def first_states(self, batch: Batch, steps: np.ndarray, envs: np.ndarray) -> torch.Tensor:
        return self._checksums(map_arrays(lambda obs: obs[steps, envs], batch.given.obs), len(steps))

    def next_states(self, batch: Batch) -> torch.Tensor:
        return self._checksums(batch.given.next_obs, batch.given.valid.size).view(batch.shape)

    def _checksums(self, observations: Any, count: int) -> torch.Tensor:
        sums = [0] * count
        for space, array in leaves(self.context.observation_space, to_numpy(observations)):
            rows: Any = np.ascontiguousarray(array, space.dtype).reshape(count, math.prod(space.shape))
            if rows.dtype.kind == "f":
                rows = rows + 0.0  # which turns −0.0 into 0.0
            sums = list(map(zlib.crc32, rows, sums))
        return self.context.tensor(np.array(sums, np.int64))


class FirstVisit(CountsVisits):
    """1 on an episode's first visit to an observation, and 0 on each later one (Zhang et al. 2021).

    Observations are compared exactly, so every continuous or noisy one scores 1.
    """

    purpose = "discrete states, as a factor in a product"
    default_encoder = None

    def staged_score(self, batch: Batch) -> Staged:
        visits, remember = self.walk(batch)
        return (visits == 0).double(), remember


class Ride(CountsVisits):
    """The change in a state's features, discounted by its visits in this episode (Raileanu and Rocktäschel 2020).

    The score is |φ(s′) − φ(s)| / √N(s′). A visit is to the very same observation, and N counts this one.
    """

    purpose = "grid worlds in which the agent must change its surroundings"
    default_encoder_options: ClassVar[dict[str, Any]] = {"forward_weight": 1.0}

    def staged_score(self, batch: Batch) -> Staged:
        visits, remember = self.walk(batch)
        impact = (batch.next_obs - batch.obs).norm(dim=-1)
        return impact / (visits + 1).double().sqrt(), remember


class NovelD(CountsVisits):
    """Steps from a familiar state to a novel one, on the episode's first visit to it (Zhang et al. 2021).

    The score is max(n(s′) − α n(s), 0), where n is the root of RND's error.
    """

    purpose = "mazes with discrete states"
    default_encoder = None

    def __init__(
        self,
        context: Context,
        *,
        alpha: Annotated[NonNegative, about("α, the share of the last state's novelty to subtract")] = 0.5,
        rnd_options: Annotated[dict[str, Any] | None, about("those of rnd")] = None,
        **keywords: Any,
    ) -> None:
        super().__init__(context, **keywords)
        self.alpha = alpha
        self.rnd = build_bonus("rnd", context, **rnd_options or {})

    @staticmethod
    def complete_options(options: dict[str, Any]) -> dict[str, Any]:
        return options | {"rnd_options": Recipe.of("bonus", "rnd", options["rnd_options"]).options}

    @property
    def ready(self) -> bool:
        return self.rnd.ready

    def update(self, batch: Batch) -> dict[str, float]:
        return self.rnd.update(batch)

    def staged_score(self, batch: Batch) -> Staged:
        visits, remember = self.walk(batch)
        novelty = self.rnd.score(batch.swapped()).sqrt()
        next_novelty = self.rnd.score(batch).sqrt()
        return (next_novelty - self.alpha * novelty).relu() * (visits == 0), remember
