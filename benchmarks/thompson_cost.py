"""What does a gradient step cost? Usage: python benchmarks/thompson_cost.py"""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from common import cpu_seconds, main, row
from stable_baselines3 import DQN

from explore_plugins.integrations.sb3 import thompson


class Screen(gym.Env):
    """Random frames of Atari's shape."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(6)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        return self.observation_space.sample(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        return self.observation_space.sample(), float(action == 0), False, False, {}


def compare(label: str, env: Any, policy: str, steps: int, arms: dict[str, dict[str, Any]]) -> None:
    def trainer(**keywords: Any) -> Any:
        model = DQN(env=env, buffer_size=500, learning_starts=490, seed=0, device="cpu", **keywords).learn(500)
        return partial(model.train, steps, 32)

    trainers = [trainer(policy=policy), *(trainer(**thompson(**arm)) for arm in arms.values())]
    plain, *others = np.array([[cpu_seconds(train) for train in trainers] for _ in range(20)]).T
    for name, seconds in zip(arms, others, strict=True):
        row(label, name, f"{np.median(plain) / steps * 1e3:.2f}", f"{np.median(seconds / plain):.2f}×")


def gradient_step() -> None:
    """network | form | plain DQN, ms a step of batch 32 | ratio, the median of 20 turns"""
    forms = {"hypermodel": {"posterior": "hypermodel"}, "bootstrap": {}, "bootstrap, no prior": {"prior_scale": 0}}
    compare("64 × 64", "CartPole-v1", "MlpPolicy", 50, forms)


def atari() -> None:
    """the columns of gradient_step, for bootstrap"""
    forms = {"shared 512 units": {"shared_layers": 1, "prior_scale": 0}, "512 units a head": {"prior_scale": 0}}
    compare("Atari", Screen(), "CnnPolicy", 1, forms)


if __name__ == "__main__":
    main(gradient_step, atari)
