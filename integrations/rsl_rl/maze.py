"""A sparse task to try rsl_rl on."""

from typing import Any

import torch
from rsl_rl.env import VecEnv
from tensordict import TensorDict

from explore_plugins.envs.torch_maze import TorchMaze


class MazeVecEnv(VecEnv):
    """``TorchMaze`` as an rsl_rl ``VecEnv``.

    :param num_envs: the number of copies
    :param keywords: passed to ``TorchMaze``. rsl_rl's SAC needs ``show_final_obs=True``
    """

    num_actions = 2

    def __init__(self, num_envs: int = 1_024, **keywords: Any) -> None:
        self.unwrapped = TorchMaze(num_envs, **keywords)
        self.num_envs = self.unwrapped.num_envs
        self.max_episode_length = self.unwrapped.max_episode_length
        self.device = self.unwrapped.device
        self.cfg = keywords

    @property
    def episode_length_buf(self) -> torch.Tensor:
        return self.unwrapped.episode_length_buf

    @episode_length_buf.setter
    def episode_length_buf(self, lengths: torch.Tensor) -> None:
        self.unwrapped.episode_length_buf = lengths

    def get_observations(self) -> TensorDict:
        return TensorDict(self.unwrapped.observations(), [self.num_envs])

    def step(self, actions: torch.Tensor) -> tuple[TensorDict, torch.Tensor, torch.Tensor, dict[str, Any]]:
        obs, rewards, terminated, truncated, extras = self.unwrapped.step(actions)
        extras["time_outs"] = truncated
        if "final_obs" in extras:
            extras["final_obs"] = TensorDict(extras["final_obs"], [self.num_envs])
        return TensorDict(obs, [self.num_envs]), rewards, terminated | truncated, extras
