"""One run of ``PolicySearch``, with the surface of a run of SB3."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import gymnasium as gym

from explore_plugins.registry import available
from explore_plugins.rollouts.search import PolicySearch

from .episodes import Episode
from .settings import SEARCH, RunSettings


@dataclass
class _Log:
    steps: int = 0
    episodes: list[Episode] = field(default_factory=list)


class SearchRun:
    """The strategy is the model, and the agent's keywords are those of ``PolicySearch``."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings, self.cpu_seconds = settings, 0.0
        model = settings.strategy.removeprefix("model:")
        if model not in available("model"):
            raise ValueError(f"{SEARCH} needs a model as its --strategy: choose from {', '.join(available('model'))}")
        if settings.n_envs != 1:
            raise ValueError(f"{SEARCH} plays one episode at a time: drop --n-envs")
        settings.require_agent_options(PolicySearch, "model", "model_options")
        env = gym.make(settings.env, **settings.env_options)
        self.model = PolicySearch(
            env, model=model, model_options=settings.options, seed=settings.seed, **settings.agent
        )

    @property
    def log(self) -> _Log:
        log = _Log()
        for trial in self.model.history:
            log.steps += trial.steps
            log.episodes.append(Episode(log.steps, trial.reward, trial.steps, trial.terminated))
        return log

    def learn(self, watchers: Sequence[Any] = ()) -> None:
        """Watchers are asked after each trial, and may stop the run."""
        start = time.process_time()
        try:
            while self.log.steps < self.settings.steps:
                self.model.learn(1, progress=False)
                if False in [watcher._on_step() for watcher in watchers]:
                    break
        finally:
            self.cpu_seconds += time.process_time() - start

    def save(self, folder: Path) -> None:
        self.model.save(folder / "search.pt")
