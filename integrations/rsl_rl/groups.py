"""The observation groups that a bonus sees."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from explore_plugins.data.spaces import picked


class Groups:
    """One group is read as a tensor, and several as a dict."""

    def __init__(self, examples: Mapping[str, torch.Tensor], names: Sequence[str]) -> None:
        """``examples`` has every group of the env, with the leading axis (envs,)."""
        chosen: Any = picked(spaces.Dict({name: _space(group) for name, group in examples.items()}), names)
        self.names = list(chosen)
        self.space: gym.Space = chosen
        if len(self.names) == 1:
            self.space = chosen[self.names[0]]

    def read(self, obs: Mapping[str, torch.Tensor]) -> Any:
        if len(self.names) == 1:
            return obs[self.names[0]]
        return {name: obs[name] for name in self.names}

    def read_final(self, extras: Mapping[str, Any]) -> Any:
        """None unless the env shows all of them. It need only show those of the actor and the critic."""
        final_obs = extras.get("final_obs")
        if final_obs is None or not all(name in final_obs for name in self.names):
            return None
        return self.read(final_obs)


def _space(group: torch.Tensor) -> spaces.Box:
    shape = tuple(group.shape[1:])
    if group.dtype is torch.uint8:
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape)
