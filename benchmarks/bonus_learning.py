"""How do the bonuses compare, each at its defaults?

Each run adds a row to runs/bonus_learning.csv, and a run that has a row is not done again.
"""

from collections import defaultdict
from typing import Any

from common import ON_POLICY, first_goal, header, main, row, seeds
from records import Record

from explore_plugins import available
from explore_plugins.integrations.runs.jobs import Job
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings

RECORD = Record("bonus_learning")
CAR = {"env": "MountainCar-v0", "steps": 150_000, "algo": "ppo", **ON_POLICY}
TASKS: dict[str, dict[str, Any]] = {
    "MountainCar": CAR,
    "with a noisy TV": CAR | {"env": "Explore/NoisyMountainCar-v0", "steps": 60_000},
}


def figures(result: Result) -> list[object]:
    return [f"{result.final_mean('terminated'):.2f}", first_goal(result), round(result.cpu_seconds)]


def run(task: str, strategy: str) -> None:
    settings = {"strategy": strategy, **TASKS[task]}
    jobs = {(task, f"`{strategy}`", seed): Job(RunSettings(seed=seed, **settings)) for seed in seeds(5)}
    RECORD.fill(jobs, figures)


def mountain_car() -> None:
    """plain PPO, and each bonus"""
    for strategy in ("none", *available("bonus")):
        run("MountainCar", strategy)


def noisy() -> None:
    """the car with a noisy TV"""
    for strategy in ("none", "auto", "l2", "rnd", "vime"):
        run("with a noisy TV", strategy)


def table() -> None:
    """the bonuses that solve as many seeds share a row"""
    bonuses = defaultdict(list)
    for (task, arm), success in RECORD.by_arm("success").items():
        solved = sum(share >= 0.9 for share in success)
        bonuses[task, solved, len(success)].append(arm)
    header("task", "seeds solved", "bonuses")
    for task in TASKS:
        outcomes = [(solved, runs) for name, solved, runs in bonuses if name == task]
        for solved, runs in sorted(outcomes, key=lambda outcome: -outcome[0] / outcome[1]):
            row(task, f"{solved} of {runs}", ", ".join(bonuses[task, solved, runs]))


if __name__ == "__main__":
    main(mountain_car, noisy, table)
