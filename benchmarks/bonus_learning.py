"""How do the bonuses compare, at one fixed weight? Usage: python benchmarks/bonus_learning.py [part ...]"""

from typing import Any

import numpy as np
from common import ON_POLICY, at_fixed_weight, first_goal, listed, main, row, sweep

from explore_plugins import available
from explore_plugins.integrations.studies.workers.jobs import Probe

# RL Zoo's settings for DQN on MountainCar-v0, with 64 × 64 units in place of 256 × 256.
DQN = {
    "learning_rate": 4e-3,
    "batch_size": 128,
    "buffer_size": 10_000,
    "learning_starts": 1_000,
    "gamma": 0.98,
    "target_update_interval": 600,
    "train_freq": 16,
    "gradient_steps": 8,
    "exploration_fraction": 0.2,
    "exploration_final_eps": 0.07,
}


class UntilFirstGoal(Probe):
    def _on_step(self) -> bool:
        return not any(episode.terminated for episode in self.run.log.episodes[-1:])


def goal_row(seeds: int, strategy: str, options: dict[str, Any] | None = None, **settings: Any) -> None:
    results = sweep(seeds, **ON_POLICY, **at_fixed_weight(strategy, **options or {}), **settings)
    success = [result.final_mean("terminated") for result in results]
    arm = settings["algo"], strategy, options or ""
    solved = f"{sum(share >= 0.9 for share in success)} of {seeds}"
    row(
        *arm,
        solved,
        f"{np.median(list(map(first_goal, results))):,.0f}",
        listed(success, ".2f"),
        f"{np.mean([result.cpu_seconds for result in results]):.0f}",
    )


def mountain_car() -> None:
    """algorithm | strategy | options | seeds at 90% success | median first goal | success by seed | CPU seconds"""
    for algo in ("ppo", "trpo"):
        for strategy in ("none", "vime"):
            goal_row(10, env="MountainCar-v0", algo=algo, strategy=strategy, steps=150_000)


def variants() -> None:
    """the columns of mountain_car"""
    for strategy, options in (("l2", {}), ("l2", {"model": "bnn"}), ("vime", {"normalizer": "median"})):
        goal_row(5, env="MountainCar-v0", algo="trpo", strategy=strategy, options=options, steps=150_000)


def every_bonus() -> None:
    """the columns of mountain_car; vime and none are there"""
    for strategy in available("bonus"):
        if strategy not in ("auto", "vime"):
            goal_row(3, env="MountainCar-v0", algo="ppo", strategy=strategy, steps=150_000)


def noisy() -> None:
    """the columns of mountain_car"""
    for strategy in ("none", "l2", "vime"):
        goal_row(10, env="Explore/NoisyMountainCar-v0", algo="ppo", strategy=strategy, steps=60_000)


def default_weight() -> None:
    """the columns of mountain_car, for vime at the default weight"""
    arm = {"strategy": "vime", "options": {"weight": "auto"}}
    for algo in ("ppo", "trpo"):
        goal_row(5, env="MountainCar-v0", algo=algo, steps=150_000, **arm)
    goal_row(5, env="Explore/NoisyMountainCar-v0", algo="ppo", steps=60_000, **arm)


def dqn() -> None:
    """strategy | median first goal | by seed"""
    for strategy in ("none", "vime"):
        results = sweep(
            5, UntilFirstGoal, env="MountainCar-v0", algo="dqn", agent=DQN, steps=100_000, **at_fixed_weight(strategy)
        )
        steps = list(map(first_goal, results))
        row(strategy, f"{np.median(steps):,.0f}", listed(steps))


if __name__ == "__main__":
    main(mountain_car, variants, every_bonus, noisy, default_weight, dqn)
