"""Networks for images."""

import math
from typing import Any

import torch
from gymnasium import spaces
from torch import nn

_MIN_SIDE = 16
_CHUNK = 256  # images a forward pass, which bounds the float copy


def is_image(space: object) -> bool:
    """Whether a space is a picture: (H, W) bytes, or one or a stack with channels first or last."""
    if not isinstance(space, spaces.Box):
        return False
    if not 2 <= len(space.shape) <= 4 or (len(space.shape) == 2 and space.dtype != "uint8"):
        return False
    return all(space.shape[axis] >= _MIN_SIDE for axis in _spatial_axes(space.shape))


def pixel_scale(space: spaces.Box) -> float:
    return 1 / 255 if space.dtype == "uint8" else 1.0


def _spatial_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    last = len(shape) - 1
    channels_last = len(shape) > 2 and shape[-1] < shape[-3]
    return (last - 2, last - 1) if channels_last else (last - 1, last)


class ImageNetwork(nn.Module):
    """Two strided convolutions and a projection.

    Left untrained, a feature keeps its meaning. Burda et al. (2019), "Large-Scale Study of Curiosity-Driven
    Learning", found such features to be a strong baseline.
    """

    dim = 64

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.spatial = [axis + 1 for axis in _spatial_axes(space.shape)]
        self.sides = [space.shape[axis - 1] for axis in self.spatial]
        self.channels = math.prod(space.shape) // math.prod(self.sides)
        self.scale = pixel_scale(space)
        patch = max(2, min(self.sides) // 20)
        margins: Any = [(-side % patch + 1) // 2 for side in self.sides]  # so that no pixel is left over
        trunk = nn.Sequential(
            nn.Conv2d(self.channels, 16, patch, stride=patch, padding=margins),
            nn.LeakyReLU(),
            nn.Conv2d(16, 16, 3, stride=2, padding=1),
            nn.LeakyReLU(),
            nn.Flatten(),
        )
        width = trunk(torch.zeros(1, self.channels, *self.sides)).shape[1]
        self.layers = nn.Sequential(*trunk, nn.Linear(width, self.dim))
        for parameter in self.parameters():
            (nn.init.kaiming_normal_ if parameter.ndim > 1 else nn.init.zeros_)(parameter)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """(n, *space.shape), on any device -> (n, dim)"""
        device = next(self.parameters()).device
        images = images.movedim(self.spatial, [-2, -1]).reshape(len(images), self.channels, *self.sides)
        return torch.cat([self.layers(chunk.to(device).float() * self.scale) for chunk in images.split(_CHUNK)])
