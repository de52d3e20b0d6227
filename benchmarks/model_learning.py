"""Does a model save real steps? Usage: python benchmarks/model_learning.py [part ...]"""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from common import listed, main, row, sweep
from stable_baselines3 import PPO
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins import make_model
from explore_plugins.integrations.sb3 import ModelVecEnv, learn_in_model
from explore_plugins.integrations.studies.run import Run
from explore_plugins.integrations.studies.seeds import Probe

SEEDS = 5
SAC = {"learning_rate": 1e-3, "policy_kwargs": {"net_arch": [64, 64]}}  # the rate is RL Zoo's for Pendulum


def evaluate(agent: BaseAlgorithm, env_id: str, episodes: int = 30) -> float:
    """The deterministic policy's mean return, from the same starts every time."""
    envs, normalizer = gym.make_vec(env_id, episodes, "sync"), agent.get_vec_normalize_env()
    obs, _ = envs.reset(seed=10_000)
    returns, alive = np.zeros(episodes), np.ones(episodes, bool)
    while alive.any():
        action, _ = agent.predict(normalizer.normalize_obs(obs) if normalizer else obs, deterministic=True)
        obs, reward, terminated, truncated, _ = envs.step(action)
        returns += reward * alive
        alive &= ~(terminated | truncated)
    return float(returns.mean())


class UntilReturn(Probe):
    """Evaluates at fixed counts of real steps, and stops once the return reaches a bar."""

    def __init__(self, run: Run, bar: float, every: int) -> None:
        super().__init__(run)
        self.bar, self.every = bar, every
        self.findings = {"steps": None, "returns": []}

    def _on_step(self) -> bool:
        if self.num_timesteps % self.every == 0:
            self.findings["returns"].append(evaluate(self.model, self.run.settings.env))
            if self.findings["returns"][-1] >= self.bar:
                self.findings["steps"] = self.num_timesteps
        return self.findings["steps"] is None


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
    returns = [ppo_in_model(seed, 5_000, 60_000) for seed in range(SEEDS)]
    row(f"{np.mean(returns):.0f}", listed(returns))


def cut() -> None:
    """uncertainty cut | mean return of the same PPO after 1,000 real steps | by seed"""
    for cutting in (True, False):
        returns = [ppo_in_model(seed, 1_000, 60_000, cutting) for seed in range(SEEDS)]
        row(cutting, f"{np.mean(returns):.0f}", listed(returns))


if __name__ == "__main__":
    main(sac, ppo, cut)
