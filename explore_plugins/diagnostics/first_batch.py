"""Slips in a user's own loop that pass every check of shapes, told from the first batch."""

import warnings

import torch

from ..data.batch import Batch
from ..data.spaces import leaves
from ..nn.images import is_image


def warn_of_slips(batch: Batch) -> None:
    if min(batch.shape) > 1 and _follows(batch, axis=1) > 0.5 > _follows(batch, axis=0):
        warnings.warn(
            "each obs is the next_obs of the entry beside it, so these transitions look laid out as (envs, steps): "
            "swap their first two axes",
            stacklevel=5,
        )
    for space, images in leaves(batch.context.observation_space, batch.raw_next_obs):
        is_bytes = is_image(space) and space.dtype == "uint8"
        if is_bytes and images.is_floating_point() and images.numel() and 0 < images.max() <= 1:
            warnings.warn(
                "the space's images are bytes, which the bonus divides by 255, but these lie within [0, 1] already: "
                "pass the bytes, or give a space of floats",
                stacklevel=5,
            )


def _follows(batch: Batch, axis: int) -> torch.Tensor:
    """The share of entries that begin where the one before them along an axis ended."""
    n = batch.shape[axis] - 1
    return (batch.obs.narrow(axis, 1, n) == batch.next_obs.narrow(axis, 0, n)).all(-1).float().mean()
