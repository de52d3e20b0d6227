"""How good a controller comes from a log of random actions? Usage: python benchmarks/search_offline.py [part ...]"""

import time
from typing import Any

import gymnasium as gym
import numpy as np
from common import FIRST_SEED, evaluate, listed, main, random_steps, row
from industrial import SET_POINTS

from explore_plugins import PolicySearch, Transitions

RIVER = "Explore/WetChicken-v0"


def paddle(seed: int, model: str, options: dict[str, Any]) -> float:
    agent = PolicySearch(
        RIVER,
        model=model,
        model_options={"absolute": True, **options},
        controller="mlp",
        cost=lambda obs, action, next_obs: 5 - next_obs[:, 1],
        horizon=10,
        starts="space",
        restarts=1,  # a controller can saturate early, and the model knows when it has
        rollout_options={"n_particles": 250, "updates": 250, "learning_rate": 0.005, "support_weight": 4},
        seed=seed,
    )
    return evaluate(agent.fit(random_steps(gym.make(RIVER), 2_500, seed)), RIVER, episodes=100) / 1_000


def wet_chicken() -> None:
    """model | mean reward a step, over 100,000 steps, after 2,500 random transitions | by seed"""
    noise = {"censored": True, "min_sd": 0.15, "fit_steps": 5_000}
    small = {"hidden": (20, 20), "fit_steps": 400}  # latent-bnn's size; with no prior, a longer fit learns the noise
    for model, options, seeds in (
        ("latent-bnn", noise | {"alpha": 0.5}, 10),
        ("latent-bnn", noise | {"alpha": 0.0}, 5),
        ("ensemble", noise | small, 5),
        ("mlp", small, 5),
        ("gp", {}, 5),
    ):
        # Seeds 0 to 19 count as tuning seeds here: restarts and support_weight were chosen on them.
        rewards = [paddle(FIRST_SEED + 20 + seed, model, options) for seed in range(seeds)]
        row(f"{model} {options}", f"{np.mean(rewards):.3f}", listed(rewards, ".2f"))


class RandomActions:
    rng = np.random.default_rng(0)

    def predict(self, obs: np.ndarray, deterministic: bool) -> tuple[np.ndarray, None]:
        return self.rng.uniform(-1, 1, (len(obs), 3)), None


def industrial(effort: int = 18) -> None:
    """policy | mean reward a step, over 100 steps, after 70,000 random transitions | by set point | CPU seconds"""
    envs, start = [gym.make(f"Industrial{point}-v0") for point in SET_POINTS], time.process_time()
    log = Transitions.concatenate([random_steps(env, 1_000, 70 * FIRST_SEED + i) for i, env in enumerate(envs * 7)])
    agent = PolicySearch(
        envs[0],
        model="latent-bnn",
        model_options={"hidden": (64, 64), "latent_dim": 2, "min_sd": 0.05, "pool_size": 70_000}
        | {"learning_rate": 0.005, "fit_steps": 4_000 * effort},
        controller="mlp",
        cost=lambda obs, action, next_obs: 3 * next_obs[:, 4] + next_obs[:, 5],
        horizon=75,
        starts="data",
        rollout_options={"n_particles": 50, "updates": 100 * effort, "learning_rate": 0.002, "support_weight": 0.1},
        seed=FIRST_SEED,
    ).fit(log)
    seconds = time.process_time() - start
    for label, policy, cost in (("latent-bnn", agent, seconds), ("random", RandomActions(), 0)):
        rewards = [evaluate(policy, env.spec.id, episodes=10) / 100 for env in envs]
        row(label, f"{np.mean(rewards):.1f}", listed(rewards), f"{cost:.0f}")


if __name__ == "__main__":
    main(wet_chicken, industrial)
