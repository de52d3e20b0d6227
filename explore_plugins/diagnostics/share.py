"""The bonus's share of the learning signal."""

import numpy as np

from ..normalizers.recent import recent_mean
from ..storage.attributes import SavedAttributes
from ..weights.moments import RecentMoments

_STRETCH = 2_048  # transitions
_STRETCHES = 4


class SignalShare(SavedAttributes):
    """The bonus's standard deviation, over the sum of its and the task's. A constant reward counts by its size.

    Shares are averaged over stretches of the run, and not variances, whose scale may change by orders of magnitude.
    """

    def __init__(self) -> None:
        self.task = RecentMoments(_STRETCH)
        self.bonus = RecentMoments(_STRETCH)
        self.shares: list[float] = []
        self.value = 0.0

    def update(self, task: np.ndarray, bonus: np.ndarray) -> None:
        self.task.update(task)
        self.bonus.update(bonus)
        total = (self.task.sd or abs(self.task.mean)) + self.bonus.sd
        share = self.bonus.sd / total if total else 0.0
        if self.task.count >= _STRETCH:
            self.value = recent_mean(self.shares, share, _STRETCHES)
            self.task.count = self.bonus.count = 0
        elif not self.shares:
            self.value = share
