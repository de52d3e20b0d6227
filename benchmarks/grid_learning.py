"""Does an episodic bonus solve a maze that is new in each episode? It needs ``pip install minigrid``, and peer.py."""

from functools import partial
from typing import Any

import numpy as np
from common import at_fixed_weight, listed, main, row, sweep
from peer import PeerRecipe

from explore_plugins.integrations.studies.workers.jobs import Probe

AGENT = {"n_steps": 128, "batch_size": 256, "n_epochs": 4, "learning_rate": 1e-3, "ent_coef": 0.01}


class UntilSolved(Probe):
    """Stops once 90 of the last 100 training episodes have reached the goal."""

    def _on_step(self) -> bool:
        if self.n_calls % 128 == 0:
            self.findings["success"] = sum(episode.reward > 0 for episode in self.run.log.episodes[-100:]) / 100
            self.findings["steps"] = self.num_timesteps if self.findings["success"] >= 0.9 else np.inf
        return self.findings.get("success", 0) < 0.9


class PeerUntilSolved(PeerRecipe, UntilSolved):
    pass


def grid_row(
    label: str,
    probe: Any = UntilSolved,
    seeds: int = 3,
    task: str = "MultiRoom-N4-S5-v0",
    steps: int = 500_000,
    **arm: Any,
) -> None:
    env = {"env": "Explore/MiniGridView-v0", "env_options": {"task": task}, "n_envs": 16}
    results = sweep(seeds, probe, agent=AGENT, steps=steps, **env, **arm)
    needed, success = ([result.findings[key] for result in results] for key in ("steps", "success"))
    goals = [sum(episode.reward > 0 for episode in result.episodes) for result in results]
    row(
        label, listed(needed), listed(success, ".2f"), listed(goals), listed([result.cpu_seconds for result in results])
    )


def ours() -> None:
    """arm | steps to 90% success, by seed | last success | goals reached in all | CPU seconds"""
    grid_row("e3b", **at_fixed_weight("e3b"))


def default_weight() -> None:
    """the columns of ours"""
    grid_row("e3b", strategy="e3b")


def plain() -> None:
    """the columns of ours"""
    grid_row("none", strategy="none")


def peers() -> None:
    """the columns of ours"""
    grid_row("RLeXplore's E3B", partial(PeerUntilSolved, name="E3B"), strategy="none")


if __name__ == "__main__":
    main(ours, default_weight, plain, peers)
