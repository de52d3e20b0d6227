"""Does the default bonus do the same whatever the reward's units? Usage: python benchmarks/reward_scale.py"""

import gymnasium as gym
import numpy as np
from common import listed, main, row, sweep

from explore_plugins.integrations.studies.suite.tasks import TASKS


def scaled(task: str, factor: float) -> gym.Env:
    return gym.wrappers.TransformReward(gym.make(task), lambda reward: factor * reward)


gym.register("Scaled-v0", scaled)


def units() -> None:
    """factor on MountainCar-v0's rewards, under norm_reward | auto's mean final return, over the factor | by seed"""
    task = next(task for task in TASKS if task.name == "mountain-car")
    for factor in (0.001, 1, 1_000):
        changes = {"env_options": {"task": task.env, "factor": factor}, "normalize_reward": True}
        results = sweep(
            5, env="reward_scale:Scaled-v0", algo=task.algo, strategy="auto", **vars(task.conditions) | changes
        )
        returns = [result.final_mean() / factor for result in results]
        row(factor, f"{np.mean(returns):.0f}", listed(returns))


if __name__ == "__main__":
    main(units)
