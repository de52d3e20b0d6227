"""Does the default bonus do the same whatever the reward's units?

Each run adds a row to runs/reward_scale.csv, and a run that has a row is not done again.
"""

import gymnasium as gym
from common import header, main, mean_and_seeds, row, seeds
from records import Record

from explore_plugins.integrations.studies.results import Result
from explore_plugins.integrations.studies.settings import RunSettings
from explore_plugins.integrations.studies.suite.tasks import TASKS
from explore_plugins.integrations.studies.workers.jobs import Job

RECORD = Record("reward_scale")


def scaled(task: str, factor: float) -> gym.Env:
    return gym.wrappers.TransformReward(gym.make(task), lambda reward: factor * reward)


gym.register("Scaled-v0", scaled)


def figures(result: Result) -> list[object]:
    return [f"{result.final_mean() / result.settings.env_options['factor']:.4g}"]


def units() -> None:
    """auto on MountainCar-v0, under norm_reward"""
    task = next(task for task in TASKS if task.name == "mountain-car")
    jobs = {}
    for factor in (0.001, 1, 1_000):
        changes = {"env_options": {"task": task.env, "factor": factor}, "normalize_reward": True}
        for seed in seeds(5):
            settings = vars(task.conditions) | changes | {"seed": seed}
            jobs[task.name, f"{factor:,}", seed] = Job(
                RunSettings("reward_scale:Scaled-v0", task.algo, "auto", **settings)
            )
    RECORD.fill(jobs, figures)


def table() -> None:
    """in the task's own units"""
    header("factor on the rewards", "mean final return, and each seed's")
    for (_, factor), returns in RECORD.by_arm("final_return").items():
        row(factor, mean_and_seeds(returns))


if __name__ == "__main__":
    main(units, table)
