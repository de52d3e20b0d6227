"""Does SAC find dm_control's sparse rewards, and learn them? It needs the suite extra.

Each run adds a row to runs/control_suite.csv, and a run that has a row is not done again. TASKS and STRATEGIES in the
environment name those to run, with commas between them.
"""

from common import header, main, mean_and_seeds, row, seeds
from records import Record, chosen

from explore_plugins.integrations.runs.jobs import Job
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.studies.suite.tasks import SAC

RECORD = Record("control_suite")
STEPS = 50_000  # of the agent, each of which is two of the simulator's
AGENT = SAC | {"n_steps": 5, "train_freq": 4}
TASKS = {
    "cartpole-swingup_sparse": {"task": "cartpole-swingup_sparse"},
    "cartpole-swingup_sparse with a cost": {"task": "cartpole-swingup_sparse", "action_cost": 0.2},
    "acrobot-swingup": {"task": "acrobot-swingup"},
}
STRATEGIES = ("none", "auto", "max-info", "ensemble+max-info")


def figures(result: Result) -> list[object]:
    best = max(episode.reward for episode in result.episodes)
    return [f"{result.final_mean():.4g}", f"{best:.4g}", round(result.cpu_seconds)]


def learn() -> None:
    """each strategy on each task"""
    jobs = {}
    for seed in seeds(4):
        for task in chosen("TASKS", TASKS):
            for strategy in chosen("STRATEGIES", STRATEGIES):
                settings = RunSettings(
                    "Explore/ControlSuite-v0", "sac", strategy, STEPS, seed, agent=AGENT, env_options=TASKS[task]
                )
                jobs[task, strategy, seed] = Job(settings)
    RECORD.fill(jobs, figures)


def table() -> None:
    """the mean final return, and each seed's"""
    returns = RECORD.by_arm("final_return")
    strategies = [name for name in STRATEGIES if any(returns[task, name] for task in TASKS)]
    header("task", *(f"`{name}`" for name in strategies))
    for task in TASKS:
        row(task, *(mean_and_seeds(returns[task, name]) or "not run" for name in strategies))


if __name__ == "__main__":
    main(learn, table)
