"""How much of the state space has been seen."""

import math

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from ..data.spaces import leaves
from ..nn.images import ImageNetwork, is_image
from ..storage.attributes import SavedAttributes
from ..trees import fetched, to_device

MAP_SIDE = 32  # cells
_LEVELS = 8  # of each feature, in the grid over all features
_SLOTS = 2**16  # of the table that the grid's cells are hashed into
_NO_BOUND = 1e6
_MOST_ROWS = 1_024  # of an update that are counted, evenly spaced


class Coverage(SavedAttributes):
    """Counts visits on a map of two features, and the distinct cells of a coarse grid over all of them.

    A bounded feature is cut evenly between its bounds. Any other is first squashed by the arctangent.
    """

    def __init__(self, space: gym.Space, map_features: tuple[int, int] | None) -> None:
        self.low, self.high = _bounds(space)
        count = len(self.low)
        if map_features and max(map_features) >= count:
            raise ValueError(f"map_features must be below {count}, the number of features, not {map_features}")
        self.axes = list(map_features or (0, min(1, count - 1)))
        self.visits = np.zeros((MAP_SIDE, MAP_SIDE), np.int64)
        self.seen = np.zeros(_SLOTS, bool)
        self.multipliers = np.random.default_rng(0).integers(1, _SLOTS, count).astype(np.float64)
        self.has_flags = map_features is None  # whether every feature has only been 0 or 1, and no map was asked for
        self.flags_seen = np.zeros(count, bool)

    @property
    def share(self) -> float:
        """Of the map's cells; or of the features that have been 1, where they are flags, two of which say nothing."""
        if self.has_flags:
            return float(self.flags_seen.mean())
        reachable = MAP_SIDE ** len(set(self.axes))  # one feature twice gives only the diagonal
        return np.count_nonzero(self.visits) / reachable

    @property
    def picture(self) -> np.ndarray:
        """The map as grey levels from 0 to 1, on a logarithmic scale, with the second feature rising upwards."""
        return np.log1p(self.visits.T[::-1]) / np.log1p(max(1, self.visits.max()))

    @property
    def cells(self) -> float:
        """By linear counting (Whang et al. 1990), which allows for cells that share a slot."""
        empty = max(1, _SLOTS - int(np.count_nonzero(self.seen)))
        return float(round(_SLOTS * math.log(_SLOTS / empty)))

    def update(self, features: torch.Tensor) -> None:
        """(n, features). Only each row's cells come to the host."""
        features = features[:: math.ceil(len(features) / _MOST_ROWS)]
        device = features.device
        is_bounded = self.high > self.low
        width = np.where(is_bounded, self.high - self.low, 1)
        places = (features - to_device(self.low, device)).div_(to_device(width, device))
        if not is_bounded.all():
            places = places.where(to_device(is_bounded, device), 0.5 + features.arctan() / math.pi)
        places.clamp_(0, 0.9999)
        on_map = places.index_select(1, to_device(np.array(self.axes), device)) * MAP_SIDE
        hashes = places.mul_(_LEVELS).int().mul_(to_device(self.multipliers.astype(np.int32), device)).sum(1)
        flags = None
        if self.has_flags:  # x(x − 1) is 0 only for a flag
            flags = torch.cat([(features - 1).mul_(features).abs_().amax()[None], features.amax(0)])
        on_map, hashes, flags = fetched(on_map.long(), hashes, flags)
        np.add.at(self.visits, tuple(on_map.T), 1)
        self.seen[hashes % _SLOTS] = True
        self.has_flags = self.has_flags and not flags[0]
        if self.has_flags:
            self.flags_seen |= flags[1:] > 0


def _bounds(space: gym.Space) -> np.ndarray:
    """The lows and the highs of the flat features, (2, features). Both are 0 for a feature without bounds."""
    parts = []
    for part, _ in leaves(space):
        if is_image(part):
            parts.append(np.zeros((2, ImageNetwork.dim)))
        elif isinstance(part, spaces.Box):
            bounds = np.array([part.low, part.high], np.float64).reshape(2, -1)
            parts.append(np.where((np.abs(bounds) < _NO_BOUND).all(0), bounds, 0))
        else:
            parts.append(np.repeat([[0], [1]], spaces.flatdim(part), 1))
    return np.concatenate(parts, 1).astype(np.float32)
