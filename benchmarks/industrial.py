"""The Industrial Benchmark (Hein et al. 2017) as a Gymnasium env.

It needs ``pip install --no-deps industrial-benchmark-python``, whose simulator draws from NumPy's global generator.
"""

from typing import Any

import gymnasium as gym
import numpy as np

SET_POINTS = range(10, 101, 10)


class Industrial(gym.Env):
    """Observes the set point; velocity, gain, shift, fatigue and consumption; and those five's running means."""

    observation_space = gym.spaces.Box(0, np.array([100] + [100, 100, 100, np.inf, np.inf] * 2, np.float32))
    action_space = gym.spaces.Box(-1, 1, (3,))

    def __init__(self, set_point: int) -> None:
        self.set_point = set_point

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        np.float = float  # which the simulator still uses
        from industrial_benchmark_python.IDS import IDS

        super().reset(seed=seed)
        self.plant = IDS(self.set_point, inital_seed=int(self.np_random.integers(2**31)))
        self.means = self._readings()
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.plant.step(action.astype(float))
        self.means += 0.15 * (self._readings() - self.means)
        return self._observe(), float(self.plant.state["reward"]), False, False, {}

    def _readings(self) -> np.ndarray:
        return np.array([self.plant.state[key] for key in "vghfc"], float)

    def _observe(self) -> np.ndarray:
        return np.array([self.set_point, *self._readings(), *self.means], np.float32)


for _set_point in SET_POINTS:
    gym.register(f"Industrial{_set_point}-v0", Industrial, max_episode_steps=100, kwargs={"set_point": _set_point})
