"""A controller from very little experience, by differentiating through an uncertain model."""

import copy
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field
from tqdm.auto import tqdm

from ..data.collect import as_transitions, one_env, play, time_limit
from ..data.spaces import checked_observations, warn_if_outside
from ..models.base import DynamicsModel
from ..nn.pool import Pool
from ..options import Count, Fraction, Seed, SmallCount, checked
from ..plugins.context import usable_device
from ..plugins.recipe import Recipe
from ..storage import checkpoint, model_files
from ..storage.files import PathLike
from ..storage.recipes import stored_recipe
from ..storage.undo import all_or_nothing
from ..torch_modes import in_default_modes
from ..transitions import Transitions
from ..world_model import WorldModel
from .choices import GENERAL, GENERAL_MODEL, challenger, has_doubled, suitable_methods
from .controllers.base import Controller
from .costs.base import Cost, CostFunction
from .from_dataset import dataset_of, first_observations, open_options
from .parts import Parts, Settings
from .planners.base import Forecast, Planner, are_close, keep_best, repeatable_forecast
from .task import LEARNED, Task
from .trials import Trial, has_enough_random_trials, lookahead, needs_a_restart, next_random_scale, steps_of

_TRIAL_STEPS = 1_000
_FIRSTS = 2_000  # first observations of trials that are kept


class PolicySearch:
    """PILCO (Deisenroth and Rasmussen 2011), and policy search through Bayesian networks (Depeweg et al. 2017).

    :param env: a Gymnasium env or id; for offline use, ``(observation_space, action_space)`` will do
    :param model: a dynamics model's name or class. By default trials choose it; where they cannot, it is ``"gp"``
    :param rollout: the planner: ``"particles"``, ``"moments"``, ``"guided"``, ``"evolution"``, or another one's name or
        class. By default trials choose it with the controller; where they cannot, it is ``"particles"``
    :param controller: ``"rbf"``, ``"linear"``, ``"mlp"``, or another one's name or class; where not chosen, ``"rbf"``
    :param horizon: steps to plan for; by default 40, or the episode's length up to 100 if the task has its own cost
    :param cost: a differentiable ``cost(obs, action, next_obs)`` from n rows to n values, a cost's name or class,
        or ``"learned"`` for minus the learned reward; by default the task's own cost if it has one, or else the learned
    :param starts: where plans start: observations, ``"episodes"``, ``"data"``, ``"space"`` or ``"auto"``
    :param angles: the observation's features that are angles; by default those that the task names
    :param restarts: new controllers that each search trains beside the present one; by default 1 in ``fit`` and
        after a trial that terminated within 20 steps
    :param trial_steps: the most steps in a real episode; by default the env's time limit, or else 1,000
    :param random_trials: episodes of random actions before the first search, unless ``fit`` came first; by default
        one, or if they terminate, up to 10 that hold a horizon's steps
    :param random_scale: the share of the action range that those use; by default all, and a fifth once one terminated
    :param seed: of the trials, the model and the search
    :param device: where to run it
    :param model_options: the model's options
    :param rollout_options: the planner's
    :param controller_options: the controller's
    :param cost_options: those of a cost that is given by its name or class
    """

    def __init__(
        self,
        env: gym.Env | str | tuple[gym.Space, gym.Space],
        *,
        model: str | type[DynamicsModel] | None = None,
        rollout: str | type[Planner] | None = None,
        controller: str | type[Controller] | None = None,
        horizon: int | None = None,
        cost: CostFunction | str | type[Cost] | None = None,
        starts: Any = "auto",
        angles: tuple[int, ...] | None = None,
        restarts: int | None = None,
        trial_steps: int | None = None,
        random_trials: int | None = None,
        random_scale: float | None = None,
        seed: int | None = None,
        device: str | torch.device = "cpu",
        model_options: Mapping[str, Any] | None = None,
        rollout_options: Mapping[str, Any] | None = None,
        controller_options: Mapping[str, Any] | None = None,
        cost_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.env = None if isinstance(env, tuple) else one_env(env)
        task = Task.of(
            self.env or env, cost=cost, cost_options=cost_options, angles=angles, starts=starts, horizon=horizon
        )
        of_the_task = {"angles": task.angles} if task.angles else {}
        recipes = {
            "model": Recipe.of("model", model or GENERAL_MODEL, model_options, **of_the_task),
            "controller": Recipe.of("controller", controller or GENERAL.controller, controller_options),
            "rollout": Recipe.of("planner", rollout or GENERAL.rollout, rollout_options),
        }
        settings = Settings(
            restarts=checked("restarts", Annotated[int, Field(ge=0, le=1_000)] | None, restarts),
            trial_steps=checked("trial_steps", Count | None, trial_steps),
            random_trials=checked("random_trials", SmallCount | None, random_trials),
            random_scale=checked("random_scale", Fraction | None, random_scale),
            left_open=open_options(recipes, model=model_options or {}, rollout=rollout_options or {}),
            chooses_model=not (model or model_options or rollout),  # since a planner may need a certain model
            chooses_method=not (rollout or rollout_options or controller or controller_options),
        )
        self._build(task, recipes, settings, checked("seed", Seed | None, seed), usable_device(device))

    @property
    def model(self) -> WorldModel:
        """The dynamics model, with its data."""
        return self._parts.model

    @property
    def recipes(self) -> dict[str, Recipe]:
        """The name and options of the ``"model"``, the ``"rollout"`` and the ``"controller"`` in use."""
        return self._parts.recipes

    @in_default_modes
    def learn(self, trials: int, *, progress: bool = True) -> "PolicySearch":
        """Play real episodes. After each, fit the model and search.

        :param trials: how many
        :param progress: show a progress bar
        """
        if self.env is None:
            raise ValueError("learn() needs an env: pass one in place of the spaces, or to load(); or use fit()")
        steps = self._parts.settings["trial_steps"] or time_limit(self.env) or _TRIAL_STEPS
        self._parts.suit_trials()
        with tqdm(range(checked("trials", Count, trials)), unit="trial", disable=not progress) as bar:
            for _ in bar:
                self._trial(self.env, steps)
                last = self.history[-1]
                total = steps_of(self.history)
                bar.set_postfix({"steps": total, "return": last.reward, "predicted cost": last.predicted_cost})
        return self

    @in_default_modes
    def fit(self, batch: Any) -> "PolicySearch":
        """Learn from a dataset, in place of any earlier data and controller.

        Options of the model and the planner that were not given are chosen from the dataset, and kept in ``recipes``.

        :param batch: ``Transitions``, an SB3 replay buffer, or a local Minari dataset or its id or folder
        """
        batch = dataset_of(batch, self.model)
        featurized = self.model.featurizer(batch)
        with self._all_or_nothing():
            self._parts.suit_dataset(featurized.column())
            self.model.fit(batch)
            self._firsts.clear()
            self._firsts.keep(first_observations(featurized))
            self._parts.problem.controller.load_state_dict(self._parts.new_controller().state_dict())
            self._parts.problem.starts = self._parts.problem.starts[:0]
            self._search(online=False)
        return self

    @in_default_modes
    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, None]:
        """The controller's actions, and None for a recurrent state, as in SB3.

        :param observation: one or many
        :param state: ignored
        :param episode_start: ignored
        :param deterministic: ignored, since the controller always is
        """
        observations = self._task.observation_space
        actions = self._task.action_space
        rows = torch.tensor(checked_observations("observation", observation, observations), dtype=torch.float32)
        self._require_searched()
        with torch.no_grad():
            action = self._parts.problem.controller(rows.flatten(1).to(self.model.device)).numpy(force=True)
        lead = np.shape(observation)[: np.ndim(observation) - len(observations.shape)]
        return np.clip(action.reshape(lead + actions.shape).astype(actions.dtype), actions.low, actions.high), None

    @in_default_modes
    def forecast(self, starts: Any = None, horizon: int | None = None) -> Forecast:
        """The model's prediction under the controller: arrays ``mean``, ``sd`` and ``cost``. It changes nothing.

        :param starts: one observation or many; by default where plans start
        :param horizon: steps to predict; by default those of a plan
        """
        self._require_searched()
        problem = replace(self._parts.problem, horizon=checked("horizon", Count | None, horizon) or self._task.horizon)
        if starts is not None:
            rows = checked_observations("starts", starts, self._task.observation_space)
            warn_if_outside("starts", rows, self._task.observation_space)
            problem.starts = problem.starts.new_tensor(rows).flatten(1)
        mean, sd, cost = (part.float().numpy(force=True) for part in repeatable_forecast(self._parts.planner, problem))
        shape = (-1, *self._task.observation_space.shape)
        return Forecast(mean.reshape(shape), sd.reshape(shape), cost)

    def save(self, path: PathLike) -> None:
        """Write the controller, the model and its data.

        :param path: one file, which is replaced atomically
        """
        content = {
            "task": self._task.to_plain(),
            **{kind: recipe.to_plain() for kind, recipe in self.recipes.items()},
            "settings": self._parts.settings,
            "state": self._state(),
        }
        model_files.write_search(path, content)

    @classmethod
    def load(
        cls,
        path: PathLike,
        env: gym.Env | str | None = None,
        *,
        cost: CostFunction | type[Cost] | None = None,
        model: type[DynamicsModel] | None = None,
        rollout: type[Planner] | None = None,
        controller: type[Controller] | None = None,
        device: str | torch.device = "cpu",
        model_options: Mapping[str, Any] | None = None,
        rollout_options: Mapping[str, Any] | None = None,
        controller_options: Mapping[str, Any] | None = None,
        cost_options: Mapping[str, Any] | None = None,
    ) -> "PolicySearch":
        """Read a saved search. A file holds no code, so that is passed again.

        :param path: what ``save`` wrote
        :param env: needed only to learn on, or for a cost that was its own
        :param cost: the cost, if it was a function or an unregistered class
        :param model: the model's class, if it is not registered
        :param rollout: likewise the planner's
        :param controller: likewise the controller's
        :param device: where to run it
        :param model_options: those of the model's options that were code
        :param rollout_options: likewise the planner's
        :param controller_options: likewise the controller's
        :param cost_options: likewise the cost's
        """
        saved = model_files.read_search(path)
        agent = cls.__new__(cls)
        agent.env = None if env is None else one_env(env)
        task = Task.from_plain(saved["task"], cost, cost_options, agent.env)
        recipes = {
            "model": stored_recipe("model", saved["model"], model, model_options),
            "controller": stored_recipe("controller", saved["controller"], controller, controller_options),
            "rollout": stored_recipe("planner", saved["rollout"], rollout, rollout_options),
        }
        agent._build(task, recipes, saved["settings"], seed=0, device=usable_device(device))  # noqa: SLF001
        with checkpoint.fitting(path, " or ".join(f"{each.kind} {each.name!r}" for each in recipes.values())):
            agent._restore(saved["state"])  # noqa: SLF001
        return agent

    def __repr__(self) -> str:
        model = self.recipes["model"].name
        rollout = self.recipes["rollout"].name
        controller = self.recipes["controller"].name
        return f"PolicySearch(model={model!r}, rollout={rollout!r}, controller={controller!r}, {self._task})"

    @in_default_modes
    def _build(
        self, task: Task, recipes: dict[str, Recipe], settings: Settings, seed: int | None, device: torch.device
    ) -> None:
        self._task = task
        self._parts = Parts(task, recipes, settings, seed, device)
        self._firsts = Pool(_FIRSTS, self.model.context.obs_dim).to(device)
        self.history: list[Trial] = []

    def _trial(self, env: gym.Env, most: int) -> None:
        rng = np.random.default_rng(self._parts.new_seed())
        is_random = not self._searched or self._has_nothing_to_seek()
        random_scale = self._parts.settings["random_scale"] or next_random_scale(self.history)

        def act(obs: Any, first: bool) -> np.ndarray:
            if not is_random:
                return self.predict(obs)[0]
            return self._task.random_action(rng, random_scale)

        steps = []
        for step in islice(play(env, act, self._parts.new_seed()), most):
            steps.append(step)
            if step.summary:
                break
        batch = as_transitions(steps)
        self._learn_from(batch)
        self._firsts.add(first_observations(self.model.featurizer(batch)))
        self.history.append(Trial(len(steps), float(batch.reward.sum()), bool(batch.terminated.any()), None))
        if self._is_time_to_search():
            with self._all_or_nothing():  # an interruption loses no experience
                if self._parts.settings["chooses_model"] and (not self._searched or has_doubled(self.history)):
                    self._parts.choose_model()
                self.model.update(batch[:0], self.model.dynamics.fit_steps)
                self.history[-1] = self.history[-1]._replace(predicted_cost=self._search(online=True))

    def _learn_from(self, episode: Transitions) -> None:
        """A step that terminates is often no sample of the dynamics: something crashed, or stopped within the step."""
        if not episode.terminated.any() or len(episode.obs) == 1:
            self.model.update(episode, 1)
            return
        ending = self.model.featurizer(episode)[-1:]
        self.model.update(episode[:-1], 1)
        self.model.outcomes.add(ending, held_out=~ending.valid[0], keep=False)

    def _is_time_to_search(self) -> bool:
        if self._searched:
            return True
        if self._parts.settings["random_trials"]:
            return len(self.history) >= self._parts.settings["random_trials"]
        return has_enough_random_trials(self.history, self._task.horizon)

    def _search(self, online: bool) -> float:
        """Returns the predicted cost of the controller that it leaves."""
        is_first = not self._searched
        data = self.model.training_states
        starts = self._task.start_states(self._firsts.rows, data, self.model.context.generator, online)
        self._parts.problem.starts = starts.clone()
        self._parts.note_endings()
        if not self._parts.settings["chooses_method"]:
            return self._improve(online, is_first)
        spread_is_known = len(starts) > 1 or not isinstance(self._task.starts, str)
        close = spread_is_known and are_close(starts, self.model.dynamics)
        methods = suitable_methods(self.history, self._task.horizon, close)
        if is_first:
            self._parts.use_method(methods[0])
        cost = self._improve(online, is_first)
        others = [method for method in methods if method.rollout != self.recipes["rollout"].name]
        if method := challenger(self.history, self._task.horizon, others):
            give_up = self._parts.way_back()
            self._parts.use_method(method)
            if (its_cost := self._improve(online, is_new=True)) < cost:
                return its_cost
            give_up()
        return cost

    def _improve(self, online: bool, is_new: bool) -> float:
        """Keep what the model prefers of the controller, its improvement, and new ones. Returns its cost."""
        problem = self._parts.problem
        data = self.model.training_states
        if is_new:
            problem.controller.units.update(data)  # once only, since new units would make it another controller
        if self._has_nothing_to_seek():
            warnings.warn(
                "every reward so far is the same, so there is nothing to search for: give a cost=, or more data",
                stacklevel=2,
            )
            return keep_best(self._parts.planner, problem, [], problem.horizon)
        restarts = self._parts.settings["restarts"]
        if restarts is None:
            restarts = 1 if not online or needs_a_restart(self.history) else 0
        newcomers = [self._parts.new_controller() for _ in range(restarts)]
        for newcomer in newcomers:
            newcomer.units.update(data)
        steps = lookahead(self.history, problem.horizon) if online else problem.horizon
        return keep_best(self._parts.planner, problem, [copy.deepcopy(problem.controller), *newcomers], steps)

    def _has_nothing_to_seek(self) -> bool:
        """While every reward is the same and nothing ends an episode, all controllers are as good."""
        outcomes = self.model.outcomes
        return self._task.cost == LEARNED and not outcomes.has_endings and not outcomes.has_varied

    @property
    def _searched(self) -> bool:
        return len(self._parts.problem.starts) > 0

    def _require_searched(self) -> None:
        if not self._searched:
            raise RuntimeError(
                "there is no controller yet: the first trials are random, so train longer, or call fit()"
            )

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        go_back = self._parts.way_back()

        def restore(state: dict[str, Any]) -> None:
            go_back()
            self._restore(state)

        with all_or_nothing(self.model.networks, self._state(), restore):
            yield

    def _state(self) -> dict[str, Any]:
        return {
            **self._parts.state_dict(),
            "firsts": self._firsts.get_extra_state(),
            "history": [list(trial) for trial in self.history],
        }

    @in_default_modes
    def _restore(self, state: dict[str, Any]) -> None:
        self._parts.load_state_dict(state)
        self._firsts.set_extra_state(state["firsts"])
        self.history = [Trial(*trial) for trial in state["history"]]
