"""Does Thompson sampling explore deeply, and does it harm a task that needs no help? All is at the defaults.

Each run adds a row to runs/thompson_learning.csv, and a run that has a row is not done again. STRATEGIES in the
environment, with commas between names, chooses the arms, and SEEDS the number of seeds.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from common import FIRST_SEED, header, main, mean_and_seeds, number, row
from families import RANDOM, settings_of
from records import Record

from explore_plugins.integrations.runs.agent_run import Run
from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.studies.suite.families import FAMILIES
from explore_plugins.integrations.studies.suite.folder import random_return
from explore_plugins.integrations.studies.suite.tasks import DQN, SuiteTask

Runs = Iterable[tuple[str, int]]  # strategies and seeds

RECORD = Record("thompson_learning")
SCALES = (1, 0.01, 100)
DEEP_TASKS = [
    *(f"DeepSea 20, rewards × {scale}" for scale in SCALES),
    "DeepSea 10",
    "DeepSea 30",
    "DeepSea 50",
    "stochastic DeepSea 20",
    "chain 100",
]
DENSE = {"CartPole": 10, "LunarLander": 1, "Breakout": 3, "Space Invaders": 7}  # each one's first draw
DENSE_TASKS = 12  # after which the family's draws come round to the same task


class BsuiteRule(Probe):
    """Stops at the first episode at which under 90% of all episodes so far have left the diagonal."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.findings = {"episodes": 0, "successes": 0, "solved": None}
        torch.set_flush_denormal(True)  # Adam's moments for rare cells decay to denormals, which Intel CPUs crawl on

    def _on_step(self) -> bool:
        if not self.locals["dones"][0]:
            return True
        found = self.findings
        found["episodes"] += 1
        found["successes"] += self.locals["infos"][0]["is_success"]
        if found["episodes"] - found["successes"] < 0.9 * found["episodes"]:
            found["solved"] = found["episodes"]
        return found["solved"] is None


class OptimalVote(Probe):
    """After each episode, plays one with ``deterministic=True``. Stops at the 100th optimal one in a row."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.env: Any = gym.make(run.settings.env, **run.settings.env_options).unwrapped
        self.findings = {"episodes": 0, "solved": None}
        self.streak = 0

    def _on_step(self) -> bool:
        if self.locals["dones"][0]:
            self.findings["episodes"] += 1
            self.streak = self.streak + 1 if self.is_optimal() else 0
            if self.streak == 100:
                self.findings["solved"] = self.findings["episodes"]
        return self.findings["solved"] is None

    def is_optimal(self) -> bool:
        """The best return takes going right in every state but the first, which is then never visited."""
        states = np.tri(self.env.size, dtype=np.float32)[1:]
        return bool((self.model.predict(states, deterministic=True)[0] == self.env.right[1:]).all())


def arms(seeds: int, default: str) -> Runs:
    strategies = os.environ.get("STRATEGIES", default).split(",")
    seeds = int(os.environ.get("SEEDS", seeds))
    return [(strategy, seed) for seed in range(FIRST_SEED, FIRST_SEED + seeds) for strategy in strategies]


def episodes_to_solve(result: Result) -> list[object]:
    return [result.findings["solved"] or np.inf, result.findings["episodes"], round(result.cpu_seconds)]


def sea(task: str, size: int, episodes: int, runs: Runs, scale: float = 1, stochastic: bool = False) -> None:
    """Each seed shuffles the actions in its own way."""
    jobs = {}
    for strategy, seed in runs:
        own = {"size": size, "index": True, "stochastic": stochastic, "mapping_seed": seed}
        options = {"task": "Explore/DeepSea-v0", "task_options": own, "reward_scale": scale}
        settings = RunSettings("Explore/Varied-v0", "dqn", strategy, size * episodes, seed, env_options=options)
        jobs[task, strategy, seed] = Job(settings, BsuiteRule)
    RECORD.fill(jobs, episodes_to_solve)


def scales() -> None:
    """DeepSea 20, with its rewards in three units"""
    for run in arms(5, "hypermodel"):
        for scale in SCALES:
            sea(f"DeepSea 20, rewards × {scale}", 20, 1_500, [run], scale)


def small_sea() -> None:
    """the other posteriors on DeepSea 10"""
    sea("DeepSea 10", 10, 1_000, arms(5, "bayes,bootstrap"))


def large_seas() -> None:
    """DeepSea 30 and 50"""
    sea("DeepSea 30", 30, 2_000, arms(3, "hypermodel"))
    sea("DeepSea 50", 50, 3_500, arms(3, "hypermodel"))


def stochastic() -> None:
    """DeepSea 20, with slips and noisy rewards"""
    sea("stochastic DeepSea 20", 20, 3_000, arms(3, "hypermodel"), stochastic=True)


def chain() -> None:
    """shuffled, on thermometer features"""
    jobs = {}
    for strategy, seed in arms(4, "hypermodel"):
        options = {"size": 100, "shuffle": True, "mapping_seed": seed}
        settings = RunSettings(
            "Explore/Chain-v0", "dqn", strategy, 109 * 2_000, seed, normalize=False, env_options=options
        )
        jobs["chain 100", strategy, seed] = Job(settings, OptimalVote)
    RECORD.fill(jobs, episodes_to_solve)


def dense_task(name: str, seed: int) -> SuiteTask:
    """A draw of the dense family, with the agent and budget that the family gives DQN, whichever algorithm it drew."""
    task = FAMILIES["dense"].draw(DENSE[name] + DENSE_TASKS * seed)
    return replace(task, algo="dqn", agent=DQN, steps=40_000, n_envs=8)


def dense() -> None:
    """the dense family's tasks with discrete actions"""
    for strategy, seed in arms(10, f"{RANDOM},none,hypermodel"):
        for name in DENSE:
            task = dense_task(name, seed)
            key = name, strategy, seed
            if strategy != RANDOM:
                RECORD.fill({key: Job(settings_of(task, strategy), Probe)}, late_return)
            elif not RECORD.has(key):
                RECORD.add(key, [f"{random_return(task):.5g}", "", ""], task.env_options)


def late_return(result: Result) -> list[object]:
    return [f"{result.final_mean():.5g}", len(result.episodes), round(result.cpu_seconds)]


def deep_table() -> None:
    """the median episodes to solve, and each seed's"""
    episodes = RECORD.by_arm("figure")
    header("task", "posterior", "median episodes, and each seed's")
    for task in DEEP_TASKS:
        for strategy in sorted((strategy for name, strategy in episodes if name == task), reverse=True):
            row(task, f"`{strategy}`", mean_and_seeds(episodes[task, strategy], centre=np.median))


def no_harm_table() -> None:
    """the mean return in the game's own units, and each draw's; then the share of plain DQN's gain that is kept"""
    returns = RECORD.by_arm("figure")
    header("task", RANDOM, "`none`", "`hypermodel`", "gain kept")
    for name in DENSE:
        draws = len(returns[name, "hypermodel"])
        if not draws:
            continue
        units = [dense_task(name, seed).env_options["reward_scale"] for seed in range(draws)]
        chance, plain, ours = (np.divide(returns[name, arm][:draws], units) for arm in (RANDOM, "none", "hypermodel"))
        kept = np.mean(ours - chance) / np.mean(plain - chance)
        cells = mean_and_seeds(plain, ",.1f"), mean_and_seeds(ours, ",.1f")
        row(name, number(chance.mean(), ",.1f"), *cells, f"{kept:.0%}")


if __name__ == "__main__":
    main(scales, small_sea, large_seas, stochastic, chain, dense, deep_table, no_harm_table)
