"""Counts of each feature's values."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from ..data.batch import Batch
from ..data.spaces import leaves
from ..plugins.context import Context
from .base import Bonus
from .windowed import require_small_memory

_LEVELS = 15  # of a fraction
_WHOLE_NUMBERS = 256
_HUGE = 2.0**62  # beyond which a value is no integer's


class FeatureCounts(Bonus):
    """Σ 1 / (1 + the times that a feature has had its present value), over the features that are not 0.

    An observation may never come twice, while its parts do: an open door is new whatever else is in view (Martin et
    al. 2017). A fraction counts as one of 15 levels, and a larger value as a whole number.
    """

    purpose = "many discrete features, such as a one-hot view of a grid"
    default_normalizer = "log-median"
    counts: torch.Tensor

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        parts = [part for part, _ in leaves(context.observation_space)]
        self.values = 1 + _LEVELS  # that are told apart in each feature
        if context is not context.unencoded or not all(map(has_only_fractions, parts)):
            self.values += _WHOLE_NUMBERS
        require_small_memory(context.obs_dim * self.values, "use an encoder with fewer features")
        self.register_buffer("counts", torch.zeros(context.obs_dim * self.values, dtype=torch.int64))

    def score(self, batch: Batch) -> torch.Tensor:
        rows, cells = self._cells(batch.next_obs)
        novelty = self.counts.index_select(0, cells).add_(1).reciprocal()
        return novelty.new_zeros(math.prod(batch.shape)).index_add_(0, rows, novelty).view(batch.shape)

    def update(self, batch: Batch) -> dict[str, float]:
        _, cells = self._cells(batch.next_obs)
        self.counts.index_add_(0, cells, torch.ones_like(cells))
        return {}

    def forget_features(self) -> None:
        self.counts.zero_()

    def _cells(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The row of each value that is not 0, and its place among the counts."""
        width = states.shape[-1]
        xp: Any = np if states.is_cpu else torch  # NumPy does this several times quicker
        numbers = (states.numpy() if states.is_cpu else states).reshape(-1)
        (places,) = xp.where(numbers != 0)
        values = numbers[places].clip(-_HUGE, _HUGE)
        rows = places // width
        levels = xp.asarray(xp.ceil(xp.where(abs(values) <= 1, _LEVELS * values, _LEVELS + values)), dtype=xp.int64)
        levels -= levels // self.values * self.values  # quicker than %
        return self.context.tensor(rows), self.context.tensor((places - rows * width) * self.values + levels)


def has_only_fractions(space: Any) -> bool:
    """Whether a space's features lie in [0, 1], as one-hot ones do."""
    return not isinstance(space, spaces.Box) or bool((space.low >= 0).all() and (space.high <= 1).all())
