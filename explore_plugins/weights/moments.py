"""Means and standard deviations of streams."""

import math

import numpy as np

from ..storage.attributes import SavedAttributes


class RecentMoments(SavedAttributes):
    """Exponential averages over about ``span`` values."""

    def __init__(self, span: float) -> None:
        self.span = span
        self.count = 0
        self.mean = 0.0
        self.variance = 0.0

    @property
    def rounding(self) -> float:
        """What float32 values of this size may differ by, and be the same."""
        return 1e-6 * abs(self.mean)

    @property
    def sd(self) -> float:
        """0 if the values differ only by rounding."""
        sd = math.sqrt(self.variance)
        return sd if sd > self.rounding else 0.0

    def update(self, values: np.ndarray) -> None:
        self.count += values.size
        share = min(1.0, values.size / min(self.count, self.span))
        shift = float(values.mean()) - self.mean
        self.mean += share * shift
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * float(values.var())


class FeatureSpreads(SavedAttributes):
    """Each feature's standard deviation, over all the rows so far."""

    def __init__(self) -> None:
        self.count = 0
        self.mean = np.zeros(())
        self.variance = np.zeros(())

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(self.variance)

    def update(self, count: int, mean: np.ndarray, variance: np.ndarray) -> None:
        """Take in the moments of that many rows."""
        self.count += count
        share = count / self.count
        shift = mean - self.mean
        self.mean = self.mean + share * shift
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * variance
