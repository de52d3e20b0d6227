"""Does a bonus help hindsight replay reach a far goal? It needs the suite extra."""

import numpy as np
from common import listed, main, row, sweep
from stable_baselines3 import HerReplayBuffer

from explore_plugins.integrations.studies.suite.tasks import TASKS

MAZE = next(task for task in TASKS if task.name == "medium-maze")
AGENT = {
    "replay_buffer_class": HerReplayBuffer,
    "learning_rate": 1e-3,
    "learning_starts": 5_000,  # by when each env has finished an episode
    "policy_kwargs": {"net_arch": [64, 64], "optimizer_kwargs": {"fused": True}},
}


def far_goal() -> None:
    """strategy | SAC with HER on PointMaze Medium: mean final success | by seed | first reward by seed"""
    # The episode goes on at the goal, since hindsight replay does not relabel terminations.
    task = {"env": MAZE.env, "env_options": MAZE.env_options | {"continuing_task": True, "reset_target": False}}
    for strategy in ("none", "auto"):
        results = sweep(2, algo="sac", strategy=strategy, agent=AGENT, steps=200_000, n_envs=8, **task)
        success = [np.mean([episode.reward > 0 for episode in result.episodes[-32:]]) for result in results]
        row(strategy, f"{np.mean(success):.2f}", listed(success, ".2f"), [run.log.first_reward for run in results])


if __name__ == "__main__":
    main(far_goal)
