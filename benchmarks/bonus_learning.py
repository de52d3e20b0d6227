"""How do the bonuses compare, at one fixed weight?

Each run adds a row to runs/bonus_learning.csv, and a run that has a row is not done again.
"""

from collections import defaultdict
from typing import Any

from common import FIXED_WEIGHT, ON_POLICY, first_goal, header, main, row, seeds
from records import Record

from explore_plugins import available
from explore_plugins.integrations.runs.jobs import Job
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings

RECORD = Record("bonus_learning")
CAR = {"env": "MountainCar-v0", "steps": 150_000, "algo": "ppo", **ON_POLICY}
TASKS: dict[str, dict[str, Any]] = {
    "PPO": CAR,
    "default weight": CAR,
    "noisy": CAR | {"env": "Explore/NoisyMountainCar-v0", "steps": 60_000},
}


def figures(result: Result) -> list[object]:
    return [f"{result.final_mean('terminated'):.2f}", first_goal(result), round(result.cpu_seconds)]


def run(task: str, strategy: str, n_seeds: int) -> None:
    options = FIXED_WEIGHT
    if strategy == "none" or task == "default weight":
        options = {}
    settings = {"strategy": strategy, "options": options, **TASKS[task]}
    jobs = {(task, f"`{strategy}`", seed): Job(RunSettings(seed=seed, **settings)) for seed in seeds(n_seeds)}
    RECORD.fill(jobs, figures)


def mountain_car() -> None:
    """plain PPO, and each bonus"""
    run("PPO", "none", 10)
    run("PPO", "vime", 10)
    for strategy in available("bonus"):
        if strategy not in ("auto", "vime", "vime-paper"):
            run("PPO", strategy, 3)


def complexity_gain() -> None:
    """with every default, its weight too"""
    run("default weight", "complexity-gain", 5)


def noisy() -> None:
    """the car with a noisy TV"""
    for strategy in ("none", "l2", "vime"):
        run("noisy", strategy, 10)


def table() -> None:
    """the bonuses that solve as many seeds share a row"""
    bonuses = defaultdict(list)
    for (task, arm), success in RECORD.by_arm("success").items():
        solved = sum(share >= 0.9 for share in success)
        bonuses[task, solved, len(success)].append(arm)
    header("task", "seeds solved", "bonuses")
    for task, title in {
        "PPO": "MountainCar",
        "default weight": "at the default weight",
        "noisy": "with a noisy TV",
    }.items():
        outcomes = [(solved, runs) for name, solved, runs in bonuses if name == task]
        for solved, runs in sorted(outcomes, key=lambda outcome: -outcome[0] / outcome[1]):
            row(title, f"{solved} of {runs}", ", ".join(bonuses[task, solved, runs]))


if __name__ == "__main__":
    main(mountain_car, complexity_gain, noisy, table)
