"""Never Give Up."""

from typing import Annotated, Any

import torch
from pydantic import Field

from ..data.batch import Batch
from ..nn.stats import RecentMean
from ..options import about
from ..plugins.context import Context
from ..plugins.recipe import Recipe
from .base import Visit
from .pseudo_counts import PseudoCounts
from .rnd import RND


class NGU(PseudoCounts):
    """Episodic pseudo-counts, raised where RND finds a state new for the whole run (Badia et al. 2020).

    The factor is 1 + RND's error as a standard score, kept between 1 and L. RND does not see the encoder's features.
    """

    def __init__(
        self,
        context: Context,
        *,
        max_factor: Annotated[float, Field(ge=1, le=1e6), about("L")] = 5.0,
        rnd_options: Annotated[dict[str, Any] | None, about("those of rnd")] = None,
        **keywords: Any,
    ) -> None:
        super().__init__(context, **keywords)
        self.max_factor = max_factor
        self.rnd: RND = Recipe.of("bonus", RND, rnd_options).build(context._plain)
        self.error_mean, self.error_sd = RecentMean(), RecentMean()

    @staticmethod
    def complete_options(options: dict[str, Any]) -> dict[str, Any]:
        return options | {"rnd_options": Recipe.of("bonus", RND, options["rnd_options"]).options}

    def update(self, batch: Batch) -> dict[str, float]:
        metrics = super().update(batch) | self.rnd.update(batch._plain)
        with torch.no_grad():
            errors = self.rnd.score(batch._plain)
        self.error_mean.update(errors.mean())
        self.error_sd.update(errors.std(correction=0))
        return metrics

    def _visit(self, batch: Batch) -> Visit:
        episodic, commit = super()._visit(batch)
        surprise = (self.rnd.score(batch._plain) - self.error_mean.value) / (self.error_sd.value + 1e-12)
        return episodic * (1 + surprise).clamp(1, self.max_factor), commit
