"""Can the agent swing a pendulum up, when only the top pays? (Houthooft et al. 2016)

Masses, lengths, limits and starts are those of the paper's rllab tasks. An action of ±1 is the limit.
"""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from .integration import runge_kutta
from .rendering import refuse_to_render

GRAVITY = 10.0


class SparseCartPoleSwingUp(gym.Env):
    """A rod of 1 m and 0.1 kg on a cart of 1 kg. The state is (x, ẋ, the angle from upright, its rate)."""

    def __init__(self, render_mode: str | None = None) -> None:
        refuse_to_render(render_mode)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.np_random.uniform([-1, -2, np.pi - 1, -3], [1, 2, np.pi + 1, 3])
        return self.state.astype(np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.state = self.state + runge_kutta(self.derivative, self.state, action, 0.05)
        x, _, angle, _ = self.state.tolist()
        off_track = abs(x) > 3
        info = {"place": (x, math.cos(angle))}
        return self.state.astype(np.float32), float(math.cos(angle) > 0.8 and not off_track), off_track, False, info

    @staticmethod
    def derivative(state: np.ndarray, action: np.ndarray) -> np.ndarray:
        _, speed, angle, rate = state.tolist()
        sin = math.sin(angle)
        cos = math.cos(angle)
        total = 1.1
        moment = 0.05
        inertia = 0.1 / 3
        push = 10 * _limited(action) + moment * rate**2 * sin
        torque = moment * GRAVITY * sin
        along, around = _solve(total, moment * cos, inertia, push, torque)
        return np.array([speed, along, rate, around])


class SparseDoublePendulum(gym.Env):
    """Two rods of 1 m and 0.5 kg hang from a pivot, with a motor of 50 Nm between them.

    The observation is the sine, cosine and rate of each rod's angle from hanging. Rates are capped, as Box2D's are.
    """

    def __init__(self, render_mode: str | None = None) -> None:
        refuse_to_render(render_mode)
        high = np.array([1, 1, 50 * np.pi] * 2, np.float32)
        self.observation_space = gym.spaces.Box(-high, high)
        self.action_space = gym.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.state = self.np_random.normal(0, [0.1, 0.1, 0.01, 0.01])
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        for _ in range(4):
            self.state = self.state + runge_kutta(self.derivative, self.state, action, 0.005)
            self.state[2:] = self.state[2:].clip(-50 * np.pi, 50 * np.pi)
        tip = float(np.sin(self.state[:2]).sum()), -float(np.cos(self.state[:2]).sum())
        return self._observe(), float(math.dist(tip, (0, 2)) < 1), False, False, {"place": tip}

    @staticmethod
    def derivative(state: np.ndarray, action: np.ndarray) -> np.ndarray:
        upper, lower, upper_rate, lower_rate = state.tolist()
        motor = 50 * _limited(action)
        twist = math.sin(upper - lower) / 4
        on_upper = -motor - twist * lower_rate**2 - 0.75 * GRAVITY * math.sin(upper)
        on_lower = motor + twist * upper_rate**2 - 0.25 * GRAVITY * math.sin(lower)
        return np.array(
            [upper_rate, lower_rate, *_solve(2 / 3, math.cos(upper - lower) / 4, 1 / 6, on_upper, on_lower)]
        )

    def _observe(self) -> np.ndarray:
        return np.array([np.sin(self.state[:2]), np.cos(self.state[:2]), self.state[2:]], np.float32).T.ravel()


def _limited(action: np.ndarray) -> float:
    return min(max(float(action[0]), -1.0), 1.0)


def _solve(a: float, b: float, c: float, first: float, second: float) -> tuple[float, float]:
    """The accelerations under the mass matrix [[a, b], [b, c]]."""
    determinant = a * c - b * b
    return (c * first - b * second) / determinant, (a * second - b * first) / determinant
