"""Does a model save real steps? Usage: python benchmarks/model_learning.py [part ...]"""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from common import FIRST_SEED, UntilReturn, evaluate, listed, main, row, sweep
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins import make_model
from explore_plugins.integrations.sb3 import ModelVecEnv, learn_in_model

SEEDS = 5
SAC = {"learning_rate": 1e-3, "policy_kwargs": {"net_arch": [64, 64]}}  # the rate is RL Zoo's for Pendulum


def steps_row(label: str, bar: float, every: int, **settings: Any) -> None:
    results = sweep(SEEDS, partial(UntilReturn, bar=bar, every=every), normalize=False, **settings)
    steps = [result.findings["steps"] or np.inf for result in results]
    row(label, f"{np.median(steps):,.0f}", listed(steps), f"{np.mean([result.cpu_seconds for result in results]):.0f}")


def sac() -> None:
    """arm | median real steps to −200 on Pendulum-v1 | by seed | mean CPU seconds"""
    for strategy, updates in (("ensemble", 10), ("none", 1), ("none", 10)):
        agent = SAC | {"gradient_steps": updates}
        label = f"{strategy}, {updates} a step"
        steps_row(label, -200, 200, env="Pendulum-v1", algo="sac", strategy=strategy, agent=agent, steps=20_000)


def sac_gp() -> None:
    """the columns of sac, with the callback's options tuned"""
    options = {"update_every": 100, "horizon": 20, "n_rollouts": 1_000, "rollout_options": {"cut": False}}
    arm = {"strategy": "gp", "options": options, "agent": SAC | {"gradient_steps": 10}}
    steps_row("gp, 10 a step", -200, 200, env="Pendulum-v1", algo="sac", steps=20_000, **arm)


def dqn() -> None:
    """arm | median real steps to 475 on CartPole-v1 | by seed | mean CPU seconds"""
    agent = {"learning_rate": 1e-3, "batch_size": 128, "gamma": 0.98, "n_steps": 5, "learning_starts": 200}
    agent |= {"train_freq": 1, "gradient_steps": 4, "target_update_interval": 15}
    agent |= {"exploration_initial_eps": 0.1, "exploration_final_eps": 0.1}
    imagined = {"ratio": 0.5, "horizon": 10, "n_rollouts": 2_000, "random_actions": 0.1}
    imagined |= {"update_every": 100, "model_steps": 200, "rollout_options": {"tolerance": 3}}
    for strategy, options in (("ensemble", imagined), ("none", {})):
        steps_row(
            strategy,
            475,
            200,
            env="CartPole-v1",
            algo="dqn",
            strategy=strategy,
            options=options,
            agent=agent,
            steps=8_000,
        )


def ppo_in_model(seed: int, real_steps: int, imagined_steps: int, cut: bool = True) -> float:
    env = gym.make("Pendulum-v1")
    model = make_model("ensemble", env.observation_space, env.action_space, seed=seed)
    imagined = VecNormalize(ModelVecEnv(model, horizon=50, rollout_options={"cut": cut}))
    agent = PPO(
        "MlpPolicy", imagined, n_steps=32, batch_size=512, gamma=0.95, gae_lambda=0.9, learning_rate=1e-3, seed=seed
    )
    learn_in_model(agent, env, real_steps, steps_per_round=real_steps // 5, imagined_steps=imagined_steps)
    return evaluate(agent, "Pendulum-v1")


def ppo() -> None:
    """mean return on Pendulum-v1 after 5,000 real steps | by seed"""
    returns = [ppo_in_model(seed, 5_000, 60_000) for seed in range(FIRST_SEED, FIRST_SEED + SEEDS)]
    row(f"{np.mean(returns):.0f}", listed(returns))


def cut() -> None:
    """uncertainty cut | mean return of the same PPO after 1,000 real steps | by seed"""
    for cutting in (True, False):
        returns = [ppo_in_model(seed, 1_000, 60_000, cutting) for seed in range(FIRST_SEED, FIRST_SEED + SEEDS)]
        row(cutting, f"{np.mean(returns):.0f}", listed(returns))


if __name__ == "__main__":
    main(sac, sac_gp, dqn, ppo, cut)
