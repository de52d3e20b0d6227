"""Do the bonuses help, on one set of defaults? Usage: python benchmarks/bonus_learning.py [part ...]"""

from typing import Any

import numpy as np
from common import ON_POLICY, first_goal, listed, main, row, sweep
from stable_baselines3.common.utils import LinearSchedule

from explore_plugins import available
from explore_plugins.integrations.studies.jobs import Probe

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


def goal_row(seeds: int, **settings: Any) -> None:
    results = sweep(seeds, **ON_POLICY, **settings)
    success = [result.final_mean("terminated") for result in results]
    arm = settings["algo"], settings["strategy"], settings.get("options", "")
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
        if strategy != "vime":
            goal_row(3, env="MountainCar-v0", algo="ppo", strategy=strategy, steps=150_000)


def noisy() -> None:
    """the columns of mountain_car"""
    for strategy in ("none", "l2", "vime"):
        goal_row(10, env="Explore/NoisyMountainCar-v0", algo="ppo", strategy=strategy, steps=60_000)


def no_harm() -> None:
    """task | strategy | mean final return | by seed"""
    # RL Zoo's discount and learning rate for Pendulum, without which plain PPO learns little in this budget.
    pendulum = {"gamma": 0.9, "learning_rate": 1e-3}
    for env, steps, extra in (
        ("CartPole-v1", 150_000, {}),
        ("Acrobot-v1", 150_000, {}),
        ("Pendulum-v1", 300_000, pendulum),
    ):
        for strategy in ("none", "vime"):
            settings = ON_POLICY | {"agent": ON_POLICY["agent"] | extra}
            results = sweep(3, env=env, algo="ppo", strategy=strategy, steps=steps, **settings)
            returns = [result.final_mean() for result in results]
            row(env, strategy, f"{np.mean(returns):.1f}", listed(returns))


def tuned_cartpole() -> None:
    """strategy | mean final return | by seed, with RL Zoo's settings: plain PPO is unstable with those of no_harm"""
    agent = {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
    agent |= {"learning_rate": LinearSchedule(1e-3, 0, 1), "clip_range": LinearSchedule(0.2, 0, 1)}
    for strategy in ("none", "vime"):
        results = sweep(3, env="CartPole-v1", strategy=strategy, agent=agent, n_envs=8, normalize=False, steps=100_000)
        returns = [result.final_mean() for result in results]
        row(strategy, f"{np.mean(returns):.1f}", listed(returns))


def fade() -> None:
    """arm | mean final return, out of 200 | by seed"""
    settings = ON_POLICY | {"agent": ON_POLICY["agent"] | {"gamma": 0.95, "learning_rate": 2e-3}}
    for strategy, options in (("none", {}), ("vime", {}), ("vime", {"normalizer_options": {"fade": 0}})):
        env = "sparse_pendulum:SparsePendulum-v0"
        results = sweep(3, env=env, algo="ppo", strategy=strategy, options=options, steps=120_000, **settings)
        returns = [result.final_mean() for result in results]
        row(f"{strategy} {options or ''}", f"{np.mean(returns):.1f}", listed(returns))


def dqn() -> None:
    """strategy | median first goal | by seed"""
    for strategy in ("none", "vime"):
        results = sweep(
            5, UntilFirstGoal, env="MountainCar-v0", algo="dqn", strategy=strategy, agent=DQN, steps=100_000
        )
        steps = list(map(first_goal, results))
        row(strategy, f"{np.median(steps):,.0f}", listed(steps))


if __name__ == "__main__":
    main(mountain_car, variants, every_bonus, noisy, no_harm, tuned_cartpole, fade, dqn)
