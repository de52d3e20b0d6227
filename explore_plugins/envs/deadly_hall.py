"""Does a bonus teach the agent to die? Here any step towards a wall can end the episode."""

from typing import Any

import gymnasium as gym
import numpy as np

from .rendering import refuse_to_render

SIDE = 20.0
WIDTH = 6.0
STRIDE = 0.5


class DeadlyHall(gym.Env):
    """A point in a hall that runs east and then north, along two sides of a square.

    Touching a wall ends the episode with nothing, but for the one behind the start. The far end rewards 1.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        refuse_to_render(render_mode)
        self.observation_space = gym.spaces.Box(0, SIDE, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.position = np.array([1, WIDTH / 2]) + self.np_random.uniform(-0.5, 0.5, 2)
        return self.position.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.position = (self.position + STRIDE * np.clip(action, -1, 1)).clip(0, SIDE)
        x, y = self.position.tolist()
        at_outer_wall = x == SIDE or y == 0
        at_inner_wall = x < SIDE - WIDTH and y > WIDTH
        died = at_outer_wall or at_inner_wall
        arrived = y == SIDE and not died
        return self.position.astype(np.float32), float(arrived), died or arrived, False, {}
