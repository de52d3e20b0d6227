"""How an skrl env lays out its steps: in flat tensors, and with one of Gymnasium's ways to reset."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from skrl.envs.wrappers.torch import Wrapper
from skrl.envs.wrappers.torch.gymnasium_envs import GymnasiumWrapper
from skrl.utils.spaces.torch import flatten_tensorized_space, tensorize_space, unflatten_tensorized_space

from explore_plugins.adapter.final_obs import autoreset_mode_of


class Layout:
    """Reads the agent's observations, or else the privileged states of its critic."""

    def __init__(self, env: Wrapper, use_states: bool) -> None:
        self.use_states = use_states
        self.action_space = env.action_space
        self.observation_space = env.state_space if use_states else env.observation_space
        if self.observation_space is None:
            raise ValueError("this env has no state_space, so there are no states to see: drop use_states")
        self._is_gymnasium = isinstance(env, GymnasiumWrapper)
        if not self._is_gymnasium:  # but a simulator's
            self.autoreset_mode = AutoresetMode.SAME_STEP
        elif isinstance(env.unwrapped, VectorEnv):
            self.autoreset_mode = autoreset_mode_of(env)
        else:
            self.autoreset_mode = AutoresetMode.DISABLED

    def observations(self, observations: torch.Tensor, states: torch.Tensor | None) -> Any:
        if not self.use_states:
            return _unflattened(self.observation_space, observations)
        if states is None:
            raise ValueError("this env's state() gives no states to see: drop use_states")
        return _unflattened(self.observation_space, states)

    def actions(self, actions: torch.Tensor) -> Any:
        return _unflattened(self.action_space, actions)

    def final_observations(self, infos: Any, next_observations: torch.Tensor) -> Any:
        """None unless the env shows them."""
        final_obs = infos.get("final_obs") if isinstance(infos, Mapping) else None
        if self._is_gymnasium and self.use_states:  # of which Gymnasium keeps no final ones
            return None
        if isinstance(final_obs, Mapping) and not self._is_gymnasium:  # Isaac Lab's groups
            final_obs = final_obs.get("critic" if self.use_states else "policy")
        if final_obs is None:
            return None
        device = next_observations.device
        if isinstance(final_obs, np.ndarray) and final_obs.dtype == object:  # Gymnasium keeps each env's apart
            flat = next_observations.clone()
            for env in np.flatnonzero(infos["_final_obs"]).tolist():
                flat[env] = self._flattened(final_obs[env], device)[0]
        else:
            flat = self._flattened(final_obs, device)
        return _unflattened(self.observation_space, flat)

    def _flattened(self, obs: Any, device: torch.device) -> torch.Tensor:
        return flatten_tensorized_space(tensorize_space(self.observation_space, obs, device=device))


def _unflattened(space: gym.Space, flat: torch.Tensor) -> Any:
    return _with_tuples(unflatten_tensorized_space(space, flat))


def _with_tuples(value: Any) -> Any:
    """skrl gives a Tuple's parts in a list."""
    if isinstance(value, list):
        return tuple(map(_with_tuples, value))
    if isinstance(value, dict):
        return {key: _with_tuples(part) for key, part in value.items()}
    return value
