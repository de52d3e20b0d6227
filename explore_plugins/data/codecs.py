"""How the values of each kind of space become flat features.

NumPy arrays are worked on with NumPy, which is several times quicker for the one step of a wrapper, and tensors
with torch, where they lie.
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from ..nn.images import ImageNetwork, is_image
from ..trees import Array, as_tensor, concatenate, copied_array, keys_of, to_device
from .spaces import unsupported

MAX_FEATURES = 100_000
Shape = tuple[int, ...]


class Flat:
    """A Box or MultiBinary, flattened."""

    def __init__(self, space: gym.Space) -> None:
        self.shape = tuple(space.shape or ())
        self.size = math.prod(self.shape)
        self.dim = self.size

    def encode(self, name: str, value: Any, lead: Shape) -> tuple[Any, Array]:
        """The value in its space's shape, and its float32 features, (*lead, dim)."""
        array = self.take(value)
        if array.shape != lead + self.shape:
            if self.size != 1 or array.shape not in (lead, (*lead, 1)):
                raise ValueError(
                    f"{name} has shape {tuple(array.shape)}, but (steps, envs) and its space give {lead + self.shape}"
                )
            array = array.reshape(lead + self.shape)
        return array, self.features(array.reshape(*lead, self.size))

    def take(self, value: Any) -> Array:
        """A copy, since the caller may use its array again."""
        return copied_array(value)

    def features(self, flat: Array) -> Array:
        return _float32(flat)

    def owned(self, value: Any) -> Any:
        """A value from ``encode``, with nothing left in it that the caller can change."""
        return value


class OneHot(Flat):
    """A Discrete or MultiDiscrete. A value outside the space becomes NaN, for the featurizer to report."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
        super().__init__(space)
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        starts = np.ravel(space.start).tolist()
        self.dim = _bounded(space, sum(counts))
        self.parts = np.repeat(np.arange(self.size), counts)  # of the value, for each feature
        self.values = np.concatenate([start + np.arange(n) for start, n in zip(starts, counts, strict=True)])

    def features(self, flat: Array) -> Array:
        parts = flat if self.size == 1 else flat[..., self.parts]
        if not isinstance(flat, np.ndarray):  # of which no question is asked, since that would wait for a GPU
            hits = parts == to_device(self.values, flat.device)
            return hits.float().where(hits.sum(-1, keepdim=True) == self.size, math.nan)
        hits = parts == self.values
        features = hits.astype(np.float32)
        if np.count_nonzero(hits) != flat.size:
            features[hits.sum(-1) != self.size] = math.nan
        return features


class Image(Flat):
    """Through fixed random convolutions. Images are large, so one is copied only once it has to be kept."""

    def __init__(self, space: spaces.Box, networks: torch.nn.ModuleList) -> None:
        super().__init__(space)
        self.network = ImageNetwork(space).requires_grad_(False)
        self.dim = self.network.dim
        networks.append(self.network)

    def take(self, value: Any) -> Array:
        if isinstance(value, torch.Tensor):
            return value.detach()
        return np.require(value, requirements=("C", "W"))

    def features(self, flat: Array) -> Array:
        images = as_tensor(flat).reshape(-1, *self.shape)
        return self.network(images).view(*flat.shape[:2], self.dim)

    def owned(self, value: Any) -> Any:
        return copied_array(value)


class Group:
    """A Dict or Tuple: its parts' features, side by side."""

    def __init__(self, space: spaces.Dict | spaces.Tuple, networks: torch.nn.ModuleList) -> None:
        self.is_dict = isinstance(space, spaces.Dict)
        self.parts: dict[Any, Flat | Group] = {key: codec_for(space[key], networks) for key in keys_of(space)}
        self.dim: int = sum(part.dim for part in self.parts.values())

    def encode(self, name: str, value: Any, lead: Shape) -> tuple[Any, Array]:
        if not self.parts.keys() <= set(keys_of(value)):
            kind = "dict" if self.is_dict else "tuple"
            raise ValueError(f"{name} must be a {kind} with an array for each of {list(self.parts)}")
        encoded = [part.encode(f"{name}[{key!r}]", value[key], lead) for key, part in self.parts.items()]
        values = [taken for taken, _ in encoded]
        return self._nested(values), concatenate([features for _, features in encoded], axis=-1)

    def owned(self, value: Any) -> Any:
        return self._nested([part.owned(value[key]) for key, part in self.parts.items()])

    def _nested(self, values: list[Any]) -> Any:
        if self.is_dict:
            return dict(zip(self.parts, values, strict=True))
        return tuple(values)


def codec_for(space: gym.Space, networks: torch.nn.ModuleList) -> Flat | Group:
    """An image's network is added to ``networks``."""
    match space:
        case spaces.Box() if is_image(space):
            return Image(space, networks)
        case spaces.Box() | spaces.MultiBinary():
            _bounded(space, math.prod(space.shape))
            return Flat(space)
        case spaces.Discrete() | spaces.MultiDiscrete():
            return OneHot(space)
        case spaces.Dict() | spaces.Tuple():
            return Group(space, networks)
    raise unsupported(space)


def _float32(array: Array) -> Array:
    if isinstance(array, np.ndarray):
        return np.asarray(array, np.float32)
    return array.float()


def _bounded(space: gym.Space, features: int) -> int:
    if features > MAX_FEATURES:
        raise ValueError(
            f"this {type(space).__name__} space has {features:,} features, and the limit is {MAX_FEATURES:,}: "
            "shrink it with an observation wrapper"
        )
    return features
