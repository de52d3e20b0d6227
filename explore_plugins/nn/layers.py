"""Plain networks."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn


def mlp(sizes: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers through ``sizes``, with an activation after all but the last."""
    layers = [layer for m, n in pairwise(sizes) for layer in (nn.Linear(m, n), activation())]
    return nn.Sequential(*layers[:-1])
