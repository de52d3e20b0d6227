"""What posteriors have in common."""

from typing import Annotated

import torch
from pydantic import Field
from torch import nn

_EVERY = 16  # batches, of which one is measured

MaskProb = Annotated[float, Field(gt=0, le=1, description="the chance that a member learns from a transition")]
PriorSpread = Annotated[
    float, Field(gt=0, le=1e6, description="how far the untrained Q-functions lie apart, as a share of a return's size")
]
SharedLayers = Annotated[
    int, Field(ge=0, le=32, description="how many of net_arch's layers belong to the shared trunk")
]


def double_q(online: torch.Tensor, target: torch.Tensor, legal: torch.Tensor | None = None) -> torch.Tensor:
    """The target network's value of the online network's best legal action (van Hasselt et al. 2016)."""
    best = only_legal(online, legal).max(-1, keepdim=True).indices
    return target.gather(-1, best).squeeze(-1)


def only_legal(values: torch.Tensor, legal: torch.Tensor | None) -> torch.Tensor:
    return values if legal is None else values.masked_fill(~legal, -torch.inf)


class PriorScale(nn.Module):
    """Scales a network's outputs, so that their root mean square over the replayed observations is ``spread``."""

    count: torch.Tensor
    mean_square: torch.Tensor
    factor: torch.Tensor

    def __init__(self, spread: float) -> None:
        super().__init__()
        self.spread = spread
        self.batches = 0
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("mean_square", torch.zeros(()))
        self.register_buffer("factor", torch.tensor(float(spread)))

    def _measure(self, outputs: torch.Tensor) -> None:
        self.batches += 1
        if self.batches % _EVERY != 1:
            return
        self.count += 1
        self.mean_square += (outputs.square().mean() - self.mean_square) / self.count
        self.factor.copy_(torch.where(self.mean_square > 0, self.spread * self.mean_square.rsqrt(), self.factor))

    def forward(self, outputs: torch.Tensor, rescale: bool = False) -> torch.Tensor:
        if rescale:
            self._measure(outputs)
        return outputs * self.factor
