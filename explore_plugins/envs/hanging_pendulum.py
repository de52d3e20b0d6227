"""Does a bonus get out of the way of a sparse reward that goes on paying?"""

import math
from typing import Any

import numpy as np
from gymnasium.envs.classic_control import PendulumEnv

UPRIGHT = 0.9  # the angle's cosine


class SparsePendulum(PendulumEnv):
    """Gymnasium's Pendulum, which starts hanging and rewards 1 for each step that it spends upright."""

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        _, info = super().reset(seed=seed, options={"x_init": 0.1, "y_init": 0.1})
        self.state[0] += math.pi
        return self._get_obs(), info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        obs, _, terminated, truncated, info = super().step(action)
        return obs, float(obs[0] > UPRIGHT), terminated, truncated, info
