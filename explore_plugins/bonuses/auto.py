"""The bonus to try first."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from explore_plugins import Batch, Context
from explore_plugins.toolkit import RecentMean, leaves

from .sum_and_product import Product
from .visits import revisit_share

_FEW = 64  # features that a small dynamics model can predict one by one
_MANY_REVISITS = 0.25  # the share of steps from which visits are counted
_FEW_REVISITS = 0.02  # and below which they no longer are, as when the agent has found a source of noise
_MOSTLY = 0.5


class Auto(Product):
    """Picks bonuses to suit the observations, and rewards states that are new in both the run and the episode.

    For the run it takes ``rnd``, with ``vime`` too for a few continuous features. For the episode it takes
    ``first-visit`` while the very same observations come again, and otherwise ``e3b``. Dying wipes an episode's memory,
    so that counts only as far as episodes end otherwise. It is left out off-policy, where an episodic bonus cannot be
    scored afresh and would go stale in the replay buffer.
    """

    purpose = "any task whose reward is hard to find; try this first"

    def __init__(self, context: Context, **keywords: Any) -> None:
        super().__init__(context, **keywords)
        self.endings = RecentMean()
        self.deaths = RecentMean()
        self.revisits = RecentMean()
        self.first_visit = [label == "first-visit" for label in self.labels]
        self._count_visits(False)

    @staticmethod
    def default_terms(observation_space: gym.Space, off_policy: bool) -> list[str]:
        lifelong = ["vime", "rnd"] if _is_small_and_continuous(observation_space) else ["rnd"]
        return lifelong if off_policy else [*lifelong, "e3b", "first-visit"]

    @property
    def survival(self) -> float:
        """The share of recent episodes that did not end in an unrewarded termination."""
        return 1 - float(self.deaths.value / self.endings.value) if self.endings.value else 1.0

    @property
    def counts_visits(self) -> bool:
        return any(not term.resting for term, is_it in zip(self.terms, self.first_visit, strict=True) if is_it)

    def term_weights(self) -> np.ndarray:
        lifelong = 0.5 if self.counts_visits else 1  # NovelD's root of a squared error
        return super().term_weights() * np.where(self.episodic_terms, self.survival, lifelong)

    def update(self, batch: Batch) -> dict[str, float]:
        self.endings.update((batch.terminated | batch.truncated).sum())
        self.deaths.update((batch.terminated & (batch.reward <= 0)).sum())
        if not any(self.first_visit):
            return super().update(batch)
        self.revisits.update(torch.tensor(revisit_share(batch), device=self.context.device))
        revisits = float(self.revisits.value)
        needed = _FEW_REVISITS if self.counts_visits else _MANY_REVISITS
        metrics = super().update(batch)
        self._count_visits(revisits >= needed and self.survival > _MOSTLY)
        return metrics | {"revisits": revisits}

    def _count_visits(self, counted: bool) -> None:
        """Either ``first-visit`` is at work, or the other episodic terms are."""
        for term, is_first_visit in zip(self.terms, self.first_visit, strict=True):
            term.resting = term.bonus.is_episodic and is_first_visit != counted


def _is_small_and_continuous(space: gym.Space) -> bool:
    parts = [part for part, _ in leaves(space)]
    continuous = [part for part in parts if isinstance(part, spaces.Box) and part.dtype.kind == "f"]
    return bool(continuous) and space.is_np_flattenable and spaces.flatdim(space) <= _FEW
