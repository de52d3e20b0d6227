"""Imagined rollouts for off-policy algorithms."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

from explore_plugins.adapter.explorers import refuse_keywords
from explore_plugins.data.replay_buffers import all_transitions, require_endings
from explore_plugins.data.spaces import require_same_spaces
from explore_plugins.models.base import DynamicsModel, TrainSteps
from explore_plugins.options import Count, Fraction, SmallCount, checked
from explore_plugins.plugins.context import inherited_device
from explore_plugins.plugins.recipe import Recipe, other_keywords
from explore_plugins.rollouts.base import Rollout, make_rollout
from explore_plugins.world_model import WorldModel, check_model_settings, make_model

from .internals.extra_updates import LongerTraining, extra_updates, hasten_target_network, own_updates
from .internals.imagination import Imagination
from .internals.learner_recorder import LearnerRecorder, RecordingCallback


class RolloutCallback(RecordingCallback):
    """Mixes short model rollouts from real states into an off-policy algorithm's training (Janner et al. 2019).

    The algorithm takes more gradient steps as more of a batch is imagined, up to ten times its own.

    :param model: a dynamics model's name or class, or a ready model from ``make_model``
    :param ratio: the share of each training batch that is imagined; by default up to 0.9, and less for a poor model
    :param horizon: the most steps in a rollout; by default from 1 to 10, as the model's held-out error allows
    :param max_updates: the most gradient steps for each of the algorithm's own, and for each step of the envs. With 1,
        none is added
    :param n_rollouts: rollouts after each update of the model; they replace the earlier ones
    :param update_every: real transitions between updates of the model
    :param model_steps: gradient steps in an update; by default an eighth of the model's ``fit_steps``
    :param random_actions: the share of imagined actions that are uniformly random
    :param rollout: a rollout's name or class
    :param rollout_options: the rollout's options
    :param keywords: passed to ``make_model`` when training starts
    """

    _SETTINGS = (
        "ratio",
        "horizon",
        "max_updates",
        "n_rollouts",
        "update_every",
        "model_steps",
        "random_actions",
        "_world",
        "_keywords",
        "rollout_recipe",
    )

    _imagination: Any
    _buffer_left: tuple[Any, ...]  # as the last learn() left it
    _mixed: LongerTraining | None
    _metrics: dict[str, float]

    def __init__(
        self,
        model: str | type[DynamicsModel] | WorldModel = "ensemble",
        *,
        ratio: float | None = None,
        horizon: int | None = None,
        max_updates: int = 10,
        n_rollouts: int = 4_000,
        update_every: int = 200,
        model_steps: int | None = None,
        random_actions: float = 0.25,
        rollout: str | type[Rollout] = "particles",
        rollout_options: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__()
        if isinstance(model, WorldModel):
            refuse_keywords("model", keywords)
        else:
            with other_keywords(RolloutCallback):
                check_model_settings(model, keywords)
        self.ratio = checked("ratio", Fraction | None, ratio)
        self.horizon = checked("horizon", SmallCount | None, horizon)
        self.max_updates = checked("max_updates", SmallCount, max_updates)
        self.n_rollouts = checked("n_rollouts", Count, n_rollouts)
        self.update_every = checked("update_every", Annotated[int, Field(ge=2, le=100_000)], update_every)
        self.model_steps = checked("model_steps", TrainSteps | None, model_steps)
        self.random_actions = checked("random_actions", Fraction, random_actions)
        self._world = model
        self._keywords = keywords
        self.rollout_recipe = Recipe.of("rollout", rollout, rollout_options)
        self._detach()

    @property
    def world_model(self) -> WorldModel:
        """The learned model. ``model`` is SB3's name for the algorithm."""
        if not isinstance(self._world, WorldModel):
            raise AttributeError("the model is built when learn() starts with this among its callbacks")
        return self._world

    @world_model.setter
    def world_model(self, model: WorldModel) -> None:
        self._world = model

    def _init_callback(self) -> None:
        algorithm = self._algorithm()
        own_spaces = LearnerRecorder.observation_space(algorithm), algorithm.action_space
        if not isinstance(self._world, WorldModel):
            keywords = {"seed": algorithm.seed, "device": inherited_device(algorithm.device), **self._keywords}
            self._world = make_model(self._world, *own_spaces, **keywords)
        require_same_spaces("model", self._world, *own_spaces)
        earlier = self._imagination
        if earlier is None or earlier.algorithm is not algorithm or earlier.world is not self._world:
            self._detach()
            self._imagination = Imagination(algorithm, make_rollout(self.rollout_recipe, self._world))
        if (self.horizon or 1) > self._imagination.longest_horizon(self.n_rollouts):
            raise ValueError("the imagined transitions would take over 1 GiB: lower n_rollouts or horizon")

    def _on_training_start(self) -> None:
        algorithm = self._algorithm()
        if len(_rollout_callbacks(self.locals["callback"])) > 1:  # each would multiply the other's gradient steps
            raise ValueError("a model takes one RolloutCallback, and this one has several")
        self._queue_steps()  # of a learn() that was interrupted
        self._recorder.start(algorithm, self.locals)
        self._mixed = None
        if self._buffer_state() != self._buffer_left:
            self._learn_from_buffer()

    def _on_rollout_start(self) -> None:
        self._unmix()

    def _on_step(self) -> bool:
        if not self._recorder.record(self.locals):  # so raise, before the policy can choke on it
            step = self.num_timesteps // self.model.n_envs - 1
            self.world_model.featurizer(self._recorder.take()[-1:], first_step=step)
        return True

    def _on_rollout_end(self) -> None:
        algorithm: Any = self.model
        world = self.world_model
        imagination = self._imagination
        env_steps = len(self._recorder)
        self._queue_steps()
        if world.queued >= self.update_every:
            self._update_model()
        if imagination.version != world.version and algorithm.num_timesteps > algorithm.learning_starts:
            self._metrics |= imagination.renew(self.n_rollouts, self.ratio, self.horizon, self.random_actions)
        self._metrics["extra_updates"] = 0
        if imagination.rows is not None:
            self._mix(env_steps)
        for name, value in self._metrics.items():
            self.logger.record(f"explore/{name}", value)

    def _on_training_end(self) -> None:
        self._recorder.stop(self.model)
        self._unmix()
        self._queue_steps()
        self._buffer_left = self._buffer_state()

    def _queue_steps(self) -> None:
        """In the model they outlast this learn() and this callback, and are saved."""
        if len(self._recorder):
            self.world_model.queue(self._recorder.take())

    def _buffer_state(self) -> tuple[Any, ...]:
        buffer = self._algorithm().replay_buffer
        return buffer, buffer.pos, buffer.full

    def _learn_from_buffer(self) -> None:
        """Fit the stretch of steps that the model lacks, such as demonstrations."""
        world = self.world_model
        stored = all_transitions(self._algorithm().replay_buffer)
        is_held = world.holds(stored.obs).reshape(stored.valid.shape)
        lacking = np.flatnonzero((stored.valid & ~is_held).any(1))
        if world.has_forgotten:  # the older steps, which it once held
            lacking = lacking[lacking > np.flatnonzero(is_held.all(1)).max(initial=-1)]
        if len(lacking):
            require_endings(stored[lacking[0] :])
            self._metrics = world.update(stored[lacking[0] : lacking[-1] + 1], world.dynamics.fit_steps, keep=True)

    def _mix(self, env_steps: int) -> None:
        """Prepare the training that follows a rollout of so many steps of each env."""
        imagination = self._imagination
        own = own_updates(self.model, env_steps)
        extra = extra_updates(own, env_steps, imagination.ratio, self.max_updates)
        self._mixed = LongerTraining(self.model, imagination.rows, imagination.ratio, gradient_steps=own + extra)
        if extra:
            hasten_target_network(self.model, round(env_steps * extra / own))
        self._metrics["extra_updates"] = extra

    def _unmix(self) -> None:
        algorithm: Any = self.model
        mixed = self._mixed
        self._mixed = None
        if mixed is not None:  # which another callback may have removed already
            mixed.restore_gradient_steps()
        LongerTraining.remove(algorithm)
        trained = algorithm.num_timesteps > algorithm.learning_starts and algorithm.gradient_steps != 0
        if trained and mixed is not None and not mixed.was_sampled:
            raise ValueError(
                f"{type(algorithm).__name__} trained without sampling model.replay_buffer, so no imagined transition "
                "reached it: drop whatever trains a copy of the model, such as RL Zoo's ParallelTrainCallback"
            )

    def _update_model(self) -> None:
        dynamics = self.world_model.dynamics
        share_of_a_fit = 1 / 8 if dynamics.fitted else 1 / 2
        steps = self.model_steps or math.ceil(share_of_a_fit * dynamics.fit_steps)
        self._metrics = self.world_model.update(steps=steps)

    def _algorithm(self) -> Any:
        algorithm = self.model
        if not isinstance(algorithm, OffPolicyAlgorithm):
            raise TypeError(
                f"RolloutCallback needs a replay buffer, which {type(algorithm).__name__} lacks: "
                "train it inside a ModelVecEnv instead"
            )
        LongerTraining.remove(algorithm)
        if type(algorithm.replay_buffer) not in (ReplayBuffer, NStepReplayBuffer):
            raise TypeError(
                f"imagined transitions cannot be mixed into a {type(algorithm.replay_buffer).__name__}: "
                "RolloutCallback needs Box observations and SB3's plain or n-step buffer"
            )
        return algorithm

    def _detach(self) -> None:
        super()._detach()
        self._imagination = None
        self._buffer_left = ()
        self._mixed = None
        self._metrics = {}


def world_model_among(callback: BaseCallback) -> WorldModel | None:
    """The model of a ``RolloutCallback`` in a list of callbacks."""
    return next((each.world_model for each in _rollout_callbacks(callback)), None)


def _rollout_callbacks(callback: BaseCallback) -> list[RolloutCallback]:
    """In a list of callbacks, to any depth."""
    if isinstance(callback, RolloutCallback):
        return [callback]
    return [found for inner in getattr(callback, "callbacks", ()) for found in _rollout_callbacks(inner)]
