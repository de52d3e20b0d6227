"""What every encoder shares."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import nn

from ..data.batch import Batch
from ..data.featurizer import all_finite
from ..data.spaces import leaves
from ..data.trees import map_arrays
from ..nn.images import ImageNetwork, is_image
from ..plugins.context import Context

_WORTH_COMPARING = 32  # rows
Observations = tuple[torch.Tensor, Any]  # n rows: their plain features, and the arrays that the env gave


@dataclass(frozen=True)
class _EncodedContext(Context):
    source: Context

    @property
    def _plain(self) -> Context:
        return self.source


class ObservationEncoder(nn.Module):
    """A subclass sets ``dim`` and writes ``embed``."""

    dim: int
    rescaled = False  # whether the latest update changed what every feature means

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        parts = [space for space, _ in leaves(context.observation_space)]
        self.image_spaces = [space for space in parts if is_image(space)]
        widths = [ImageNetwork.dim if is_image(space) else spaces.flatdim(space) for space in parts]
        self._vector_columns = np.flatnonzero(np.repeat([not is_image(space) for space in parts], widths))
        self.vector_dim = len(self._vector_columns)

    @property
    def ready(self) -> bool:
        return True

    def embed(self, features: torch.Tensor, raw: Any) -> torch.Tensor:
        """``Observations`` -> (n, dim)"""
        raise NotImplementedError

    def update(self, batch: Batch) -> dict[str, float]:
        return {}

    @cached_property
    def encoded_context(self) -> Context:
        return replace(_EncodedContext(**vars(self.context), source=self.context), obs_dim=self.dim)

    @torch.no_grad()
    def forward(self, batch: Batch) -> Batch:
        batch, width = batch._plain, self.context.obs_dim
        (before, raw), after = sides(batch)
        next_obs = self.embed(*after).numpy(force=True)
        lag, known = self._repeats(batch, raw, after[1])
        obs, new = np.roll(next_obs, lag, 0), np.flatnonzero(~known)
        obs[new] = self.embed(before[new], map_arrays(lambda array: array[new], raw)).numpy(force=True)
        plain = batch.features.reshape(len(obs), -1)
        features = np.concatenate([obs, plain[:, width : -1 - width], next_obs, plain[:, -1:]], 1, dtype=np.float32)
        features[~batch.raw.valid.ravel()] = 0
        if not all_finite(features):
            step, env = np.unravel_index(np.argwhere(~np.isfinite(features))[0, 0], batch.raw.valid.shape)
            raise ValueError(f"the encoder gave a NaN or infinite feature for env {env} at step {step} of this batch")
        return Batch(self.encoded_context, features.reshape(*batch.raw.valid.shape, -1), batch.raw, batch)

    def _repeats(self, batch: Batch, raw: Any, next_raw: Any) -> tuple[int, np.ndarray]:
        """Most observations are the successor of the row some envs back. That lag, and for which rows it holds."""
        width, rows = self.context.obs_dim, batch.features.reshape(batch.raw.valid.size, -1)
        known = np.zeros(len(rows), bool)
        if len(rows) < _WORTH_COMPARING:
            return 0, known
        lag = batch.raw.valid.shape[1]
        if lag == 1:  # which may be a block of several envs, in one column
            lag += int(np.abs(rows[1:, :width] - rows[0, -1 - width : -1]).sum(1).argmin())
        known[lag:] = batch.raw.valid.ravel()[:-lag]
        space = self.context.observation_space
        for (_, before), (_, after) in zip(leaves(space, raw), leaves(space, next_raw), strict=True):
            known[lag:] &= (before[lag:] == after[:-lag]).all(tuple(range(1, before.ndim)))
        return lag, known

    def vectors(self, features: torch.Tensor) -> torch.Tensor:
        """The columns that stand for no image."""
        return features[:, self._vector_columns] if self.image_spaces else features

    def images(self, raw: Any) -> list[torch.Tensor]:
        parts = leaves(self.context.observation_space, raw)
        return [torch.from_numpy(array) for space, array in parts if is_image(space)]


def sides(batch: Batch) -> list[Observations]:
    """The observations, and their successors."""
    n, pairs = batch.raw.valid.size, ((batch.obs, batch.raw.obs), (batch.next_obs, batch.raw.next_obs))
    return [
        (features.flatten(0, 1), map_arrays(lambda array: array.reshape(n, *array.shape[2:]), raw))
        for features, raw in pairs
    ]
