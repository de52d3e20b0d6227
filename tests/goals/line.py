"""A small goal env."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Line(gym.Env):
    """Walk from 0 to ``goal``, a unit a step at most. Each observation is in ``unit``, and each reward in ``pay``."""

    def __init__(self, goal=40.0, length=20, discrete=False, ends=False, unit=1.0, pay=(0.0, 1.0), render_mode=None):
        self.goal, self.length, self.discrete, self.ends, self.unit, self.pay = goal, length, discrete, ends, unit, pay
        place = spaces.Box(-np.inf, np.inf, (1,), np.float64)
        self.observation_space = spaces.Dict(observation=place, achieved_goal=place, desired_goal=place)
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.steps = 0.0, 0
        return self.observe(), {}

    def step(self, action):
        self.place += 2.0 * action - 1 if self.discrete else float(action[0]) / 2
        self.steps += 1
        obs = self.observe()
        reward = float(self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {}))
        success = reward == self.pay[1]
        return obs, reward, self.ends and success, self.steps == self.length, {"is_success": success}

    def observe(self):
        place = np.array([self.place * self.unit])
        return {"observation": place, "achieved_goal": place.copy(), "desired_goal": np.array([self.goal * self.unit])}

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.where(np.abs(achieved_goal - desired_goal)[..., 0] <= 0.5 * self.unit, self.pay[1], self.pay[0])


gym.register("GoalLine-v0", Line)
