"""A learned environment: a dynamics model plugin, with reward and termination, in the task's own units."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple

import gymnasium as gym
import numpy as np
import torch
from gymnasium.vector.utils import batch_space
from pydantic import Field

from .data.batch import Batch
from .data.featurizer import Featurizer
from .models.base import DynamicsModel, TrainSteps
from .models.held_out import HeldOut, missed_share
from .models.outcomes import Outcome, Outcomes, given_outcome
from .models.relevance import irrelevant_noise
from .nn.images import is_image
from .nn.training import run_update
from .options import Seed, Share, about, checked
from .plugins.context import usable_device
from .plugins.recipe import Recipe, other_keywords
from .plugins.seeding import hashed_seeds, private_randomness
from .storage import checkpoint, model_files
from .storage.files import PathLike
from .storage.modules import load_module_state, module_state
from .storage.recipes import stored_recipe
from .storage.spaces import space_from_plain, space_to_plain
from .storage.undo import all_or_nothing
from .torch_modes import in_default_modes
from .transitions import Transitions
from .trees import map_arrays

UncertaintyWeight = Annotated[
    float, Field(ge=-1e6, le=1e6), about("reward for a unit of uncertainty: below 0 is pessimistic")
]

_OUTCOME_FIT_STEPS = 1_000
_WORST_MISS = 3.0  # standard deviations, which normal noise hardly ever passes


class Prediction(NamedTuple):
    """The next observation's mean, and its variances due to the model's ignorance and to the task's own noise."""

    mean: Any
    epistemic: Any
    aleatoric: Any


class WorldModel:
    """A dynamics model with a reward and a termination. ``make_model`` builds one, and describes its arguments."""

    @in_default_modes
    def __init__(
        self,
        recipe: Recipe,
        observation_space: gym.Space,
        action_space: gym.Space,
        reward: Outcome | None,
        termination: Outcome | None,
        holdout: float,
        seed: int | None,
        device: torch.device,
        limits: bool = True,
    ) -> None:
        if not isinstance(observation_space, gym.spaces.Box) or is_image(observation_space):
            raise TypeError(f"a model needs Box observations that are not images, not {observation_space}")
        self.observation_space = observation_space
        self.action_space = action_space
        self.device = device
        self.version = 0  # rises whenever the model learns
        self.recipe = recipe
        self._reward = reward
        self._termination = termination
        self._learns_outcomes = reward is None or termination is None
        self.holdout = holdout
        with private_randomness(seed) as generator:
            self.featurizer = Featurizer(observation_space, action_space, device, generator)
            self.context = self.featurizer.context
            self.dynamics: DynamicsModel = recipe.build(self.context).to(device).eval()
            self.outcomes = Outcomes(self.context, self.dynamics.pool.capacity, limits)
        self._held_out = HeldOut(self.context).to(device)
        self._queue: list[Batch] = []  # one column, if anything waits
        self.networks = torch.nn.ModuleDict(
            {"dynamics": self.dynamics, "outcomes": self.outcomes, "held_out": self._held_out}
        )

    def fit(self, transitions: Transitions, steps: int | None = None) -> dict[str, float]:
        """Train at length, and return metrics.

        :param transitions: a dataset, which takes the place of all earlier data. No update replaces it
        :param steps: gradient steps; by default the model's ``fit_steps``
        """
        if steps is None:
            steps = self.dynamics.fit_steps
        return self._learn(transitions, steps, forget=True, keep=True)

    def update(
        self, transitions: Transitions | None = None, steps: int | None = None, *, keep: bool = False
    ) -> dict[str, float]:
        """Train a little more, and return metrics.

        :param transitions: to add to the earlier ones, after any that are queued
        :param steps: gradient steps; by default the model's ``train_steps``
        :param keep: store them as ``fit`` does. Otherwise they take the place of the oldest, beyond ``pool_size``
        """
        if steps is None:
            steps = self.dynamics.train_steps
        return self._learn(transitions, steps, forget=False, keep=keep)

    @in_default_modes
    def queue(self, transitions: Transitions) -> None:
        """Set transitions aside for the next ``update``.

        :param transitions: they are saved with the model until then
        """
        batch = Batch.concatenate([*self._queue, self.featurizer(transitions).column()])
        self._require_room(batch)
        self._queue = [batch]

    @property
    def queued(self) -> int:
        """The transitions that wait for the next ``update``."""
        return sum(len(batch.obs) for batch in self._queue)

    @property
    def has_forgotten(self) -> bool:
        """Whether any transition has made way for a later one."""
        return any(pool.added > pool.capacity for pool in (self.dynamics.pool, self._held_out))

    @in_default_modes
    def holds(self, obs: np.ndarray) -> np.ndarray:
        """Whether each observation begins a transition of the model's data.

        :param obs: n observations
        """
        width = self.context.obs_dim
        stores = [self.dynamics.pool.rows, self._held_out.rows, *(batch.obs[:, 0] for batch in self._queue)]
        known = torch.cat([rows[:, :width] for rows in stores]).numpy(force=True)
        asked = np.ascontiguousarray(obs, np.float32).reshape(-1, width)
        whole_row = np.dtype((np.void, 4 * width))
        return np.isin(asked.view(whole_row), known.view(whole_row))[:, 0]

    @in_default_modes
    def predict(self, obs: Any, action: Any) -> Prediction:
        """The next observation's ``mean``, and its ``epistemic`` and ``aleatoric`` variances.

        :param obs: arrays or tensors with any leading axes, which are answered in kind
        :param action: one for each observation, as the env takes it
        """
        with torch.set_grad_enabled(torch.is_grad_enabled() and torch.is_tensor(obs)):
            flat_obs, flat_action = self._flat(obs, action)
            mean, epistemic, aleatoric = self.dynamics.moments(self.dynamics.inputs(flat_obs, flat_action))
            variances = (variance * self.dynamics.y_spread**2 for variance in (epistemic, aleatoric))
            return Prediction(*(_like(obs, part) for part in (self.dynamics.successor(flat_obs, mean), *variances)))

    @in_default_modes
    def log_likelihood(self, transitions: Transitions) -> Any:
        """The log-density of each ``next_obs``, shaped (steps, envs); 0 where an entry is not valid.

        :param transitions: of arrays or tensors, which are answered in kind
        """
        self._require_fitted()
        batch = self.featurizer(transitions)
        with torch.no_grad():
            values = self.dynamics.log_prob(*self.dynamics.examples(batch)) - self.dynamics.y_scale.log().sum()
        values = values.view(batch.shape).where(batch.valid, 0)
        if torch.is_tensor(transitions.obs):
            return values
        return values.numpy(force=True)

    @in_default_modes
    def draw(self, n: int) -> torch.Tensor:
        """Models from the posterior, for particles to keep. They hold until the model next learns.

        :param n: how many
        """
        self._require_fitted()
        return self.dynamics.draw(n)

    @in_default_modes
    def sample(self, obs: Any, action: Any, draws: torch.Tensor | None = None) -> Any:
        """A next observation for each row, with fresh noise. Differentiable, on tensors.

        :param obs: arrays or tensors with any leading axes, which are answered in kind
        :param action: one for each observation, as the env takes it
        :param draws: one from ``draw`` for each observation; by default new ones
        """
        with torch.set_grad_enabled(torch.is_grad_enabled() and torch.is_tensor(obs)):
            flat_obs, flat_action = self._flat(obs, action)
            if draws is None:
                draws = self.draw(len(flat_obs))
            if len(draws) != len(flat_obs):
                raise ValueError(f"there are {len(draws)} draws for {len(flat_obs)} observations")
            y = self.dynamics.sample(self.dynamics.inputs(flat_obs, flat_action), draws)
            return _like(obs, self.dynamics.successor(flat_obs, y))

    @in_default_modes
    def outcome(self, obs: Any, action: Any, next_obs: Any) -> tuple[Any, Any]:
        """The reward and the termination flag, each (n,).

        :param obs: n observations, as arrays or tensors, which are answered in kind
        :param action: n actions, as the env takes them
        :param next_obs: where they led
        """
        if not torch.is_tensor(obs):
            obs, next_obs = (torch.as_tensor(part, dtype=torch.float32, device=self.device) for part in (obs, next_obs))
            action = map_arrays(lambda array: torch.as_tensor(array, device=self.device), action)
            return tuple(part.numpy(force=True) for part in self.outcome(obs, action, next_obs))
        flat_obs, flat_action = self._flat(obs, action)
        if self._learns_outcomes:
            reward, terminated = self.outcomes(flat_obs, flat_action, next_obs.reshape(flat_obs.shape))
            reward = self.outcomes.plausible(reward)
        if self._reward is not None:
            reward = given_outcome("reward", self._reward, obs, action, next_obs)
        if self._termination is not None:
            terminated = given_outcome("termination", self._termination, obs, action, next_obs)
        return reward.to(self.device).float(), terminated.to(self.device).bool()

    @in_default_modes
    def uncertainty(self, obs: torch.Tensor, action: Any) -> torch.Tensor:
        """The epistemic standard deviation, as a root mean square over standardised features, (n,).

        :param obs: a tensor of n observations
        :param action: n actions, as the env takes them
        """
        return self.flat_uncertainty(*self._flat(obs, action))

    def flat_uncertainty(self, flat_obs: torch.Tensor, flat_action: torch.Tensor) -> torch.Tensor:
        return (self.dynamics.epistemic(self.dynamics.inputs(flat_obs, flat_action)).mean(-1) + 1e-20).sqrt()

    @in_default_modes
    def held_out_uncertainty(self) -> torch.Tensor:
        """``uncertainty`` on the real transitions that were kept out of training."""
        obs, action, _ = self._held_out.transitions()
        if not len(obs):
            return obs.new_zeros(0)
        return self.flat_uncertainty(obs, action)

    @in_default_modes
    def first_step_uncertainty(self, n: int) -> torch.Tensor:
        """``uncertainty`` on n states of the training data, each with the action of another transition."""
        obs = self.real_observations(n).reshape(n, -1)
        others = self.dynamics.pool.rows[self.dynamics.random_rows(n)]
        return self.flat_uncertainty(obs, others[:, self.context.obs_dim : self.dynamics.raw_dim])

    @torch.no_grad()
    @in_default_modes
    def unexplained(self) -> float | None:
        """The share of the variance that the model misses on held-out transitions, from 0 to 1; None without any.

        It is the reward's share or the mean of the features' shares, whichever is worse. A feature is left out if it
        cannot be predicted and nothing else depends on it, and no one miss of a feature counts for over three standard
        deviations.
        """
        if not len(self._held_out.rows):
            return None
        squared_errors = self._held_out.squared_errors(self.dynamics)
        left_out = irrelevant_noise(squared_errors.mean(0), self.dynamics, self._outcomes_under_any_action)
        # Uncapped, one collision would outweigh hundreds of transitions that were predicted well.
        errors = squared_errors.clamp(max=_WORST_MISS**2).mean(0)
        features = missed_share(errors, self.dynamics, left_out)
        if self._reward:
            return features
        return min(1.0, max(features, self.outcomes.reward_error(self._held_out.rows)))

    def _outcomes_under_any_action(self, flat_obs: torch.Tensor, flat_next_obs: torch.Tensor) -> torch.Tensor:
        """Rewards and endings as (n, 2), under the same random actions at every call.

        A user's function takes actions in the env's own form, which the model's data does not keep.
        """
        actions = batch_space(self.action_space, len(flat_obs))
        actions.seed(0)
        action = map_arrays(lambda array: torch.as_tensor(array, device=self.device), actions.sample())
        shape = (-1, *self.observation_space.shape)
        reward, terminated = self.outcome(flat_obs.reshape(shape), action, flat_next_obs.reshape(shape))
        return torch.stack([reward, terminated.float()], -1)

    def require_uncertainty(self, option: str) -> None:
        if not self.dynamics.has_epistemic:
            name = type(self.dynamics).__name__
            raise ValueError(f"{option} needs epistemic variance, which {name} lacks: try 'ensemble'")

    @property
    def training_states(self) -> torch.Tensor:
        """The observations that begin the training data's transitions, as flat rows."""
        return self.dynamics.pool.rows[:, : self.context.obs_dim]

    def real_observations(self, n: int) -> torch.Tensor:
        """n observations, drawn from the training data."""
        self._require_fitted()
        return self.training_states[self.dynamics.random_rows(n)].reshape(n, *self.observation_space.shape)

    def use_dynamics(self, recipe: Recipe, dynamics: DynamicsModel) -> None:
        """Replace the dynamics model by another of the same context."""
        self.recipe = recipe
        self.dynamics = self.networks["dynamics"] = dynamics.to(self.device).eval()

    def reseed(self, seed: int) -> None:
        """Restart the random numbers behind training and sampling."""
        self.context.generator.manual_seed(hashed_seeds(seed)[0])

    def save(self, path: PathLike) -> None:
        """Write the whole state, data included.

        :param path: one file, which is replaced atomically
        """
        content = {
            "model": self.recipe.to_plain(),
            "observation_space": space_to_plain(self.observation_space),
            "action_space": space_to_plain(self.action_space),
            "functions": {"reward": bool(self._reward), "termination": bool(self._termination)},
            "holdout": self.holdout,
            "limits": self.outcomes.has_limits,
            "state": self.state_dict(),
        }
        model_files.write_model(path, content)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        model: type[DynamicsModel] | None = None,
        reward: Outcome | None = None,
        termination: Outcome | None = None,
        device: str | torch.device = "cpu",
        options: Mapping[str, Any] | None = None,
    ) -> "WorldModel":
        """Read a saved model. A file holds no code, so that is passed again.

        :param path: what ``save`` wrote
        :param model: the dynamics model's class, if it is not registered
        :param reward: the reward function, if it had one
        :param termination: the termination function, if it had one
        :param device: where to run it
        :param options: those of the model's options that were code
        """
        saved = model_files.read_model(path)
        for name, function in (("reward", reward), ("termination", termination)):
            if saved["functions"][name] and function is None:
                raise ValueError(f"{path} had a {name} function, which a file cannot hold: pass {name}= again")
        recipe = stored_recipe("model", saved["model"], model, options)
        spaces = space_from_plain(saved["observation_space"]), space_from_plain(saved["action_space"])
        world = cls(recipe, *spaces, reward, termination, saved["holdout"], 0, usable_device(device), saved["limits"])
        with checkpoint.fitting(path, f"model {recipe.name!r}"):
            world.load_state_dict(saved["state"])
        return world

    @in_default_modes
    def _learn(self, transitions: Transitions | None, steps: int, forget: bool, keep: bool) -> dict[str, float]:
        steps = checked("steps", TrainSteps, steps)
        parts = [] if forget else list(self._queue)
        if transitions is not None:
            parts.append(self.featurizer(transitions).column())
        needs_data = forget or not self.dynamics.fitted
        if not parts or (needs_data and not any(len(part.obs) for part in parts)):
            raise ValueError("there are no valid transitions to learn from")
        batch = Batch.concatenate(parts)
        if not keep:
            self._require_room(batch)
        with all_or_nothing(self.networks, self.state_dict(), self.load_state_dict):
            if forget:
                self._forget_data()
            self._queue = []
            held = self._held_out.take(batch, self.holdout, leave_one=not self.dynamics.fitted)
            fresh = batch[~held]
            if keep:
                self.dynamics.keep(fresh)
                fresh = fresh[:0]
            metrics = run_update(self.dynamics, f"learn() of model {self.recipe.name!r}", fresh, steps)
            if self._learns_outcomes:
                share = steps / max(self.dynamics.fit_steps, 100)  # of a whole fit
                self.outcomes.add(batch, torch.as_tensor(held, device=self.device), keep)
                if self._reward is None or self.outcomes.has_endings:
                    metrics |= self.outcomes.learn(math.ceil(share * _OUTCOME_FIT_STEPS))
        self.version += 1
        if len(self._held_out.rows):
            metrics["held_out_error"] = float(self._held_out.squared_errors(self.dynamics).mean())
        return metrics

    def _require_room(self, batch: Batch) -> None:
        room = min(self.dynamics.pool.ring_size, self.outcomes.pool.ring_size)
        if len(batch.obs) > room:
            raise ValueError(
                f"an update of {len(batch.obs):,} transitions would lose all but the last {room:,}: raise pool_size, "
                "update more often, or give a dataset to fit() or to update(keep=True)"
            )

    def _forget_data(self) -> None:
        for store in (self.dynamics.pool, self.dynamics.units, self.outcomes.pool, self.outcomes.units, self._held_out):
            store.clear()

    def _flat(self, obs: Any, action: Any) -> tuple[torch.Tensor, torch.Tensor]:
        self._require_fitted()
        shape = self.observation_space.shape
        obs = torch.as_tensor(obs, dtype=torch.float32, device=self.device)
        if obs.shape[obs.ndim - len(shape) :] != shape:
            raise ValueError(f"obs has shape {tuple(obs.shape)}, which does not end in its space's {shape}")
        flat_obs = obs.reshape(-1, self.context.obs_dim)
        flat_action = self.featurizer.actions(action, tuple(obs.shape[: obs.ndim - len(shape)]))
        for name, values in (("obs", flat_obs), ("action", flat_action)):
            if not values.isfinite().all():
                raise ValueError(f"{name} of row {int((~values.isfinite()).nonzero()[0, 0])} is NaN or infinite")
        return flat_obs, flat_action

    def _require_fitted(self) -> None:
        if not self.dynamics.fitted:
            raise RuntimeError("the model has seen no data: call fit() first")

    def state_dict(self) -> dict[str, Any]:
        return {
            "modules": module_state(self.networks),
            "generator": self.context.generator.get_state(),
            "version": self.version,
            "queue": [vars(batch.raw) for batch in self._queue],
        }

    @in_default_modes
    def load_state_dict(self, state: dict[str, Any]) -> None:
        load_module_state(self.networks, state["modules"])
        self.context.generator.set_state(state["generator"])
        self.version = state["version"]
        self._queue = [self.featurizer(Transitions(**fields)) for fields in state["queue"]]


def make_model(
    model: str | type[DynamicsModel],
    observation_space: gym.Space,
    action_space: gym.Space,
    *,
    reward: Outcome | None = None,
    termination: Outcome | None = None,
    holdout: float = 0.1,
    limits: bool = True,
    seed: int | None = None,
    device: str | torch.device = "cpu",
    options: Mapping[str, Any] | None = None,
    **loose_options: Any,
) -> WorldModel:
    """A model of a task, to be fitted to its transitions.

    :param model: a dynamics model's name or class
    :param observation_space: a Box that is no image
    :param action_space: any that a bonus takes
    :param reward: ``reward(obs, action, next_obs)``, from tensors of n rows to n values; if None, it is learned
    :param termination: the same for the end of an episode
    :param holdout: the share of transitions kept out of training, to measure the model's error
    :param limits: learn termination as limits on single features, where those explain it
    :param seed: of its weights, its training and its samples
    :param device: where to run it
    :param options: the model's options
    :param loose_options: shorthand for those
    """
    with other_keywords(make_model):
        recipe = Recipe.of("model", model, options, **loose_options)
    return WorldModel(
        recipe,
        observation_space,
        action_space,
        checked("reward", Callable | None, reward),
        checked("termination", Callable | None, termination),
        checked("holdout", Share, holdout),
        checked("seed", Seed | None, seed),
        usable_device(device),
        checked("limits", bool, limits),
    )


def check_model_settings(model: str | type[DynamicsModel], keywords: dict[str, Any]) -> None:
    """Raise for a wrong name or option now, for a caller that learns its spaces later."""
    arguments = inspect.signature(make_model).bind(model, None, None, **keywords).arguments
    with other_keywords(make_model):
        Recipe.of("model", model, arguments.get("options"), **arguments.get("loose_options", {}))


def _like(obs: Any, flat: torch.Tensor) -> Any:
    if torch.is_tensor(obs):
        return flat.reshape(obs.shape)
    return flat.numpy(force=True).reshape(np.shape(obs))
