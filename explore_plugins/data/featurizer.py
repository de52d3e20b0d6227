"""From the values of a space to flat features, so that no plugin handles spaces itself."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from ..nn.images import ImageNetwork, is_image
from ..plugins.context import Context
from ..transitions import Transitions
from .batch import Batch
from .spaces import unsupported
from .trees import map_arrays

MAX_FEATURES = 100_000


class Encoder:
    """Turns ``Transitions`` into a checked ``Batch`` that shares no memory with them."""

    lets_nan_pass = False  # in observations, on their way to a user's module that may drop them

    def __init__(
        self,
        observation_space: gym.Space,
        action_space: gym.Space,
        device: torch.device,
        generator: torch.Generator,
    ) -> None:
        self.networks = torch.nn.ModuleList()
        self.obs = _part(observation_space, self.networks)
        self.action = _part(action_space, self.networks)
        self.networks.to(device)
        self.context = Context(observation_space, action_space, self.obs.dim, self.action.dim, device, generator)

    def __call__(self, transitions: Transitions, first_step: int = 0) -> Batch:
        """``first_step`` is the number that an error gives to the batch's first step."""
        if not isinstance(transitions, Transitions):
            raise TypeError(f"expected explore_plugins.Transitions, not {type(transitions).__name__}")
        reward = np.array(transitions.reward)
        lead = reward.shape
        if len(lead) != 2:
            raise ValueError(f"reward has shape {lead}, but Transitions have leading axes (steps, envs)")
        a, b = self.obs.dim, self.obs.dim + self.action.dim
        features = np.empty((*lead, a + b + 1), np.float32)
        features[..., -1] = reward
        raw = Transitions(
            self.obs.encode("obs", transitions.obs, features[..., :a]),
            self.action.encode("action", transitions.action, features[..., a:b]),
            reward,
            self.obs.encode("next_obs", transitions.next_obs, features[..., b:-1]),
            _flags("terminated", transitions.terminated, lead),
            _flags("truncated", transitions.truncated, lead),
            _flags("valid", transitions.valid, lead, default=True),
            _flags("episode_start", transitions.episode_start, lead),
        )
        if transitions.valid is not None:
            features[~raw.valid] = 0
        if self.lets_nan_pass:
            for observations in (features[..., :a], features[..., b:-1]):
                np.nan_to_num(observations, copy=False, posinf=0, neginf=0)
        if not all_finite(features):
            step, env, column = np.argwhere(~np.isfinite(features))[0]
            field = ("obs", "action", "next_obs", "reward")[np.searchsorted([a, b, a + b], column, "right")]
            raise ValueError(
                f"{field} of env {env} at step {first_step + step} is NaN, infinite or outside its discrete space"
            )
        return Batch(self.context, features, raw)

    def actions(self, action: Any, lead: tuple[int, ...]) -> torch.Tensor:
        """The features (n, action_dim) of actions with any leading axes. A Box's tensor keeps its gradient."""
        n, device = math.prod(lead), self.context.device
        if type(self.action) is _Leaf:
            action = torch.as_tensor(action, dtype=torch.float32, device=device)
            if action.shape[: len(lead)] != lead or action.numel() != n * self.action.dim:
                raise ValueError(
                    f"action has shape {tuple(action.shape)}, but obs and its space give {lead + self.action.shape}"
                )
            return action.reshape(n, self.action.dim)

        def as_one_step(value: Any) -> np.ndarray:
            array = torch.as_tensor(value).numpy(force=True)
            if array.shape[: len(lead)] != lead:
                raise ValueError(f"action has shape {array.shape}, but obs has the leading axes {lead}")
            return array.reshape(1, n, *array.shape[len(lead) :])

        features = np.empty((1, n, self.action.dim), np.float32)
        self.action.encode("action", map_arrays(as_one_step, action), features)
        if not all_finite(features):
            raise ValueError(f"an action lies outside {self.context.action_space}")
        return torch.from_numpy(features[0]).to(device)


def all_finite(array: np.ndarray) -> bool:
    """``np.isfinite(array).all()``, at a third of its cost on a single step."""
    return np.count_nonzero(np.isfinite(array)) == array.size


def _flags(name: str, value: Any, lead: tuple[int, ...], default: bool = False) -> np.ndarray:
    if value is None:
        return ~np.zeros(lead, bool) if default else np.zeros(lead, bool)
    flags = np.array(value, bool)
    if flags.shape != lead:
        raise ValueError(f"{name} has shape {flags.shape}, but reward has (steps, envs) = {lead}")
    return flags


class _Leaf:
    """A Box or MultiBinary, flattened."""

    def __init__(self, space: gym.Space) -> None:
        self.shape = tuple(space.shape or ())
        self.dim = self.size = math.prod(self.shape)

    def encode(self, name: str, value: Any, out: np.ndarray) -> Any:
        """Write the features into ``out`` and return a copy of the value."""
        array = np.array(value)
        lead = out.shape[:2]
        if array.shape != lead + self.shape:
            if self.size != 1 or array.shape not in (lead, (*lead, 1)):
                raise ValueError(
                    f"{name} has shape {array.shape}, but (steps, envs) and its space give {lead + self.shape}"
                )
            array = array.reshape(lead + self.shape)
        self.write(array if array.ndim == 3 else array.reshape(*lead, self.size), out)
        return array

    def write(self, flat: np.ndarray, out: np.ndarray) -> None:
        out[...] = flat


class _OneHot(_Leaf):
    """A Discrete or MultiDiscrete. A value outside the space becomes NaN, for the encoder to report."""

    def __init__(self, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
        super().__init__(space)
        counts = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        self.dim = _bounded(space, sum(counts))
        self.owner = np.repeat(np.arange(self.size), counts)
        starts = np.ravel(space.start).tolist()
        self.values = np.concatenate([start + np.arange(n) for start, n in zip(starts, counts, strict=True)])

    def write(self, flat: np.ndarray, out: np.ndarray) -> None:
        hits = (flat if self.size == 1 else flat[..., self.owner]) == self.values
        out[...] = hits
        if np.count_nonzero(hits) != flat.size:
            out[hits.sum(-1) != self.size] = np.nan


class _Image(_Leaf):
    def __init__(self, space: spaces.Box, networks: torch.nn.ModuleList) -> None:
        super().__init__(space)
        self.network = ImageNetwork(space).requires_grad_(False)
        self.dim = self.network.dim
        networks.append(self.network)

    def write(self, flat: np.ndarray, out: np.ndarray) -> None:
        features = self.network(torch.from_numpy(flat.reshape(-1, *self.shape)))
        out[...] = features.numpy(force=True).reshape(out.shape)


class _Group:
    """A Dict or Tuple: its parts' features, side by side."""

    def __init__(self, space: spaces.Dict | spaces.Tuple, networks: torch.nn.ModuleList) -> None:
        self.is_dict = isinstance(space, spaces.Dict)
        items = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        self.parts: dict[Any, _Leaf | _Group] = {key: _part(part, networks) for key, part in items}
        self.dim: int = sum(part.dim for part in self.parts.values())

    def encode(self, name: str, value: Any, out: np.ndarray) -> Any:
        keys = value.keys() if isinstance(value, dict) else range(len(value)) if isinstance(value, tuple) else ()
        if not self.parts.keys() <= set(keys):
            kind = "dict" if self.is_dict else "tuple"
            raise ValueError(f"{name} must be a {kind} with an array for each of {list(self.parts)}")
        copies, start = {}, 0
        for key, part in self.parts.items():
            copies[key] = part.encode(f"{name}[{key!r}]", value[key], out[..., start : start + part.dim])
            start += part.dim
        return copies if self.is_dict else tuple(copies.values())


def _part(space: gym.Space, networks: torch.nn.ModuleList) -> _Leaf | _Group:
    match space:
        case spaces.Box() if is_image(space):
            return _Image(space, networks)
        case spaces.Box() | spaces.MultiBinary():
            _bounded(space, math.prod(space.shape))
            return _Leaf(space)
        case spaces.Discrete() | spaces.MultiDiscrete():
            return _OneHot(space)
        case spaces.Dict() | spaces.Tuple():
            return _Group(space, networks)
    raise unsupported(space)


def _bounded(space: gym.Space, features: int) -> int:
    if features > MAX_FEATURES:
        raise ValueError(
            f"this {type(space).__name__} space has {features:,} features, and the limit is {MAX_FEATURES:,}: "
            "shrink it with an observation wrapper"
        )
    return features
