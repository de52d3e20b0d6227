"""What does stock PPO learn from the search on a game, a walker and a hand? It needs the suite extra, and ale-py.

Each run adds a row to runs/go_explore_agents.csv, and a run that has a row is not done again. TASKS and STRATEGIES in
the environment name those to run, and SEEDS how many seeds.
"""

import os
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from common import header, main, mean_and_seeds, number, row, seeds
from go_explore_search import ENVS, TITLES
from records import Record, chosen

from explore_plugins.integrations.runs.agent_run import Run
from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.studies.suite.tasks import PPO

RECORD = Record("go_explore_agents")
AGENT = PPO | {"policy_kwargs": PPO["policy_kwargs"] | {"net_arch": [128, 128]}}
WINDOW = 50  # episodes from true starts
BAR = 0.7  # the share of those that succeed, at which a run stops


@dataclass(frozen=True)
class Task:
    goal: str
    least_return: float  # of an episode that reaches it
    steps: int
    options: dict[str, Any] = field(default_factory=dict)


TASKS = {
    "montezuma": Task("400 points, from RAM", 400, 5_000_000, {"obs_type": "ram"}),
    "ant-maze": Task("the far end", 1, 600_000),
    "adroit-door": Task("an open door", -19, 600_000),  # each of 200 steps costs 0.1, or earns 10 if it is open
}


class UntilLearned(Probe):
    def __init__(self, run: Run, task: Task) -> None:
        super().__init__(run)
        self.task = task
        self.findings = {"success": 0.0}
        self.report_at = 0

    def _on_step(self) -> bool:
        latest = self.run.log.episodes[-WINDOW:]
        self.findings["success"] = sum(episode.reward >= self.task.least_return for episode in latest) / WINDOW
        return self.findings["success"] < BAR

    def _on_rollout_start(self) -> None:
        if self.num_timesteps >= self.report_at:
            self.report_at = self.num_timesteps + 100_000
            returns = [episode.reward for episode in self.run.log.episodes[-10:]]
            teaching = [each.callback.teacher.metrics() for each in self.run.attachments.values()]
            print(self.run.settings.env, self.num_timesteps, np.round(returns, 1).tolist(), *teaching, flush=True)


def figures(result: Result) -> list[object]:
    return [f"{result.findings['success']:.2f}", result.log.steps, round(result.cpu_seconds)]


def agents() -> None:
    """until most episodes succeed, or the budget ends"""
    jobs = {}
    for seed in seeds(int(os.environ.get("SEEDS", 1))):
        for name in chosen("TASKS", TASKS):
            task = TASKS[name]
            env, options = ENVS[name]
            conditions = {"agent": AGENT, "env_options": options | task.options, "normalize_reward": True}
            for strategy in chosen("STRATEGIES", ["go-explore"]):
                settings = RunSettings(env, "ppo", strategy, task.steps, seed, 16, **conditions)
                jobs[name, strategy, seed] = Job(settings, partial(UntilLearned, task=task))
    RECORD.fill(jobs, figures)


def table() -> None:
    """the median, and each seed's"""
    header("task", "success is", "strategy", f"success in the last {WINDOW} episodes", "steps", "CPU minutes")
    steps, seconds = RECORD.by_arm("steps"), RECORD.by_arm("cpu_seconds")
    for key, success in sorted(RECORD.by_arm("success").items()):
        name, strategy = key
        shares = mean_and_seeds(success, ".2f", np.median)
        taken = mean_and_seeds(steps[key], centre=np.median)
        row(TITLES[name], TASKS[name].goal, f"`{strategy}`", shares, taken, number(np.median(seconds[key]) / 60))


if __name__ == "__main__":
    main(agents, table)
