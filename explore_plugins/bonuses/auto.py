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
# To count visits, it needs these shares: of steps that revisit a state, and of episodes that do not end in death.
_TO_START = 0.25, 0.6
_TO_GO_ON = 0.02, 0.4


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
        self.first_visit = np.array(self.labels) == "first-visit"
        self.switches = self.first_visit.any() and self.episodic_terms[~self.first_visit].any()
        if self.switches:
            self.revisits = RecentMean()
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
        return bool(self.switches) and not self.terms[self.labels.index("first-visit")].resting

    def term_weights(self) -> np.ndarray:
        lifelong = 0.5 if self.counts_visits else 1  # NovelD's root of a squared error
        return super().term_weights() * np.where(self.episodic_terms, self.survival, lifelong)

    def update(self, batch: Batch) -> dict[str, float]:
        self.endings.update((batch.terminated | batch.truncated).sum())
        self.deaths.update(_died(batch).sum())
        metrics = super().update(batch) | {"survival": self.survival}
        if not self.switches:
            return metrics
        self.revisits.update(torch.tensor(revisit_share(batch), device=self.context.device))
        revisits = float(self.revisits.value)
        least_revisits, least_survival = _TO_GO_ON if self.counts_visits else _TO_START
        self._count_visits(revisits >= least_revisits and self.survival >= least_survival)
        return metrics | {"revisits": revisits, "counts_visits": float(self.counts_visits)}

    def _count_visits(self, counted: bool) -> None:
        """Either ``first-visit`` is at work, or the other episodic terms are."""
        for term, is_first_visit in zip(self.terms, self.first_visit.tolist(), strict=True):
            term.rest(term.bonus.is_episodic and is_first_visit != counted)


def _died(batch: Batch) -> torch.Tensor:
    """Where most steps have the same cost, an ending at no extra cost is the goal."""
    reward = batch.reward
    usual = reward.median()
    steps_cost = (usual < 0) & ((reward == usual).float().mean() > 0.5)
    is_goal = (reward > 0) | (steps_cost & (reward >= usual))
    return batch.terminated & ~is_goal


def _is_small_and_continuous(space: gym.Space) -> bool:
    parts = [part for part, _ in leaves(space)]
    continuous = [part for part in parts if isinstance(part, spaces.Box) and part.dtype.kind == "f"]
    return bool(continuous) and space.is_np_flattenable and spaces.flatdim(space) <= _FEW
