"""Networks for images."""

import math
from typing import Any

import torch
from gymnasium import spaces
from torch import nn

from ..trees import to_device

_MIN_SIDE = 16
_CHUNK_ELEMENTS = 2**22  # 16 MiB as floats


def is_image(space: object) -> bool:
    """Whether a space is a picture: (H, W) bytes, or one or a stack with channels first or last.

    :param space: any Gymnasium space
    """
    if not isinstance(space, spaces.Box):
        return False
    if not 2 <= len(space.shape) <= 4 or (len(space.shape) == 2 and space.dtype != "uint8"):
        return False
    return all(space.shape[axis] >= _MIN_SIDE for axis in spatial_axes(space.shape))


def pixel_scale(space: spaces.Box) -> float:
    return 1 / 255 if space.dtype == "uint8" else 1.0


def chunk_rows(elements: int) -> int:
    """How many observations of this size to turn into floats at a time."""
    return max(1, min(256, _CHUNK_ELEMENTS // elements))


def spatial_axes(shape: tuple[int, ...]) -> tuple[int, int]:
    last = len(shape) - 1
    if len(shape) > 2 and shape[-1] < shape[-3]:  # so the channels come last
        return last - 2, last - 1
    return last - 1, last


class ImageNetwork(nn.Module):
    """Two strided convolutions and a projection.

    Left untrained, a feature keeps its meaning. Burda et al. (2019), "Large-Scale Study of Curiosity-Driven
    Learning", found such features to be a strong baseline.

    :param space: that of the images
    """

    dim = 64

    def __init__(self, space: spaces.Box) -> None:
        super().__init__()
        self.spatial = [axis + 1 for axis in spatial_axes(space.shape)]
        self.sides = [space.shape[axis - 1] for axis in self.spatial]
        self.channels = math.prod(space.shape) // math.prod(self.sides)
        self.scale = pixel_scale(space)
        self.chunk = chunk_rows(math.prod(space.shape))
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
        for layer in self.layers:
            if isinstance(layer, nn.Conv2d | nn.Linear):
                nn.init.kaiming_normal_(layer.weight)
                nn.init.zeros_(layer.bias)  # type: ignore[arg-type]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        """The features, (n, dim).

        :param images: (n, *space.shape), on any device
        """
        if images.shape[0] <= self.chunk:
            return self.layers(self.pixels(images))
        return torch.cat([self.layers(self.pixels(chunk)) for chunk in images.split(self.chunk)])

    def pixels(self, images: torch.Tensor) -> torch.Tensor:
        """The floats that ``layers`` takes, (n, channels, height, width).

        :param images: as for ``forward``
        """
        images = to_device(images, self.layers[0].weight.device)  # type: ignore[arg-type]
        channels_first = images.movedim(self.spatial, [-2, -1]).reshape(len(images), self.channels, *self.sides)
        return channels_first.to(torch.float32, copy=True).mul_(self.scale)
