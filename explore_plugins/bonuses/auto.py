"""The bonus to try first."""

from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pydantic import Field

from ..data.batch import Batch
from ..data.spaces import leaves
from ..nn.stats import RecentMean
from ..plugins.context import Context
from .combined import Product, Terms

_FEW = 64  # features that a small dynamics model can predict one by one


class Auto(Product):
    """What is new in the whole run, times what is new in this episode, by bonuses that suit the space.

    The first is ``rnd``, with ``vime`` too for a few continuous features. The second is ``e3b``. Dying wipes its
    memory, so it counts only as far as episodes end otherwise. It is left out off-policy, where an episodic bonus
    cannot be scored afresh and would go stale in the replay buffer.
    """

    def __init__(
        self, context: Context, *, terms: Annotated[Terms, Field(description="by default, chosen by the space")] = None
    ) -> None:
        super().__init__(context, **self.options_for(context.observation_space, False, {"terms": terms}))
        self.endings = RecentMean()
        self.deaths = RecentMean()

    def term_weights(self) -> np.ndarray:
        episodic = np.array([term.bonus._episodic for term in self.terms])
        survival = 1 - float(self.deaths.value / self.endings.value) if self.endings.value else 1.0
        return super().term_weights() * np.where(episodic, survival, 1)

    def update(self, batch: Batch) -> dict[str, float]:
        self.endings.update((batch.terminated | batch.truncated).sum())
        self.deaths.update((batch.terminated & (batch.reward <= 0)).sum())
        return super().update(batch)

    @staticmethod
    def complete_options(options: dict[str, Any]) -> dict[str, Any]:
        return Product.complete_options(options) if options["terms"] else options

    @staticmethod
    def options_for(space: gym.Space, off_policy: bool, options: dict[str, Any]) -> dict[str, Any]:
        lifelong = ["vime", "rnd"] if _is_small_and_continuous(space) else ["rnd"]
        terms = options["terms"] or dict.fromkeys(lifelong if off_policy else [*lifelong, "e3b"], 1)
        return Product.options_for(space, off_policy, Product.complete_options({"terms": terms}))


def _is_small_and_continuous(space: gym.Space) -> bool:
    parts = [part for part, _ in leaves(space)]
    continuous = [part for part in parts if isinstance(part, spaces.Box) and part.dtype.kind == "f"]
    return bool(continuous) and space.is_np_flattenable and spaces.flatdim(space) <= _FEW
