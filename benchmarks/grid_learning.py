"""Does an episodic bonus solve a maze that is new in each episode? It needs the suite extra, and peer.py.

Each run adds a row to runs/grid_learning.csv, and a run that has a row is not done again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from common import header, main, mean_and_seeds, row, seeds
from peer import PeerRecipe
from quick_minigrid import QuickViews
from records import Record

from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings

RECORD = Record("grid_learning")
TASK = "MultiRoom-N4-S5-v0"
AGENT = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "ent_coef": 0.01}
SETTINGS = {
    "env": "Explore/MiniGridView-v0",
    "env_options": {"task": TASK},
    "n_envs": 16,
    "steps": 500_000,
    "agent": AGENT,
}


class UntilSolved(Probe):
    """Stops once 90 of the last 100 training episodes have reached the goal."""

    def _on_step(self) -> bool:
        solved = self.n_calls % 128 == 0 and sum(episode.reward > 0 for episode in self.run.log.episodes[-100:]) >= 90
        self.findings["steps"] = self.num_timesteps if solved else np.inf
        return not solved


class QuickUntilSolved(QuickViews, UntilSolved):
    pass


class PeerUntilSolved(PeerRecipe, QuickUntilSolved):
    pass


def figures(result: Result) -> list[object]:
    goals = sum(episode.reward > 0 for episode in result.episodes)
    return [result.findings["steps"], goals, round(result.cpu_seconds)]


def run(arm: str, probe: Callable[..., Probe] = QuickUntilSolved, **settings: Any) -> None:
    jobs = {(TASK, arm, seed): Job(RunSettings(seed=seed, **SETTINGS, **settings), probe) for seed in seeds(3)}
    RECORD.fill(jobs, figures)


def ours() -> None:
    """plain PPO, and e3b"""
    run("none", strategy="none")
    run("`e3b`", strategy="e3b")


def peers() -> None:
    """RLeXplore's E3B"""
    run("RLeXplore's E3B, by its own SB3 recipe", partial(PeerUntilSolved, name="E3B"), strategy="none")


def table() -> None:
    """the median, and each seed's"""
    header("bonus", "steps to solve")
    for key, steps in RECORD.by_arm("steps").items():
        row(key[1], mean_and_seeds(steps, centre=np.median))


if __name__ == "__main__":
    main(ours, peers, table)
