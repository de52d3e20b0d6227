"""Does Thompson sampling explore deeply? Usage: python benchmarks/thompson_learning.py [part ...]"""

import time
from typing import Any

import gymnasium as gym
import numpy as np

from explore_plugins.integrations.studies.run import Run
from explore_plugins.integrations.studies.seeds import Probe

CPU_LIMIT = 45 * 60


class BsuiteRule(Probe):
    """Stops at the first episode at which under 90% of all episodes so far have left the diagonal."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.findings = {"episodes": 0, "successes": 0, "solved": None}
        self.deadline = time.process_time() + CPU_LIMIT

    def _on_step(self) -> bool:
        if not self.locals["dones"][0]:
            return True
        found = self.findings
        found["episodes"] += 1
        found["successes"] += self.locals["infos"][0]["is_success"]
        if found["episodes"] - found["successes"] < 0.9 * found["episodes"]:
            found["solved"] = found["episodes"]
        return found["solved"] is None and time.process_time() < self.deadline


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
