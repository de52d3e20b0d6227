"""The fade of a fixed weight."""

from typing import Any

import numpy as np

from ..normalizers.base import Normalizer
from ..normalizers.log_median import LogMedian
from ..normalizers.recent import recent_mean
from ..storage.attributes import SavedAttributes

DEFAULT_RATE = 50.0
_STATE = ("rewards", "endings", "base_reward", "base_ending", "volume")


class Fade(SavedAttributes):
    """A normalised bonus never shrinks, so under a fixed weight ``log-median``'s is divided by 1 + rate × pay.

    Pay is the recent mean reward above 0. The first update's median reward is treated as a survival reward, which
    counts only as far as episodes have since grown longer. Under other normalizers the factor stays 1.
    """

    def __init__(self, normalizer: Normalizer) -> None:
        self.rate: float | None = None
        self.window = 0
        if isinstance(normalizer, LogMedian):
            self.rate = DEFAULT_RATE if normalizer.fade is None else normalizer.fade
            self.window = normalizer.window
        self.rewards: list[float] = []
        self.endings: list[float] = []
        self.base_reward = 0.0
        self.base_ending = 0.0
        self.starts_unended = False  # many envs fill the first update before any episode can end
        self.volume = 1.0

    def update(self, rewards: np.ndarray, terminated: np.ndarray) -> None:
        if self.rate is None:
            return
        if not self.rewards:
            self.base_reward = max(0.0, float(np.median(rewards)))
            self.base_ending = float(terminated.mean())
            self.starts_unended = not self.base_ending
        ending = recent_mean(self.endings, terminated.mean(), self.window)
        if self.starts_unended:
            self.base_ending = max(self.base_ending, ending)
        unearned = self.base_reward * (ending / self.base_ending if ending < self.base_ending else 1)
        pay = max(0.0, recent_mean(self.rewards, rewards.mean(), self.window) - unearned)
        self.volume = 1 / (1 + self.rate * pay)

    def metrics(self) -> dict[str, float]:
        return {} if self.rate is None else {"fade_factor": self.volume}

    def take_from(self, normalizer: Normalizer) -> None:
        """Version 1 of the explorer's file keeps the fade's state among the normalizer's attributes."""
        if isinstance(normalizer, LogMedian):
            held: dict[str, Any] = vars(normalizer)
            self.load_state_dict({name: held.pop(name) for name in _STATE})
