"""One run of ``PolicySearch``, with the surface of a run of SB3."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from explore_plugins.data.minari_datasets import open_dataset
from explore_plugins.plugins.registry import available
from explore_plugins.search.policy_search import PolicySearch
from explore_plugins.storage.files import Writer

from . import definition
from .definition import Definition
from .envs import env_spec, make_env
from .episodes import Episode, Log
from .finite import require_finite_weights
from .keywords import require_agent_options
from .settings import SEARCH, RunSettings
from .state import SEARCH_STATE, Source, in_memory, saved_by

_CHOSEN = "auto"  # the strategy that leaves the model to the search


def sized_to_dataset(settings: RunSettings) -> RunSettings:
    """The steps of a run on a dataset are the dataset's."""
    if not settings.dataset:
        return settings
    return replace(settings, steps=max(1, open_dataset(settings.dataset).total_steps))  # fit() refuses an empty one


class SearchRun:
    """The strategy is the model, and the agent's keywords are those of ``PolicySearch``."""

    survived_error = True  # since a search undoes an update that fails, or is not finite
    replay_buffer = None

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.cpu_seconds = 0.0
        model = settings.strategy.removeprefix("model:")
        names = [_CHOSEN, *available("model")]
        if model not in names:
            raise ValueError(f"{SEARCH} needs a model as its --strategy: choose from {', '.join(names)}")
        if settings.n_envs != 1:
            raise ValueError(f"{SEARCH} plays one episode at a time: drop --n-envs")
        if settings.normalize_reward or settings.map_features:
            raise ValueError(f"{SEARCH} has no reward to normalise and no map: drop those settings")
        if settings.config:
            raise ValueError(f"{SEARCH} takes no config, wrapper or frame stack: drop those settings")
        require_agent_options(settings.agent, PolicySearch, "model", "model_options")
        self._env = make_env(settings)
        named = None if model == _CHOSEN else model
        self.model = PolicySearch(
            self._env, model=named, model_options=settings.options, seed=settings.seed, **settings.agent
        )
        self.log = Log()

    def definitions(self) -> tuple[Definition, Definition, Definition]:
        """Of the env, the algorithm and the strategy."""
        recipes = self.model.recipes
        # A default of None stands for a rule, and the search's own file holds what that led to.
        fixed = {name: value for name, value in definition.defaults(PolicySearch).items() if value is not None}
        algorithm = fixed | {"rollout": recipes["rollout"].options}
        return definition.of_run(env_spec(self._env, self.settings), algorithm, recipes["model"].options)

    def learn(self, watchers: Sequence[Any] = ()) -> None:
        """To watchers, a trial is a rollout of one step. They may stop the run."""
        if self.settings.dataset:
            self.model.fit(self.settings.dataset)
            self.log.steps = self.settings.steps
        while self.log.steps < self.settings.steps:
            for watcher in watchers:
                watcher.on_rollout_start()
            self._trial()
            if False in [watcher._on_step() for watcher in watchers]:
                break

    def close(self) -> None:
        self._env.close()

    def files(self) -> dict[str, Writer]:
        require_finite_weights("dynamics model", self.model.model.networks)
        return {SEARCH_STATE: saved_by(self.model.save)}

    def resume(self, source: Source) -> None:
        self.model = PolicySearch.load(in_memory(source / SEARCH_STATE), self.model.env, device=self.model.model.device)

    def _trial(self) -> None:
        log = self.log
        try:
            self.model.learn(1, progress=False)
        finally:  # an episode outlives an interrupted search
            for trial in self.model.history[len(log.episodes) :]:
                log.steps += trial.steps
                log.episodes.append(Episode(log.steps, trial.reward, trial.steps, trial.terminated))
                if log.first_reward is None and trial.reward > 0:
                    log.first_reward = log.steps
