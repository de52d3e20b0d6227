"""What the built-in episodic bonuses share."""

from typing import Annotated

import torch
from pydantic import Field

MemorySize = Annotated[int, Field(gt=0, le=100_000, description="an episode's latest states that are kept")]
Memory = torch.Tensor | None
_MAX_BYTES = 64 * 2**20


def require_small_memory(numbers: int, remedy: str) -> None:
    if 8 * numbers > _MAX_BYTES:
        raise ValueError(f"an episode's memory would take over 64 MiB: {remedy}")


def window(memory: Memory, states: torch.Tensor, size: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The memory and the new states end to end; and for each new state, which of those are the ``size`` before it."""
    known = states if memory is None else torch.cat([memory, states])
    first = len(known) - len(states)
    earlier = torch.ones(len(states), len(known), dtype=torch.bool, device=states.device)
    return known, earlier.tril_(first - 1).triu_(first - size)
