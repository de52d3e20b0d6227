"""The VIME paper's mountain car, which is rllab's and not Gymnasium's (Duan et al. 2016)."""

from typing import Any

import gymnasium as gym
import numpy as np

from .batched import limited
from .rendering import refuse_to_render

try:
    import Box2D
except ModuleNotFoundError:
    raise gym.error.DependencyNotInstalled('this task needs Box2D: pip install "gymnasium[box2d]"') from None

_GOAL = 0.6
_RIM = 2.0


class SlidingCar(gym.Env):
    """A box of 0.4 kg slides in the valley y = 1 − cos(πx / 2), pushed along itself by up to 1 N.

    It observes x and ẋ. Reaching x = 0.6, or the valley's left rim, pays 1 and ends the episode.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        refuse_to_render(render_mode)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.world = Box2D.b2World(gravity=(0, -10))
        self.car = self.world.CreateDynamicBody(position=(0, 0.05), linearVelocity=(self.np_random.uniform(-1, 1), 0))
        self.car.CreatePolygonFixture(box=(0.2, 0.1), density=5, friction=0.0005)
        xs = np.linspace(-_RIM, _RIM, 201)
        valley = np.column_stack([xs, 1 - np.cos(np.pi * xs / 2)])
        self.world.CreateStaticBody().CreateChainFixture(vertices_chain=valley.tolist())
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        push = limited(action, self.action_space).item()
        self.car.ApplyForceToCenter(self.car.GetWorldVector((push, 0)), True)
        self.world.Step(0.05, 8, 3)
        out = not -_RIM < self.car.position.x < _GOAL
        return self._observe(), float(out), out, False, {}

    def _observe(self) -> np.ndarray:
        return np.array([self.car.position.x, self.car.linearVelocity.x], np.float32)
