"""Can thousands of envs find the far end of a maze sooner with a bonus? It is written in batched torch."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch

from ..options import Count, Seed, checked
from .maze import DRAG, SIDE, START, Maze

__all__ = ["TorchMaze"]

Groups = dict[str, torch.Tensor]


class TorchMaze:
    """Many copies of ``Explore/Maze-v0`` with ``dynamics="force"``, behind the interface of an Isaac Lab env.

    The group ``"policy"`` holds a point's position and velocity. Reaching the goal rewards 1 and ends the episode.
    A copy is reset inside the ``step`` that ends its episode, and no step waits for the host.

    >>> maze = TorchMaze(8)
    >>> obs, reward, terminated, truncated, extras = maze.step(torch.zeros(8, 2))
    >>> obs["policy"].shape
    torch.Size([8, 4])

    :param num_envs: the number of copies
    :param layout: the seed of the corridors and the goal
    :param distance: the blocks between the start and the goal
    :param max_episode_length: the time limit, in steps
    :param show_final_obs: whether ``extras["final_obs"]`` has the observations from before the resets
    :param seed: of the starting positions
    :param device: where its tensors lie
    """

    step_dt = 1.0  # by which rsl_rl multiplies the weight of its own RND

    def __init__(
        self,
        num_envs: int = 1_024,
        *,
        layout: int = 0,
        distance: int = 12,
        max_episode_length: int = 200,
        show_final_obs: bool = False,
        seed: int = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        self.num_envs = checked("num_envs", Count, num_envs)
        self.max_episode_length = checked("max_episode_length", Count, max_episode_length)
        self.show_final_obs = checked("show_final_obs", bool, show_final_obs)
        self.device = torch.device(device)
        maze = Maze(layout, distance, dynamics="force")
        self.single_observation_space = gym.spaces.Dict(policy=maze.observation_space)
        self.single_action_space = maze.action_space
        self.stride = maze.stride
        is_open = np.zeros((SIDE, SIDE), bool)
        is_open[tuple(np.transpose(list(maze.distances)))] = True
        self.is_open = torch.as_tensor(is_open, device=self.device)
        self.start = torch.tensor(START, device=self.device)
        self.goal = torch.tensor(maze.goal, device=self.device)
        self.generator = torch.Generator(self.device)
        self.reset(seed=seed)

    @property
    def unwrapped(self) -> "TorchMaze":
        return self

    def reset(self, *, seed: int | None = None) -> tuple[Groups, dict[str, Any]]:
        """Start a new episode in every copy.

        :param seed: of the starting positions from here on
        """
        if seed is not None:
            self.generator.manual_seed(checked("seed", Seed, seed))
        self.position = self._starts()
        self.velocity = torch.zeros_like(self.position)
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.int64, device=self.device)
        return self.observations(), {}

    def step(self, actions: torch.Tensor) -> tuple[Groups, torch.Tensor, torch.Tensor, torch.Tensor, dict[str, Any]]:
        """The observations, the rewards, ``terminated``, ``truncated`` and the extras.

        :param actions: the forces, (num_envs, 2). They are clipped to ±1
        """
        if actions.shape != self.position.shape:
            raise ValueError(f"actions have shape {tuple(actions.shape)}, and the maze needs ({self.num_envs}, 2)")
        self._move(actions.clamp(-1, 1))
        self.episode_length_buf = self.episode_length_buf + 1
        terminated = (self.position.long() == self.goal).all(1)
        truncated = (self.episode_length_buf >= self.max_episode_length) & ~terminated
        extras = {}
        if self.show_final_obs:
            extras["final_obs"] = self.observations()

        done = terminated | truncated
        self.position = torch.where(done[:, None], self._starts(), self.position)
        self.velocity = self.velocity.masked_fill(done[:, None], 0)
        self.episode_length_buf = self.episode_length_buf.masked_fill(done, 0)
        return self.observations(), terminated.float(), terminated, truncated, extras

    def observations(self) -> Groups:
        return {"policy": torch.cat([self.position, self.velocity], 1)}

    def close(self) -> None:
        """It holds nothing that needs closing."""

    def _starts(self) -> torch.Tensor:
        return self.start + torch.empty(self.num_envs, 2, device=self.device).uniform_(
            0.4, 0.6, generator=self.generator
        )

    def _move(self, force: torch.Tensor) -> None:
        """Along each axis in turn, so that a point slides along a wall."""
        velocity = self.velocity + DRAG * (force - self.velocity)
        x, y = self.position.unbind(1)
        new_x, new_y = (self.position + self.stride * velocity).unbind(1)
        x_is_free = self.is_open[new_x.long(), y.long()]
        x = torch.where(x_is_free, new_x, x)
        y_is_free = self.is_open[x.long(), new_y.long()]
        y = torch.where(y_is_free, new_y, y)
        self.position = torch.stack([x, y], 1)
        self.velocity = velocity * torch.stack([x_is_free, y_is_free], 1)
