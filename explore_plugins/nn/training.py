"""The training loop."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

from ..options import Positive, SmallCount, about
from ..plugins.context import Context
from .scaling import crowding

LearningRate = Annotated[Positive, Field(le=1), about("Adam's step size")]
BatchSize = Annotated[int, Field(gt=0, le=65_536), about("transitions in a gradient step")]
Epochs = Annotated[SmallCount, about("passes over each update's transitions")]
_LONG = 100  # steps
_ENOUGH_STEPS = 16  # of an update, beyond which more envs make larger batches


def minimize(
    optimizer: torch.optim.Optimizer, loss: Callable[[], torch.Tensor], steps: int, anneal: bool = True
) -> float:
    """Take gradient steps, and return the mean of the last losses.

    A long run is meant to converge, so its step size falls along a cosine. A short one is one of many.

    :param optimizer: with one group of parameters
    :param loss: called once for each step
    :param steps: how many
    :param anneal: whether a run of 100 steps or more lowers its step size
    """
    (group,) = optimizer.param_groups
    rate = group["lr"]
    losses = []
    try:
        with torch.enable_grad():
            for step in range(steps):
                if anneal and steps >= _LONG:
                    group["lr"] = rate * (1 + math.cos(math.pi * step / steps)) / 2
                optimizer.zero_grad()
                value = loss()
                value.backward()
                optimizer.step()
                if steps - step <= 10:
                    losses.append(value.detach())
    finally:
        group["lr"] = rate
        optimizer.zero_grad()
    mean = float(torch.stack(losses).mean())
    if not math.isfinite(mean):
        raise FloatingPointError("training diverged: lower the learning_rate")
    return mean


def run_update(module: Any, method: str, *arguments: Any) -> dict[str, float]:
    """Call a plugin's ``update`` in training mode, and return its metrics. ``method`` names their source."""
    try:
        with torch.enable_grad():
            metrics = module.train().update(*arguments)
    finally:
        module.eval()
    if not isinstance(metrics, dict | None):
        raise TypeError(f"{method} must return a dict of metrics")
    return {name: _number(value) for name, value in (metrics or {}).items()}


def _number(value: Any) -> float:
    if isinstance(value, int | float):
        return float(value)
    return torch.as_tensor(value, dtype=torch.float64).item()


def minibatches(rows: int, batch_size: int, envs: int, epochs: int = 1) -> int:
    """How many a pass over the rows has. Batches grow with the envs, so that an update's steps do not."""
    most = max(_ENOUGH_STEPS / epochs, rows / batch_size / crowding(envs))
    return max(1, round(min(rows / batch_size, most)))


class BlockTraining(nn.Module):
    """Adam on the transitions of one update alone, in shuffled minibatches.

    :param context: the plugin's
    :param network: whose parameters it trains
    :param learning_rate: Adam's step size
    :param batch_size: rows in a gradient step
    :param epochs: passes over the rows
    """

    def __init__(
        self, context: Context, network: nn.Module, learning_rate: float, batch_size: int, epochs: int
    ) -> None:
        super().__init__()
        self.context = context
        self.batch_size = batch_size
        self.epochs = epochs
        self.optimizer = torch.optim.Adam(network.to(context.device).parameters(), learning_rate, fused=True)

    def forward(
        self, n: int, loss: Callable[[torch.Tensor], torch.Tensor], envs: int = 1, epochs: int | None = None
    ) -> float:
        """Train, and return the mean of the last losses.

        :param n: the number of rows
        :param loss: of the rows that an index, on the CPU, picks
        :param envs: how many the rows came from, as in ``batch.n_envs``. With over 16, the minibatches grow
        :param epochs: the passes, if fewer than usual will do
        """
        orders = [torch.randperm(n, generator=self.context.generator) for _ in range(epochs or self.epochs)]
        # Even parts, so that a few rows left over do not get a gradient step of their own.
        count = minibatches(n, self.batch_size, envs, self.epochs)
        parts = [part for order in orders for part in order.tensor_split(count)]
        return minimize(self.optimizer, lambda: loss(parts.pop()), len(parts), anneal=False)
