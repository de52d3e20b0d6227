"""Does a bonus get out of the way? Pendulum pays 1 a step while it is upright, and the episode goes on."""

from typing import Any

import gymnasium as gym
from gymnasium.envs.classic_control import PendulumEnv


class SparsePendulum(PendulumEnv):
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, _, terminated, truncated, info = super().step(action)
        return obs, float(obs[0] > 0.9), terminated, truncated, info


gym.register("SparsePendulum-v0", SparsePendulum, max_episode_steps=200)
