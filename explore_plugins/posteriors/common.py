"""What posteriors have in common."""

from typing import Annotated

import torch
from pydantic import Field

MaskProb = Annotated[float, Field(gt=0, le=1, description="the chance that a member learns from a transition")]
SharedLayers = Annotated[
    int, Field(ge=0, le=32, description="how many of net_arch's layers belong to the shared trunk")
]


def double_q(online: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    """The target network's value of the online network's best action (van Hasselt et al. 2016)."""
    return target.gather(-1, online.max(-1, keepdim=True).indices).squeeze(-1)
