"""A deterministic network."""

import torch

from ..context import Context
from ..nn.layers import mlp
from ..options import Widths
from .base import PoolSize
from .network import BatchSize, LearningRate, NetworkModel, TrainSteps


class MLP(NetworkModel):
    """A network fitted by least squares. It knows nothing of its own uncertainty."""

    def __init__(
        self,
        context: Context,
        *,
        hidden: Widths = (32,),
        learning_rate: LearningRate = 1e-2,
        batch_size: BatchSize = 256,
        train_steps: TrainSteps = 6,
        pool_size: PoolSize = 100_000,
    ) -> None:
        super().__init__(context, pool_size, batch_size, train_steps)
        self.network = mlp([self.x_dim, *hidden, self.y_dim])
        self.start_optimizer(learning_rate)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.mse_loss(self.network(x), y)

    def moments(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        mean = self.network(x)
        return mean, torch.zeros_like(mean), torch.zeros_like(mean)
