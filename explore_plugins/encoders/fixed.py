"""Encoders that do not learn."""

import copy
import math
from typing import Any

import numpy as np
import torch
from gymnasium.vector.utils import create_empty_array
from torch import nn

from ..data.batch import Batch
from ..data.featurizer import MAX_FEATURES
from ..data.trees import map_arrays
from ..nn.images import pixel_scale
from ..nn.layers import random_mlp
from ..nn.stats import SteadyUnits
from ..options import Dim, Widths
from ..plugins.context import Context
from .base import ObservationEncoder


class Identity(ObservationEncoder):
    """Every number as it is, but for bytes of pixels, which are scaled to [0, 1]."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.dim = self.vector_dim + sum(math.prod(space.shape) for space in self.image_spaces)
        if self.dim > MAX_FEATURES:
            raise ValueError(
                f"encoder 'identity' would give {self.dim:,} features, over {MAX_FEATURES:,}: use 'random'"
            )

    def embed(self, features: torch.Tensor, raw: Any) -> torch.Tensor:
        pictures = zip(self.images(raw), self.image_spaces, strict=True)
        pixels = [image.flatten(1).to(features) * pixel_scale(space) for image, space in pictures]
        return torch.cat([self.vectors(features), *pixels], 1)


class Random(ObservationEncoder):
    """An untrained network. A feature keeps its meaning until the observations outgrow its inputs' units."""

    def __init__(self, context: Context, *, dim: Dim = 64, hidden: Widths = (128,)) -> None:
        super().__init__(context)
        self.dim, self.units = dim, SteadyUnits(context.obs_dim)
        self.network = random_mlp([context.obs_dim, *hidden, dim]).requires_grad_(False)

    @property
    def ready(self) -> bool:
        return bool(self.units.count)

    def embed(self, features: torch.Tensor, raw: Any) -> torch.Tensor:
        return self.network(self.units(features))

    def update(self, batch: Batch) -> dict[str, float]:
        self.rescaled = self.units.follow(batch.next_obs[:, 0])
        return {}


class UsersModule(ObservationEncoder):
    """A frozen copy of a module from n observations, as float32 tensors in the env's own shape, to (n, features)."""

    def __init__(self, context: Context, module: nn.Module) -> None:
        super().__init__(context)
        self.module = copy.deepcopy(module).to(context.device).requires_grad_(False).eval()
        try:
            output = self._run(create_empty_array(context.observation_space, 2))
        except Exception as error:
            raise ValueError(f"the encoder fails on a batch from {context.observation_space}: {error}") from error
        if not torch.is_tensor(output) or output.ndim != 2 or len(output) != 2:
            got = tuple(output.shape) if torch.is_tensor(output) else type(output).__name__
            raise ValueError(f"the encoder must map n observations to a tensor (n, features); for n = 2 it gave {got}")
        self.dim = output.shape[1]

    def embed(self, features: torch.Tensor, raw: Any) -> torch.Tensor:
        chunks = (map_arrays(lambda array, i=i: array[i : i + 256], raw) for i in range(0, len(features), 256))  # type: ignore[misc]
        return torch.cat([self._run(chunk) for chunk in chunks]).float()

    def train(self, mode: bool = True) -> "UsersModule":
        return self

    def _run(self, raw: Any) -> Any:
        return self.module(
            map_arrays(lambda array: torch.from_numpy(np.array(array, np.float32)).to(self.context.device), raw)
        )
