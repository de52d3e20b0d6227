"""The training loop and the Gaussian likelihood that the neural models share."""

import math
from typing import Annotated

import torch
from pydantic import Field

from ..context import Context
from ..options import Positive, about
from .base import DynamicsModel

LearningRate = Annotated[Positive, Field(le=1), about("Adam's step size")]
BatchSize = Annotated[int, Field(gt=0, le=65_536), about("transitions in a gradient step")]
TrainSteps = Annotated[int, Field(gt=0, le=100_000), about("gradient steps in an update")]


class NetworkModel(DynamicsModel):
    """A model trained by Adam on minibatches from the pool. A subclass writes ``loss``."""

    def __init__(self, context: Context, pool_size: int, batch_size: int, train_steps: int) -> None:
        super().__init__(context, pool_size=pool_size)
        self.batch_size = batch_size
        self.train_steps = train_steps

    def start_optimizer(self, learning_rate: float) -> None:
        """Call this once the layers exist."""
        self.to(self.context.device)
        self.optimizer = torch.optim.Adam(self.parameters(), learning_rate, fused=True)

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def learn(self) -> dict[str, float]:
        losses = []
        for _ in range(self.train_steps):
            loss = self.loss(*self.data(self.batch_size))
            loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            losses.append(loss.detach())
        return {"model_loss": float(torch.stack(losses).mean())}


def gaussian_nll(y: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> torch.Tensor:
    """−log N(y; mean, sd²), element by element."""
    return 0.5 * ((y - mean) / sd).square() + sd.log() + 0.5 * math.log(2 * math.pi)
