"""A controller from very little experience, by differentiating through an uncertain model."""

import copy
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Annotated, Any, TypedDict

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
from ..plugins.seeding import private_randomness
from ..storage import checkpoint, model_files
from ..storage.files import PathLike
from ..storage.modules import load_module_state, module_state
from ..storage.recipes import stored_recipe
from ..storage.undo import all_or_nothing
from ..torch_modes import in_default_modes
from ..transitions import Transitions
from ..world_model import WorldModel
from .choices import (
    GENERAL,
    GENERAL_MODEL,
    Method,
    challenger,
    has_doubled,
    likeliest_model,
    suitable_methods,
    training_data,
)
from .controllers.base import Controller, ControllerContext
from .costs.base import Cost, CostFunction
from .endings import Endings
from .from_dataset import OpenOptions, dataset_of, first_observations, open_options, tuned_recipes, with_options
from .planners.base import Forecast, Planner, Problem, are_close, keep_best, make_planner, repeatable_forecast
from .shaped_cost import ShapedCost, never
from .task import LEARNED, Task
from .trials import Trial, has_enough_random_trials, lookahead, needs_a_restart, next_random_scale, steps_of

_TRIAL_STEPS = 1_000
_FIRSTS = 2_000  # first observations of trials that are kept


class _Settings(TypedDict):
    restarts: int | None
    trial_steps: int | None
    random_trials: int | None
    random_scale: float | None
    left_open: OpenOptions
    chooses_model: bool
    chooses_method: bool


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
        settings = _Settings(
            restarts=checked("restarts", Annotated[int, Field(ge=0, le=1_000)] | None, restarts),
            trial_steps=checked("trial_steps", Count | None, trial_steps),
            random_trials=checked("random_trials", SmallCount | None, random_trials),
            random_scale=checked("random_scale", Fraction | None, random_scale),
            left_open=open_options(recipes, model=model_options or {}, rollout=rollout_options or {}),
            chooses_model=not (model or model_options or rollout),  # since a planner may need a certain model
            chooses_method=not (rollout or rollout_options or controller or controller_options),
        )
        self._build(task, recipes, settings, checked("seed", Seed | None, seed), usable_device(device))

    @in_default_modes
    def learn(self, trials: int, *, progress: bool = True) -> "PolicySearch":
        """Play real episodes. After each, fit the model and search.

        :param trials: how many
        :param progress: show a progress bar
        """
        if self.env is None:
            raise ValueError("learn() needs an env: pass one in place of the spaces, or to load(); or use fit()")
        steps = self._settings["trial_steps"] or time_limit(self.env) or _TRIAL_STEPS
        # What kept a plan within a dataset would keep trials from exploring.
        self._use({"rollout": with_options(self.recipes["rollout"], self._settings["left_open"]["rollout"])})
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
        rows = self.model.featurizer(batch).column()
        with self._all_or_nothing():
            self._end_choices()
            self._use(tuned_recipes(self.recipes, self._settings["left_open"], rows, self._probe_model))
            self.model.fit(batch)
            self._firsts.clear()
            self._firsts.keep(first_observations(self.model.featurizer(batch)))
            self._problem.controller.load_state_dict(self._new_controller().state_dict())
            self._problem.starts = self._problem.starts[:0]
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
            action = self._problem.controller(rows.flatten(1).to(self.model.device)).numpy(force=True)
        lead = np.shape(observation)[: np.ndim(observation) - len(observations.shape)]
        return np.clip(action.reshape(lead + actions.shape).astype(actions.dtype), actions.low, actions.high), None

    @in_default_modes
    def forecast(self, starts: Any = None, horizon: int | None = None) -> Forecast:
        """The model's prediction under the controller: arrays ``mean``, ``sd`` and ``cost``. It changes nothing.

        :param starts: one observation or many; by default where plans start
        :param horizon: steps to predict; by default those of a plan
        """
        self._require_searched()
        problem = replace(self._problem, horizon=checked("horizon", Count | None, horizon) or self._task.horizon)
        if starts is not None:
            rows = checked_observations("starts", starts, self._task.observation_space)
            warn_if_outside("starts", rows, self._task.observation_space)
            problem.starts = problem.starts.new_tensor(rows).flatten(1)
        mean, sd, cost = (part.float().numpy(force=True) for part in repeatable_forecast(self._planner, problem))
        shape = (-1, *self._task.observation_space.shape)
        return Forecast(mean.reshape(shape), sd.reshape(shape), cost)

    def save(self, path: PathLike) -> None:
        """Write the controller, the model and its data.

        :param path: one file, which is replaced atomically
        """
        content = {
            "task": self._task.to_plain(),
            **{kind: recipe.to_plain() for kind, recipe in self.recipes.items()},
            "settings": self._settings,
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
        self, task: Task, recipes: dict[str, Recipe], settings: _Settings, seed: int | None, device: torch.device
    ) -> None:
        self._task = task
        self._settings = settings
        self.recipes = recipes
        self.history: list[Trial] = []
        spaces = task.observation_space, task.action_space
        if task.cost == LEARNED:
            self.model = WorldModel(recipes["model"], *spaces, None, None, holdout=0.0, seed=seed, device=device)
            self._problem = Problem(self._new_controller(), Endings.of(self.model.outcomes).learned_cost, task.horizon)
        else:
            cost = ShapedCost(task.cost, *spaces)
            self.model = WorldModel(recipes["model"], *spaces, cost.reward, None, 0.0, seed, device)
            cost.try_out(device)
            self._problem = Problem(self._new_controller(), cost, task.horizon, expected_cost=cost.expected)
        self._firsts = Pool(_FIRSTS, self.model.context.obs_dim).to(device)
        self._planner = make_planner(recipes["rollout"], self.model, self._problem)

    def _use(self, recipes: Mapping[str, Recipe]) -> None:
        """Replace the model and the planner by untrained ones, where their recipes differ."""
        changed = {kind for kind, recipe in recipes.items() if recipe != self.recipes[kind]}
        self.recipes = {**self.recipes, **recipes}
        if "model" in changed:
            with private_randomness(self._new_seed()):
                self.model.use_dynamics(recipes["model"], recipes["model"].build(self.model.context))
        if "rollout" in changed:
            self._planner = make_planner(recipes["rollout"], self.model, self._problem)

    def _probe_model(self, recipe: Recipe) -> WorldModel:
        """One that learns no reward, to try options on."""
        spaces = self._task.observation_space, self._task.action_space
        return WorldModel(recipe, *spaces, never, never, 0.0, self._new_seed(), self.model.device)

    def _trial(self, env: gym.Env, most: int) -> None:
        rng = np.random.default_rng(self._new_seed())
        is_random = not self._searched or self._has_nothing_to_seek()

        def act(obs: Any, first: bool) -> np.ndarray:
            if not is_random:
                return self.predict(obs)[0]
            return self._task.random_action(rng, self._settings["random_scale"] or next_random_scale(self.history))

        steps = []
        for step in islice(play(env, act, self._new_seed()), most):
            steps.append(step)
            if step.summary:
                break
        batch = as_transitions(steps)
        self._learn_from(batch)
        self._firsts.add(first_observations(self.model.featurizer(batch)))
        self.history.append(Trial(len(steps), float(batch.reward.sum()), bool(batch.terminated.any()), None))
        if self._is_time_to_search():
            with self._all_or_nothing():  # an interruption loses no experience
                if self._settings["chooses_model"] and (not self._searched or has_doubled(self.history)):
                    self._choose_model()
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
        if self._settings["random_trials"]:
            return len(self.history) >= self._settings["random_trials"]
        return has_enough_random_trials(self.history, self._task.horizon)

    def _choose_model(self) -> None:
        data = training_data(self.model)
        recipe = likeliest_model(data, self._task.angles, self._probe_model)
        if recipe != self.recipes["model"]:
            self._use_model(recipe)
            self.model.dynamics.update(self.model.featurizer(data[-self.model.dynamics.pool.ring_size :]), 1)

    def _search(self, online: bool) -> float:
        """Returns the predicted cost of the controller that it leaves."""
        is_first = not self._searched
        data = self.model.training_states
        starts = self._task.start_states(self._firsts.rows, data, self.model.context.generator, online)
        self._problem.starts = starts.clone()
        self._note_endings()
        if not self._settings["chooses_method"]:
            return self._improve(online, is_first)
        spread_is_known = len(starts) > 1 or not isinstance(self._task.starts, str)
        close = spread_is_known and are_close(starts, self.model.dynamics)
        methods = suitable_methods(self.history, self._task.horizon, close)
        if is_first:
            self._use_method(methods[0])
        cost = self._improve(online, is_first)
        others = [method for method in methods if method.rollout != self.recipes["rollout"].name]
        if method := challenger(self.history, self._task.horizon, others):
            give_up = self._way_back()
            self._use_method(method)
            if (its_cost := self._improve(online, is_new=True)) < cost:
                return its_cost
            give_up()
        return cost

    def _end_choices(self) -> None:
        """What trials chose may not suit a dataset, so the general parts take its place for good."""
        if self._settings["chooses_model"]:
            self._use_model(Recipe.of("model", GENERAL_MODEL, angles=self._task.angles))
        if self._settings["chooses_method"] and self.recipes["rollout"].name != GENERAL.rollout:
            self._use_method(GENERAL)
        self._settings["chooses_model"] = False
        self._settings["chooses_method"] = False

    def _use_model(self, recipe: Recipe) -> None:
        self._use({"model": recipe})
        self._leave_open("model")

    def _use_method(self, method: Method) -> None:
        """With an untrained controller."""
        self.recipes = self.recipes | method.recipes()
        self._problem = replace(self._problem, controller=self._new_controller())
        self._planner = make_planner(self.recipes["rollout"], self.model, self._problem)
        self._leave_open("rollout")

    def _leave_open(self, kind: str) -> None:
        """The user gave no option of a part that was chosen, so a later ``fit`` may choose them."""
        self._settings["left_open"] = {**self._settings["left_open"], **open_options(self.recipes, **{kind: ()})}

    def _improve(self, online: bool, is_new: bool) -> float:
        """Keep what the model prefers of the controller, its improvement, and new ones. Returns its cost."""
        problem = self._problem
        data = self.model.training_states
        if is_new:
            problem.controller.units.update(data)  # once only, since new units would make it another controller
        if self._has_nothing_to_seek():
            warnings.warn(
                "every reward so far is the same, so there is nothing to search for: give a cost=, or more data",
                stacklevel=2,
            )
            return keep_best(self._planner, problem, [], problem.horizon)
        restarts = self._settings["restarts"]
        if restarts is None:
            restarts = 1 if not online or needs_a_restart(self.history) else 0
        newcomers = [self._new_controller() for _ in range(restarts)]
        for newcomer in newcomers:
            newcomer.units.update(data)
        steps = lookahead(self.history, problem.horizon) if online else problem.horizon
        return keep_best(self._planner, problem, [copy.deepcopy(problem.controller), *newcomers], steps)

    def _note_endings(self) -> None:
        endings = Endings.of(self.model.outcomes)
        if self._task.cost == LEARNED:
            self._problem = endings.with_learned_cost(self._problem)
        else:
            self._problem = endings.with_given_cost(self._problem)

    def _has_nothing_to_seek(self) -> bool:
        """While every reward is the same and nothing ends an episode, all controllers are as good."""
        outcomes = self.model.outcomes
        return self._task.cost == LEARNED and not outcomes.has_endings and not outcomes.has_varied

    def _new_controller(self) -> Controller:
        context = ControllerContext(
            **self.model.context.shared(),
            angles=self._task.angles,
            sine_squashing=self.recipes["rollout"].cls.sine_squashing,
        )
        with private_randomness(self._new_seed()):
            return self.recipes["controller"].build(context).to(self.model.device)

    def _new_seed(self) -> int:
        return int(self.model.context.randint(2**31))

    @property
    def _searched(self) -> bool:
        return len(self._problem.starts) > 0

    def _require_searched(self) -> None:
        if not self._searched:
            raise RuntimeError(
                "there is no controller yet: the first trials are random, so train longer, or call fit()"
            )

    @contextmanager
    def _all_or_nothing(self) -> Iterator[None]:
        go_back = self._way_back()

        def restore(state: dict[str, Any]) -> None:
            go_back()
            self._restore(state)

        with all_or_nothing(self.model.networks, self._state(), restore):
            yield

    def _way_back(self) -> Callable[[], None]:
        """A function that puts the present parts back, in place of any that replace them."""
        parts = self.recipes, self._settings.copy(), self._problem, self._planner
        dynamics = self.model.dynamics

        def go_back() -> None:
            self.recipes, self._settings, self._problem, self._planner = parts
            self.model.use_dynamics(self.recipes["model"], dynamics)

        return go_back

    def _state(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "controller": dict(self._problem.controller.state_dict()),
            "rollout": module_state(self._planner),
            "starts": self._problem.starts,
            "firsts": self._firsts.get_extra_state(),
            "history": [list(trial) for trial in self.history],
        }

    @in_default_modes
    def _restore(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self._problem.controller.load_state_dict(state["controller"])
        load_module_state(self._planner, state["rollout"])
        self._problem.starts = state["starts"].to(self.model.device)
        self._firsts.set_extra_state(state["firsts"])
        self.history = [Trial(*trial) for trial in state["history"]]
        self._note_endings()
