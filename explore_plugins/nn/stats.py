"""Running statistics."""

from typing import Any, ClassVar

import torch
from torch import nn

from .scaling import chunk_size

_OUTGROWN = 3.0  # the root mean square of all data so far, in the units in use
_MOST_CHUNKS = 8


class Counting(nn.Module):
    """Holds a count as a Python number, so that reading it never waits for a GPU. It is saved as a buffer would be."""

    counter: ClassVar[str] = "count"  # the attribute's name

    def _save_to_state_dict(self, state: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        state[prefix + self.counter] = torch.tensor(getattr(self, self.counter))
        super()._save_to_state_dict(state, prefix, keep_vars)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *args: Any) -> None:
        setattr(self, self.counter, int(state.pop(prefix + self.counter)))
        super()._load_from_state_dict(state, prefix, *args)


class Standardizer(Counting):
    """The mean and standard deviation of each feature, over everything it has been shown.

    :param dim: the number of features
    """

    limit = 100.0  # standard deviations; keeps the square of a wild value finite in float32
    mean: torch.Tensor
    spread: torch.Tensor
    scale: torch.Tensor

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.count = 0
        self.register_buffer("mean", torch.zeros(dim))
        self.register_buffer("spread", torch.zeros(dim))
        self.register_buffer("scale", torch.ones(dim))

    def update(self, rows: torch.Tensor) -> None:
        """Merge rows in, by Chan et al.'s pairwise formula.

        :param rows: (n, dim)
        """
        mean, variance = moments(rows)
        old_mean = _precise(self.mean)
        old_spread = _precise(self.spread)
        share = len(rows) / (self.count + len(rows))
        shift = mean - old_mean
        variance = (1 - share) * (old_spread**2 + share * shift**2) + share * variance
        self.count += len(rows)
        self.mean.copy_(old_mean + share * shift)
        self.spread.copy_(variance.sqrt())
        # A feature that has not varied beyond rounding has no scale of its own.
        varies = self.spread > 1e-7 * self.mean.abs() + 1e-20
        self.scale.copy_(torch.where(varies, self.spread, 1.0))

    def clear(self) -> None:
        """Have the next rows replace the statistics."""
        self.count = 0

    def forward(self, values: torch.Tensor, columns: slice | None = None, limit: float = limit) -> torch.Tensor:
        """Standardise values.

        :param values: (..., dim)
        :param columns: the features that they stand for, if not all
        :param limit: in standard deviations, at which they are clipped
        """
        if columns is None:
            return (values - self.mean).div_(self.scale).clamp_(-limit, limit)
        return (values - self.mean[columns]).div_(self.scale[columns]).clamp_(-limit, limit)


class SteadyUnits(Standardizer):
    """Units that stay put, so that a feature keeps its meaning, until the data has outgrown them.

    A run's first states lie close together, so the first units are nearly always too small.

    :param dim: the number of features
    """

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.overall = Standardizer(dim)

    def follow(self, rows: torch.Tensor, watched: torch.Tensor | slice = slice(None)) -> bool:
        """Take in rows, and return whether earlier units were replaced.

        :param rows: (n, dim)
        :param watched: an index of the features that can outgrow their units
        """
        had_units = bool(self.count)
        self.overall.update(rows)
        shift = self.overall.mean - self.mean
        stretch = ((self.overall.spread**2 + shift**2) / self.scale**2)[watched].mean().sqrt()
        if had_units and stretch.nan_to_num(0) < _OUTGROWN:  # which is NaN if none is watched
            return False
        self.count = self.overall.count
        for name, value in self.overall.named_buffers():
            self.get_buffer(name).copy_(value)
        return had_units


class RecentMean(Counting):
    """An exponential average of one value a block, over about ten blocks. It is 1 until the first."""

    value: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("value", torch.ones((), dtype=torch.float64))
        self.count = 0

    def update(self, value: torch.Tensor) -> None:
        """Take in the next value.

        :param value: a scalar
        """
        self.count += 1
        self.value.lerp_(value.double(), 1 / min(self.count, 10))


def moments(rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each column's mean and variance, in float64. Torch's own variance is several times slower."""
    origin = _precise(rows[0])  # from which the squares keep their digits
    total = squares = torch.zeros_like(origin)
    for chunk in rows.split(chunk_size(len(rows), 2 * rows.shape[1], _MOST_CHUNKS)):
        offsets = _precise(chunk).sub_(origin)
        total = total + offsets.sum(0)
        squares = squares + offsets.square_().sum(0)
    offset = total / len(rows)
    return origin + offset, (squares / len(rows) - offset**2).clamp_(min=0)


def _precise(values: torch.Tensor) -> torch.Tensor:
    """A copy in float64."""
    if values.is_mps:  # which has no float64
        values = values.cpu()
    return values.to(torch.float64, copy=True)
