"""From ``Transitions`` to a checked ``Batch``, so that no plugin handles spaces itself."""

import math
from dataclasses import replace
from operator import attrgetter
from typing import Any

import gymnasium as gym
import numpy as np
import torch

from ..plugins.context import Context
from ..transitions import Transitions
from ..trees import Array, all_finite, fetched, map_arrays, where
from .batch import Batch
from .codecs import Flat, Shape, codec_for

_HOST_FIELDS = "reward", "terminated", "truncated", "valid", "episode_start", "lacks_next_obs"
_HOST_TYPES = frozenset({np.ndarray, type(None)})
_on_host = attrgetter(*_HOST_FIELDS)


class Featurizer:
    """A batch shares only its images with the caller's transitions, until ``owned`` copies those too."""

    lets_nan_pass = False  # in observations, on their way to a user's module that may drop them

    def __init__(
        self,
        observation_space: gym.Space,
        action_space: gym.Space,
        device: torch.device,
        generator: torch.Generator,
    ) -> None:
        self.networks = torch.nn.ModuleList()
        self.obs = codec_for(observation_space, self.networks)
        self.action = codec_for(action_space, self.networks)
        self.networks.to(device)
        self.context = Context(observation_space, action_space, self.obs.dim, self.action.dim, device, generator)
        self._has_images = len(self.networks) > 0
        self._on_cpu = device.type == "cpu"

    def __call__(self, transitions: Transitions, first_step: int = 0) -> Batch:
        """``first_step`` is the number that an error gives to the batch's first step."""
        transitions, _ = with_flags_on_host(transitions)
        reward = np.array(transitions.reward)
        lead = reward.shape
        if len(lead) != 2:
            raise ValueError(
                f"reward has shape {lead}, but Transitions have leading axes (steps, envs): "
                "for one env, index each array with [:, None]"
            )
        raw_obs, obs = self.obs.encode("obs", transitions.obs, lead)
        raw_action, action = self.action.encode("action", transitions.action, lead)
        raw_next_obs, next_obs = self.obs.encode("next_obs", transitions.next_obs, lead)
        lacking = _flags("lacks_next_obs", transitions.lacks_next_obs, lead)
        if np.count_nonzero(lacking):  # such a step stays where it began
            raw_next_obs, next_obs = where(lacking, (raw_obs, obs), (raw_next_obs, next_obs))
        given = Transitions(
            obs=raw_obs,
            action=raw_action,
            reward=reward,
            next_obs=raw_next_obs,
            terminated=_flags("terminated", transitions.terminated, lead),
            truncated=_flags("truncated", transitions.truncated, lead),
            valid=_flags("valid", transitions.valid, lead, default=True),
            episode_start=_flags("episode_start", transitions.episode_start, lead),
            lacks_next_obs=lacking,
        )
        batch = Batch(self.context, self._tensor(obs), self._tensor(action), self._tensor(next_obs), given)
        all_valid = transitions.valid is None or np.count_nonzero(given.valid) == reward.size
        if all_valid and all_finite(obs, action, next_obs, np.asarray(reward, np.float32)):
            return batch
        return self._cleaned(batch, first_step)

    def owned(self, batch: Batch) -> Batch:
        if not self._has_images:
            return batch
        given = replace(
            batch.given,
            obs=self.obs.owned(batch.given.obs),
            action=self.action.owned(batch.given.action),
            next_obs=self.obs.owned(batch.given.next_obs),
        )
        return replace(batch, given=given)

    def actions(self, action: Any, lead: Shape) -> torch.Tensor:
        """The features (n, action_dim) of actions with any leading axes. A Box's tensor keeps its gradient."""
        n = math.prod(lead)
        if type(self.action) is Flat:
            action = torch.as_tensor(action, dtype=torch.float32, device=self.context.device)
            if action.shape[: len(lead)] != lead or action.numel() != n * self.action.dim:
                raise ValueError(
                    f"action has shape {tuple(action.shape)}, but obs and its space give {lead + self.action.shape}"
                )
            return action.reshape(n, self.action.dim)

        def as_one_step(value: Any) -> torch.Tensor:
            tensor = torch.as_tensor(value)
            if tensor.shape[: len(lead)] != lead:
                raise ValueError(f"action has shape {tuple(tensor.shape)}, but obs has the leading axes {lead}")
            return tensor.reshape(1, n, *tensor.shape[len(lead) :])

        _, features = self.action.encode("action", map_arrays(as_one_step, action), (1, n))
        if not all_finite(features):
            raise ValueError(f"an action lies outside {self.context.action_space}")
        return self._tensor(features)[0]

    def _tensor(self, features: Array) -> torch.Tensor:
        if self._on_cpu and type(features) is np.ndarray:
            return torch.from_numpy(features)
        return torch.as_tensor(features, device=self.context.device)

    def _cleaned(self, batch: Batch, first_step: int) -> Batch:
        """With zeros in the entries that are not valid. Any other that is not finite is refused."""
        valid = batch.valid[..., None]
        fields = {name: getattr(batch, name).where(valid, 0) for name in ("obs", "action", "next_obs")}
        if self.lets_nan_pass:
            for name in ("obs", "next_obs"):
                fields[name].nan_to_num_(posinf=0, neginf=0)
        checked = {**fields, "reward": batch.reward[..., None]}
        if not all_finite(*checked.values()):
            faults = torch.stack([~values.isfinite().all(-1) for values in checked.values()], -1)
            step, env, field = faults.nonzero()[0].tolist()
            name = list(checked)[field]
            message = f"{name} of env {env} at step {first_step + step} is NaN, infinite or outside its discrete space"
            if name in ("obs", "next_obs"):
                message += " (with state=, that is the state and state_space)"
            raise ValueError(message)
        return replace(batch, **fields)


def with_flags_on_host(transitions: Transitions, beside: Any = None) -> tuple[Transitions, Any]:
    """With the rewards and flags in NumPy, and another array too, for one wait."""
    if not isinstance(transitions, Transitions):
        raise TypeError(f"expected explore_plugins.Transitions, not {type(transitions).__name__}")
    arrays = beside, *_on_host(transitions)
    if _HOST_TYPES.issuperset(map(type, arrays)):
        return transitions, beside
    beside, *fields = fetched(*arrays)
    return replace(transitions, **dict(zip(_HOST_FIELDS, fields, strict=True))), beside


def _flags(name: str, value: Any, lead: Shape, default: bool = False) -> np.ndarray:
    if value is None:
        flags = np.empty(lead, bool)
        flags.fill(default)  # several times quicker than np.full
        return flags
    flags = np.array(value, bool)
    if flags.shape != lead:
        raise ValueError(f"{name} has shape {flags.shape}, but reward has (steps, envs) = {lead}")
    return flags
