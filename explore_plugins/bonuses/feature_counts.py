"""Counts of each feature's values."""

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
        states = batch.next_obs.flatten(0, 1)
        rows, cells = self._cells(states)
        novelty = 1 / (self.counts.index_select(0, cells) + 1.0)
        return states.new_zeros(len(states)).index_add(0, rows, novelty).view(batch.shape)

    def update(self, batch: Batch) -> dict[str, float]:
        _, cells = self._cells(batch.next_obs[:, 0])
        self.counts.index_add_(0, cells, torch.ones_like(cells))
        return {}

    def forget_features(self) -> None:
        self.counts.zero_()

    def _cells(self, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The row of each value that is not 0, and its place among the counts."""
        if states.is_cpu:  # where NumPy finds them several times quicker
            places = torch.from_numpy(np.flatnonzero(states.numpy() != 0))
        else:
            places = states.flatten().nonzero()[:, 0]
        rows = places // states.shape[1]
        features = places - rows * states.shape[1]
        values = states.take(places)
        levels = torch.where(values.abs() <= 1, _LEVELS * values, _LEVELS + values).ceil().long()
        return rows, features * self.values + levels % self.values


def has_only_fractions(space: Any) -> bool:
    """Whether a space's features lie in [0, 1], as one-hot ones do."""
    return not isinstance(space, spaces.Box) or bool((space.low >= 0).all() and (space.high <= 1).all())
