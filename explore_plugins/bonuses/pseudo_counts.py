"""Never Give Up, and its episodic pseudo-counts."""

from typing import Annotated, Any

import torch
from pydantic import Field

from ..data.batch import Batch
from ..nn.stats import RecentMean
from ..options import NonNegative, Positive, SmallCount, about
from ..plugins.context import Context
from ..plugins.recipe import Recipe
from .assembly import build_bonus
from .base import Staged
from .windowed import MemorySize, WindowedBonus, require_small_memory


class PseudoCounts(WindowedBonus):
    """1 / √(a soft count of the episode's states near this one) (Badia et al. 2020).

    Each of the k nearest counts ε / (max(d² / mean d² − ξ, 0) + ε). The mean is that of recent updates.
    """

    purpose = "covering new ground within each episode"
    totals: torch.Tensor  # Σ d² since the last update, and their number

    def __init__(
        self,
        context: Context,
        *,
        k: Annotated[SmallCount, about("neighbours")] = 10,
        epsilon: Annotated[Positive, about("ε, the width of the kernel")] = 1e-4,
        cluster_distance: Annotated[NonNegative, about("ξ; nearer states count as the same")] = 0.008,
        offset: Annotated[Positive, about("added to the count's root")] = 1e-3,
        max_similarity: Annotated[Positive, about("above this root, the score is 0")] = 8.0,
        memory_size: MemorySize = 1_000,
    ) -> None:
        super().__init__(context)
        require_small_memory(memory_size * context.obs_dim, "lower memory_size, or use an encoder")
        self.k = k
        self.epsilon = epsilon
        self.cluster_distance = cluster_distance
        self.offset = offset
        self.max_similarity = max_similarity
        self.keep_windows(memory_size, context.obs_dim)
        self.mean_square = RecentMean()
        self.register_buffer("totals", torch.zeros(2, dtype=torch.float64))

    @property
    def ready(self) -> bool:
        return bool(self.mean_square.count)

    def compare(self, states: torch.Tensor, known: torch.Tensor, earlier: torch.Tensor | None) -> torch.Tensor:
        """The squared distances to the k nearest; infinite where there are fewer."""
        states = states.double()
        known = known.double()
        squares = torch.baddbmm(known.square().sum(-1)[:, None], states, known.mT, alpha=-2)
        if earlier is not None:
            squares = squares.where(earlier, torch.inf)
        squares = torch.nn.functional.pad(squares, (0, max(0, self.k - known.shape[-2])), value=torch.inf)
        nearest = squares.topk(self.k, largest=False, sorted=False).values + states.square().sum(-1, keepdim=True)
        return nearest.clamp(min=0)

    def update(self, batch: Batch) -> dict[str, float]:
        if self.totals[1]:
            self.mean_square.update(self.totals[0] / self.totals[1])
            self.totals.zero_()
        return {}

    def staged_score(self, batch: Batch) -> Staged:
        squares, keep_memories = self.walk(batch)
        distances = (squares / (self.mean_square.value + 1e-12) - self.cluster_distance).clamp(min=0)
        similarity = (self.epsilon / (distances + self.epsilon)).sum(-1).sqrt() + self.offset

        def remember() -> None:
            keep_memories()
            if not batch.frozen:
                found = squares.where(batch.valid[..., None], torch.inf)
                self.totals[0] += found.nan_to_num(posinf=0).sum()
                self.totals[1] += found.isfinite().sum()

        return (similarity <= self.max_similarity) / similarity, remember


class NGU(PseudoCounts):
    """Episodic pseudo-counts, raised where RND finds a state new for the whole run (Badia et al. 2020).

    The factor is 1 + RND's error as a standard score, kept between 1 and L. RND does not see the encoder's features.
    """

    purpose = "tasks that need novelty both in the episode and in the run"

    def __init__(
        self,
        context: Context,
        *,
        max_factor: Annotated[float, Field(ge=1, le=1e6), about("the most by which RND multiplies the bonus")] = 5.0,
        rnd_options: Annotated[dict[str, Any] | None, about("those of rnd")] = None,
        **keywords: Any,
    ) -> None:
        super().__init__(context, **keywords)
        self.max_factor = max_factor
        self.rnd = build_bonus("rnd", context.unencoded, **rnd_options or {})
        self.error_mean = RecentMean()
        self.error_sd = RecentMean()

    @staticmethod
    def complete_options(options: dict[str, Any]) -> dict[str, Any]:
        return options | {"rnd_options": Recipe.of("bonus", "rnd", options["rnd_options"]).options}

    def update(self, batch: Batch) -> dict[str, float]:
        metrics = super().update(batch) | self.rnd.update(batch.unencoded)
        with torch.no_grad():
            errors = self.rnd.score(batch.unencoded)
        self.error_mean.update(errors.mean())
        self.error_sd.update(errors.std(correction=0))
        return metrics

    def staged_score(self, batch: Batch) -> Staged:
        episodic, remember = super().staged_score(batch)
        surprise = (self.rnd.score(batch.unencoded) - self.error_mean.value) / (self.error_sd.value + 1e-12)
        return episodic * (1 + surprise).clamp(1, self.max_factor), remember
