"""A mean and a standard deviation that follow a drifting stream."""

import math

import numpy as np

from explore_plugins.toolkit import SavedAttributes


class RecentMoments(SavedAttributes):
    """Exponential averages over about ``span`` values."""

    def __init__(self, span: int) -> None:
        self.span = span
        self.count = 0
        self.mean = 0.0
        self.variance = 0.0

    @property
    def sd(self) -> float:
        """0 if the values differ only by rounding."""
        sd = math.sqrt(self.variance)
        return sd if sd > 1e-6 * abs(self.mean) else 0.0

    def update(self, values: np.ndarray) -> None:
        self.count += values.size
        share = min(1.0, values.size / min(self.count, self.span))
        shift = float(values.mean()) - self.mean
        self.mean += share * shift
        self.variance = (1 - share) * (self.variance + share * shift**2) + share * float(values.var())
