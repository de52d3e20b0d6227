"""How each family of strategies attaches to a run of SB3."""

import warnings
from collections.abc import Collection
from typing import Any, ClassVar

from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.vec_env import VecEnv

from explore_plugins.explorer import Explorer
from explore_plugins.go_explore.search import GoExplore as GoExploreSearch
from explore_plugins.storage.files import Writer
from explore_plugins.world_model import WorldModel

from ..sb3 import (
    BonusCallback,
    GoalCallback,
    GoExploreCallback,
    NoiseCallback,
    RolloutCallback,
    SelfImitationCallback,
    VecExplorationBonus,
    thompson,
)
from ..sb3.internals.hindsight import require_goal_env
from .definition import defaults
from .episodes import Log
from .finite import require_finite_weights
from .settings import ALGORITHMS, OFF_POLICY, SEARCH, RunSettings
from .state import DYNAMICS, EXPLORER, Source, in_memory, saved_by


class Attachment:
    """One part of a run's strategy. A family overrides what it needs, and has an entry in ``FAMILIES``."""

    callback_class: ClassVar[Any] = None  # which takes the strategy's name and its options
    algorithms: ClassVar[Collection[str]] = ALGORITHMS  # that can take it
    need: ClassVar[str] = ""  # what the others lack, in the words that follow the strategy's name
    keywords: ClassVar[Collection[str]] = ()  # that it takes beside its plugin's options
    serves_vector_form: ClassVar[bool] = True  # in which a task's copies are not envs of their own
    callback: Any = None

    def __init__(self, name: str, options: dict[str, Any], settings: RunSettings, log: Log) -> None:
        self.name = name
        self.options = options
        self.settings = settings
        self.log = log

    def agent_keywords(self, agent: dict[str, Any]) -> dict[str, Any]:
        return agent

    def wrap(self, envs: VecEnv) -> VecEnv:
        """The wrapper goes outside the log, and inside the normalisation."""
        return envs

    def attach(self, model: BaseAlgorithm) -> None:
        if self.callback_class:
            self.callback = self.callback_class(self.name, **self.options)
            self.callback.init_callback(model)  # so that a pairing that cannot work fails now

    def start(self, model: BaseAlgorithm) -> list[BaseCallback]:
        """The callbacks with which the model is about to learn."""
        return [self.callback] if self.callback else []

    def definition(self) -> dict[str, Any]:
        """The defaults in force. A run goes on, and a study grows, only while they stay the same."""
        return {}

    def require_finite(self) -> None:
        pass

    def files(self) -> dict[str, Writer]:
        return {}

    def resume(self, source: Source, model: BaseAlgorithm) -> None:
        """Read back what ``files`` wrote."""


class Noise(Attachment):
    callback_class = NoiseCallback
    algorithms = ALGORITHMS.keys() - {"ddpg", "dqn", "qrdqn", "td3"}
    need = "needs an algorithm that samples its actions, such as ppo or sac"

    def definition(self) -> dict[str, Any]:
        return self.callback.recipe.options


class Thompson(Attachment):
    algorithms = ("dqn",)
    need = "serves DQN only: use --algo dqn"
    keywords = ("action_masks", "n_steps", "policy_kwargs", "scale_rewards", "tune_dqn")

    def agent_keywords(self, agent: dict[str, Any]) -> dict[str, Any]:
        taken = {key: agent.pop(key) for key in ("policy_kwargs", "n_steps") if key in agent}
        if twice := taken.keys() & self.options.keys():
            raise ValueError(f"{min(twice)} was given to both the agent and the strategy: drop one")
        self.own = thompson(self.name, **taken, **self.options)
        if clash := self.settings.agent.keys() & self.own.keys() - taken.keys():
            raise ValueError(f"the strategy {self.name!r} sets the agent's {min(clash)} itself")
        if replaced := sorted(agent.keys() & self.own.keys()):
            warnings.warn(f"the strategy {self.name!r} replaces the config's {', '.join(replaced)}", stacklevel=2)
        self.given: dict[str, Any] = {key: agent[key] for key in ("batch_size", "gradient_steps") if key in agent}
        return agent | self.own

    def attach(self, model: BaseAlgorithm) -> None:
        """Where these equal DQN's defaults, the policy cannot tell that they were given, and has replaced them."""
        vars(model).update(self.given)

    def definition(self) -> dict[str, Any]:
        return self.own["policy_kwargs"]["posterior_options"]


class Rollouts(Attachment):
    callback_class = RolloutCallback
    algorithms = OFF_POLICY
    need = f"needs an off-policy algorithm, such as sac, or --algo {SEARCH}"
    keywords = {"holdout", "limits", *defaults(RolloutCallback)} - {"model"}

    def definition(self) -> dict[str, Any]:
        in_force = {key: default for key, default in defaults(RolloutCallback).items() if key not in self.options}
        recipes = {"model": self.callback.world_model.recipe, "rollout": self.callback.rollout_recipe}
        return in_force | {kind: recipe.options for kind, recipe in recipes.items()}

    def require_finite(self) -> None:
        require_finite_weights("dynamics model", self.callback.world_model.networks)

    def files(self) -> dict[str, Writer]:
        return {DYNAMICS: saved_by(self.callback.world_model.save)}

    def resume(self, source: Source, model: BaseAlgorithm) -> None:
        self.callback.world_model = WorldModel.load(in_memory(source / DYNAMICS), device=model.device)


class Bonus(Attachment):
    callback_class: ClassVar[Any] = BonusCallback

    @property
    def explorer(self) -> Explorer:
        return self.callback.explorer

    def start(self, model: BaseAlgorithm) -> list[BaseCallback]:
        budget = self.explorer.settings.budget or self.settings.steps
        self.explorer.set_budget(model.num_timesteps, budget)  # or it takes this call for one of many
        return [self.callback, _BonusTrace(self.log, self.explorer, self.settings.steps)]

    def definition(self) -> dict[str, Any]:
        return self.explorer.definition()

    def require_finite(self) -> None:
        require_finite_weights("bonus", self.explorer.scorer.bonus)

    def files(self) -> dict[str, Writer]:
        return {EXPLORER: saved_by(self.explorer.save)}

    def resume(self, source: Source, model: BaseAlgorithm) -> None:
        self.callback.explorer = Explorer.load(in_memory(source / EXPLORER), device=model.device)


class WrappedBonus(Bonus):
    callback_class = None

    @property
    def explorer(self) -> Explorer:
        return self.wrapper.explorer

    def wrap(self, envs: VecEnv) -> VecEnv:
        keywords = {"off_policy": self.settings.algo in OFF_POLICY} | self.options
        self.wrapper = VecExplorationBonus(envs, self.name, **keywords)
        return self.wrapper

    def start(self, model: BaseAlgorithm) -> list[BaseCallback]:
        return [_BonusTrace(self.log, self.explorer, self.settings.steps)]

    def resume(self, source: Source, model: BaseAlgorithm) -> None:
        self.wrapper.explorer = Explorer.load(in_memory(source / EXPLORER))


class GoExplore(Attachment):
    """The model's own file holds its state."""

    callback_class: ClassVar[Any] = GoExploreCallback
    keywords: ClassVar[Collection[str]] = {*defaults(callback_class), *defaults(GoExploreSearch)} - {"budget", "seed"}
    serves_vector_form = False

    def attach(self, model: BaseAlgorithm) -> None:
        self.callback = self.callback_class(**self.options)
        self.callback.init_callback(model)

    def start(self, model: BaseAlgorithm) -> list[BaseCallback]:
        self.callback.budget = self.settings.steps  # or it takes a resumed run for one call of many
        return [_AllSteps(self.callback, self.log)]

    def definition(self) -> dict[str, Any]:
        return defaults(self.callback_class)


class SelfImitation(GoExplore):
    callback_class = SelfImitationCallback
    keywords = defaults(SelfImitationCallback)


class Goals(Attachment):
    """The model's own file holds its state."""

    algorithms = set(OFF_POLICY) - {"crossq"}
    need = "needs an algorithm with hindsight replay, such as sac or dqn"
    keywords = defaults(GoalCallback)

    def agent_keywords(self, agent: dict[str, Any]) -> dict[str, Any]:
        return {"replay_buffer_class": HerReplayBuffer} | agent

    def wrap(self, envs: VecEnv) -> VecEnv:
        require_goal_env(envs)  # before the buffer fails on it
        return envs

    def attach(self, model: BaseAlgorithm) -> None:
        self.callback = GoalCallback(**self.options)
        self.callback.init_callback(model)

    def start(self, model: BaseAlgorithm) -> list[BaseCallback]:
        return [_ReportedEpisodes(self.callback, self.log)]

    def definition(self) -> dict[str, Any]:
        return defaults(GoalCallback) | self.options


# By the kind of their plugins. A strategy that is no plugin stands under its own name.
FAMILIES: dict[str, type[Attachment]] = {
    "bonus": Bonus,
    "posterior": Thompson,
    "noise": Noise,
    "model": Rollouts,
    "go-explore": GoExplore,
    "self-imitation": SelfImitation,
    "goals": Goals,
}


class _AllSteps(CallbackList):
    """Adds to the log the steps that a callback's search took past the run's ``VecEnv``."""

    def __init__(self, callback: BaseCallback, log: Log) -> None:
        super().__init__([callback])
        self.log = log

    def _on_step(self) -> bool:
        try:
            return super()._on_step()
        finally:  # a search that Ctrl-C has stopped is raised here
            self.log.steps = self.model.num_timesteps


class _ReportedEpisodes(CallbackList):
    """Takes out of the log the episodes that a callback hides from SB3's."""

    def __init__(self, callback: BaseCallback, log: Log) -> None:
        super().__init__([callback])
        self.log = log

    def _on_step(self) -> bool:
        ended = [info for info in self.locals["infos"] if "episode" in info]
        goes_on = super()._on_step()
        if ended:
            latest = zip(self.log.episodes[-len(ended) :], ended, strict=True)
            self.log.episodes[-len(ended) :] = [episode for episode, info in latest if "episode" in info]
        return goes_on


class _BonusTrace(BaseCallback):
    """Copies the explorer's diagnostics into the log, about a hundred times in a run."""

    def __init__(self, log: Log, explorer: Explorer, budget: int) -> None:
        super().__init__()
        self.log = log
        self.explorer = explorer
        self.spacing = budget / 100
        log.bonus = explorer.description

    def _on_rollout_end(self) -> None:
        log = self.log
        metrics = self.explorer.metrics
        step = self.num_timesteps
        log.advice = self.explorer.advice
        if metrics and (not log.bonuses or step >= log.bonuses[-1][0] + self.spacing):
            log.bonuses.append([step, metrics["bonus_std"]])
            for name in ("bonus_share", "weight", "cells_seen"):
                if name in metrics:
                    log.diagnostics.setdefault(name, []).append([step, float(f"{metrics[name]:.4g}")])

    def _on_step(self) -> bool:
        return True
