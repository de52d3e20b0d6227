"""Where an env's tensordicts hold a transition, and in which spaces."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from tensordict import TensorDictBase
from torchrl.data import Binary, Bounded, Categorical, MultiCategorical, MultiOneHot, OneHot, TensorSpec, Unbounded
from torchrl.envs import AutoResetEnv, EnvBase

from explore_plugins.transitions import Transitions

from .agents import PRESENT, Agents


class Layout:
    """Reads the agents' view of tensordicts with any batch size. One-hot values are read as their indices."""

    def __init__(self, env: EnvBase, agents: Agents, in_keys: Sequence[Any]) -> None:
        observations = agents.part(env.full_observation_spec_unbatched)
        actions = agents.part(env.full_action_spec_unbatched)
        self.obs_keys = list(dict.fromkeys(map(agents.own_key, in_keys)))
        for key in self.obs_keys:
            if key not in observations.keys(include_nested=True, leaves_only=True):
                known = list(observations.keys(include_nested=True, leaves_only=True))
                raise ValueError(f"the env's observations have no key {key!r}; in_keys can name {known}")
        action_keys = list(actions.keys(include_nested=True, leaves_only=True))
        if len(action_keys) != 1:
            raise ValueError(f"BonusTransform needs one action for an agent, and there are {action_keys}")
        self.reward_dtype = env.full_reward_spec[agents.key("reward")].dtype
        if not self.reward_dtype.is_floating_point:
            raise TypeError(f"a bonus cannot be added to rewards of {self.reward_dtype}: cast them to floats first")
        # Such an env resets within the step, and TorchRL then blanks what stands in the final observation's place.
        self.loses_finals = isinstance(env, AutoResetEnv) or vars(env).get("_torchrl_native_autoreset", False)
        self.n_envs = env.batch_size.numel()
        (self.action_key,) = action_keys
        self._specs = {key: observations[key] for key in self.obs_keys}
        self._specs[self.action_key] = actions[self.action_key]
        if agents.group:
            self._specs = {key: _of_one_agent(key, spec) for key, spec in self._specs.items()}
        self.action_space = _space(self._specs[self.action_key])
        if len(self.obs_keys) == 1:
            self.observation_space = _space(self._specs[self.obs_keys[0]])
        else:
            self.observation_space = spaces.Dict({_name(key): _space(self._specs[key]) for key in self.obs_keys})

    def observations(self, data: TensorDictBase) -> Any:
        if len(self.obs_keys) == 1:
            return self._read(data, self.obs_keys[0])
        return {_name(key): self._read(data, key) for key in self.obs_keys}

    def transitions(self, data: TensorDictBase, reward: torch.Tensor) -> Transitions:
        """``reward`` is shaped as the data's own."""
        after = data["next"]
        lacking = self.lacks_final(after)
        terminated = after["terminated"].reshape(data.shape)
        return Transitions(
            obs=self.observations(data),
            action=self._read(data, self.action_key),
            reward=reward.reshape(data.shape),
            next_obs=self.observations(after),
            terminated=terminated,
            truncated=after["done"].reshape(data.shape) & ~terminated,
            valid=data.get(PRESENT, None),
            lacks_next_obs=lacking,
        )

    def lacks_final(self, after: TensorDictBase) -> torch.Tensor:
        """Where an episode ended, and the env did not show its final observation."""
        if any(after.get(key, None) is None for key in self.obs_keys):
            raise ValueError(
                "these steps have no next observations, which a bonus needs: drop the collector's compact_obs=True, "
                "or put BonusTransform in the env alone"
            )
        done = after["done"].reshape(after.shape)
        if self.loses_finals:
            return done
        blanks = [_is_blank(after[key]).reshape(*after.shape, -1).all(-1) for key in self.obs_keys]
        return done & torch.stack(blanks).any(0)

    def changed(self, before: TensorDictBase, after: TensorDictBase) -> torch.Tensor:
        """Where two tensordicts of one batch size hold different observations."""
        differences = [(before[key] != after[key]).reshape(*before.shape, -1) for key in self.obs_keys]
        return torch.cat(differences, -1).any(-1)

    def checksums(self, data: TensorDictBase) -> torch.Tensor:
        """One number for each entry's observations, which any change of their scaling moves."""
        parts = [data[key].reshape(*data.shape, -1) for key in self.obs_keys]
        return torch.stack([(part.abs() if part.is_signed() else part).sum(-1).float() for part in parts]).sum(0)

    def _read(self, data: TensorDictBase, key: Any) -> torch.Tensor:
        spec = self._specs[key]
        if isinstance(spec, OneHot):
            return spec.to_categorical(data[key], safe=False)
        return data[key]


def _is_blank(values: torch.Tensor) -> torch.Tensor:
    """TorchRL's mark for a missing value. Pixels cannot be NaN, and are set to 0."""
    return values == 0 if values.dtype is torch.uint8 else values.isnan()


def _of_one_agent(key: Any, spec: TensorSpec) -> TensorSpec:
    if -1 in spec.shape:
        raise ValueError(f"the agents of this group differ in the shape of {key!r}: put each kind in its own group")
    return spec[0]


def _name(key: Any) -> str:
    return key if isinstance(key, str) else ".".join(key)


def _space(spec: TensorSpec) -> gym.Space:
    shape = tuple(spec.shape)
    match spec:
        case Binary():
            return spaces.MultiBinary(shape)
        case MultiOneHot() | MultiCategorical():
            return spaces.MultiDiscrete(torch.as_tensor(spec.nvec).numpy(force=True))
        case OneHot() | Categorical():
            if isinstance(spec, OneHot):
                shape = shape[:-1]
            if not shape:
                return spaces.Discrete(spec.n)
            return spaces.MultiDiscrete(np.full(shape, spec.n))
        case Bounded() | Unbounded() if spec.dtype is torch.uint8:
            return spaces.Box(0, 255, shape, np.uint8)
        case Bounded():
            return spaces.Box(
                spec.space.low.float().numpy(force=True), spec.space.high.float().numpy(force=True), shape
            )
        case Unbounded():
            return spaces.Box(-np.inf, np.inf, shape)
    raise TypeError(f"{type(spec).__name__} specs are not supported: name other in_keys")
