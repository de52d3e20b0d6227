"""Which of two step sizes suits the plain algorithm on each of the suite's tasks? Run it with FIRST_SEED=100."""

import os

import numpy as np
from common import listed, main, row, sweep

from explore_plugins.integrations.studies.suite.tasks import TASKS

# For each algorithm, the keyword that sets its step size: SB3's default or RL Zoo's value, and one other.
CANDIDATES = {
    "ppo": ("learning_rate", [3e-4, 1e-3]),
    "trpo": ("target_kl", [0.01, 0.03]),
    "dqn": ("learning_rate", [4e-3, 1e-3]),
    "sac": ("learning_rate", [1e-3, 3e-3]),
}


def step_sizes() -> None:
    """task | keyword | value | mean final return | by seed | CPU seconds"""
    for task in TASKS:
        if task.name not in os.environ.get("TASKS", task.name).split(","):
            continue
        keyword, values = CANDIDATES[task.algo]
        for value in values:
            conditions = vars(task.conditions) | {"agent": task.agent | {keyword: value}}
            results = sweep(2, env=task.env, algo=task.algo, strategy="none", **conditions)
            returns = [result.final_mean() for result in results]
            seconds = np.mean([result.cpu_seconds for result in results])
            row(task.name, keyword, value, f"{np.mean(returns):.4g}", listed(returns, ".4g"), f"{seconds:.0f}")


if __name__ == "__main__":
    main(step_sizes)
