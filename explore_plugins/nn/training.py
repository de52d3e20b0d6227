"""The training loop."""

import math
from collections.abc import Callable
from typing import Annotated

import torch
from pydantic import Field

from ..options import Positive, about

LearningRate = Annotated[Positive, Field(le=1), about("Adam's step size")]
BatchSize = Annotated[int, Field(gt=0, le=65_536), about("transitions in a gradient step")]
_LONG = 100  # steps


def minimize(optimizer: torch.optim.Optimizer, loss: Callable[[], torch.Tensor], steps: int) -> float:
    """Take gradient steps, and return the mean of the last losses.

    A long run is meant to converge, so its step size falls along a cosine. A short one is one of many.
    """
    (group,) = optimizer.param_groups
    rate, losses = group["lr"], []
    try:
        with torch.enable_grad():
            for step in range(steps):
                if steps >= _LONG:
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
        raise FloatingPointError("training diverged: lower the model's learning_rate")
    return mean
