"""How good a controller comes from a log of random actions? Usage: python benchmarks/search_offline.py [part ...]

Each run adds a row to runs/search_offline.csv, and a run that has a row is not done again. MODELS in the environment,
with commas between names, and SEEDS choose the runs.
"""

import json
import os
import time
from typing import Any

import gymnasium as gym
import numpy as np
from common import FIRST_SEED, evaluate, header, main, mean_and_seeds, random_steps, row
from industrial import SET_POINTS, OnHistory, cost
from records import Key, Record, chosen

from explore_plugins import PolicySearch, Transitions

RECORD = Record("search_offline")
RIVER = "Explore/WetChicken-v0"
CHOSEN = ("absolute", "censored", "min_sd", "fit_steps", "support_weight", "n_particles")
PLANT: dict[str, Any] = {"model_options": {"pool_size": 70_000}, "controller": "mlp", "horizon": 75}


def search(key: Key, env_ids: list[str], log: Transitions, episodes: int, **settings: Any) -> None:
    """Record the mean reward a step of the controller that the log gives."""
    start = time.process_time()
    agent = PolicySearch(env_ids[0], seed=key[2], **settings).fit(log)
    seconds = round(time.process_time() - start)
    options = agent.recipes["model"].options | agent.recipes["rollout"].options
    choices = json.dumps({name: options[name] for name in CHOSEN if name in options})
    RECORD.add(key, [mean_reward(agent, env_ids, episodes), seconds, choices], settings)


def mean_reward(policy: Any, env_ids: list[str], episodes: int) -> str:
    return f"{np.mean([evaluate(policy, env, episodes) / gym.spec(env).max_episode_steps for env in env_ids]):.4g}"


def wet_chicken() -> None:
    """from 2,500 random transitions, and tested on 100,000 steps"""
    for model in chosen("MODELS", ["latent-bnn"]):
        first = FIRST_SEED + 40  # earlier seeds served to find the settings that the defaults follow
        for seed in range(first, first + int(os.environ.get("SEEDS", 10))):
            if not RECORD.has(key := ("Wet Chicken", model, seed)):
                log = random_steps(gym.make(RIVER), 2_500, seed)
                search(key, [RIVER], log, 100, model=model, controller="mlp", horizon=10)


class RandomActions:
    rng = np.random.default_rng(0)

    def predict(self, obs: np.ndarray, deterministic: bool) -> tuple[np.ndarray, None]:
        return self.rng.uniform(-1, 1, (len(obs), 3)), None


def industrial() -> None:
    """from 68,600 random transitions, and tested on 100 steps from each set point, 25 times"""
    env_ids = [f"Industrial{point}-v0" for point in SET_POINTS]
    if not RECORD.has(key := ("Industrial Benchmark", "random actions", FIRST_SEED)):
        RECORD.add(key, [mean_reward(RandomActions(), env_ids, 25), 0, ""], {})
    first = FIRST_SEED + 1  # seed 0 served to find the least support_weight
    for seed in range(first, first + int(os.environ.get("SEEDS", 3))):
        if not RECORD.has(key := ("Industrial Benchmark", "latent-bnn", seed)):
            runs = [random_steps(gym.make(env), 980, 70 * seed + i) for i, env in enumerate(env_ids * 7)]
            search(key, env_ids, Transitions.concatenate(runs), 25, model=OnHistory, cost=cost, **PLANT)


def table() -> None:
    """the mean reward a step"""
    header("task", "model", "mean reward a step, and each seed's")
    for (task, model), rewards in RECORD.by_arm("reward").items():
        row(task, model, mean_and_seeds(rewards, ".2f" if task == "Wet Chicken" else ".1f"))


if __name__ == "__main__":
    main(wet_chicken, industrial, table)
