"""What every dynamics model shares: its data, its units and its interface."""

from typing import Annotated, NamedTuple

import torch
from torch import nn

from ..batch import Batch
from ..context import Context
from ..nn.pool import Pool
from ..nn.stats import Standardizer
from ..options import Count, about

PoolSize = Annotated[Count, about("latest transitions kept for training, within 64 MiB")]


class Prediction(NamedTuple):
    """A mean, and the variances due to the model's ignorance and to the task's own noise."""

    mean: torch.Tensor
    epistemic: torch.Tensor
    aleatoric: torch.Tensor


class DynamicsModel(nn.Module):
    """A regression from x, the standardised (obs, action), to y, the standardised next_obs − obs.

    A subclass writes ``learn`` and ``moments`` in those units. This class keeps the data and converts.
    """

    def __init__(self, context: Context, *, pool_size: PoolSize = 100_000) -> None:
        super().__init__()
        self.context = context
        self.x_dim = context.obs_dim + context.action_dim
        self.y_dim = context.obs_dim
        self.pool = Pool(pool_size, self.x_dim + self.y_dim)
        self.units = Standardizer(self.x_dim + self.y_dim)

    def learn(self) -> dict[str, float]:
        """Improve the fit to ``self.data()``, and return metrics."""
        raise NotImplementedError(f"{type(self).__name__} must define learn()")

    def moments(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The mean, epistemic variance and aleatoric variance of y, each (n, y_dim). Changes nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define moments(x)")

    @property
    def fitted(self) -> bool:
        return self.pool.added > 0

    def data(self, *shape: int) -> tuple[torch.Tensor, torch.Tensor]:
        """x and y for a random draw of that shape from the pool, or with no shape for the whole pool."""
        rows = self.pool.rows
        return self._split(rows[self.context.randint(len(rows), *shape)] if shape else rows)

    def examples(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """x and y for every entry of a batch, as (steps × envs, ...)."""
        return self._split(self._rows(batch))

    def update(self, batch: Batch) -> dict[str, float]:
        """Add a batch of valid transitions to the pool, and learn."""
        rows = self._rows(batch)
        self.pool.add(rows)
        self.units.update(rows)
        return self.learn()

    def _rows(self, batch: Batch) -> torch.Tensor:
        obs = batch.obs
        return torch.cat([obs, batch.action, batch.next_obs - obs], -1).flatten(0, 1)

    def _split(self, rows: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self.units(rows)
        return rows[..., : self.x_dim], rows[..., self.x_dim :]
