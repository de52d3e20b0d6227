"""The model, controller and planner of a policy search, which trials or a dataset may replace."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypedDict

import torch

from ..data.batch import Batch
from ..plugins.recipe import Recipe
from ..plugins.seeding import private_randomness
from ..storage.modules import load_module_state, module_state
from ..world_model import WorldModel
from .choices import GENERAL, GENERAL_MODEL, Method, likeliest_model, training_data
from .controllers.base import Controller, ControllerContext
from .endings import Endings
from .from_dataset import OpenOptions, open_options, tuned_recipes, with_options
from .planners.base import Problem, make_planner
from .shaped_cost import ShapedCost, never
from .task import LEARNED, Task


class Settings(TypedDict):
    restarts: int | None
    trial_steps: int | None
    random_trials: int | None
    random_scale: float | None
    left_open: OpenOptions
    chooses_model: bool
    chooses_method: bool


class Parts:
    """``recipes`` says what each part is, and ``settings`` which of them are still to be chosen."""

    def __init__(
        self, task: Task, recipes: dict[str, Recipe], settings: Settings, seed: int | None, device: torch.device
    ) -> None:
        self._task = task
        self.recipes = recipes
        self.settings = settings
        spaces = task.observation_space, task.action_space
        if isinstance(task.cost, str):  # so it is learned
            self.model = WorldModel(recipes["model"], *spaces, None, None, holdout=0.0, seed=seed, device=device)
            self.problem = Problem(self.new_controller(), Endings.of(self.model.outcomes).learned_cost, task.horizon)
        else:
            cost = ShapedCost(task.cost, *spaces)
            self.model = WorldModel(recipes["model"], *spaces, cost.reward, None, holdout=0.0, seed=seed, device=device)
            cost.try_out(device)
            self.problem = Problem(self.new_controller(), cost, task.horizon, expected_cost=cost.expected)
        self.planner = make_planner(recipes["rollout"], self.model, self.problem)

    def new_seed(self) -> int:
        return int(self.model.context.randint(2**31))

    def new_controller(self) -> Controller:
        context = ControllerContext(
            **self.model.context.shared(),
            angles=self._task.angles,
            sine_squashing=self.recipes["rollout"].cls.sine_squashing,
        )
        with private_randomness(self.new_seed()):
            return self.recipes["controller"].build(context).to(self.model.device)

    def suit_trials(self) -> None:
        """What kept a plan within a dataset would keep trials from exploring."""
        self._use({"rollout": with_options(self.recipes["rollout"], self.settings["left_open"]["rollout"])})

    def suit_dataset(self, rows: Batch) -> None:
        """What trials chose may not suit a dataset, so the general parts take its place for good."""
        if self.settings["chooses_model"]:
            self._use_model(Recipe.of("model", GENERAL_MODEL, angles=self._task.angles))
        if self.settings["chooses_method"] and self.recipes["rollout"].name != GENERAL.rollout:
            self.use_method(GENERAL)
        self.settings["chooses_model"] = False
        self.settings["chooses_method"] = False
        self._use(tuned_recipes(self.recipes, self.settings["left_open"], rows, self._probe_model))

    def choose_model(self) -> None:
        """A new one takes over the data of the old."""
        data = training_data(self.model)
        recipe = likeliest_model(data, self._task.angles, self._probe_model)
        if recipe != self.recipes["model"]:
            self._use_model(recipe)
            self.model.dynamics.update(self.model.featurizer(data[-self.model.dynamics.pool.ring_size :]), 1)

    def use_method(self, method: Method) -> None:
        """With an untrained controller."""
        self.recipes = self.recipes | method.recipes()
        self.problem = replace(self.problem, controller=self.new_controller())
        self.planner = make_planner(self.recipes["rollout"], self.model, self.problem)
        self._leave_open("rollout")

    def note_endings(self) -> None:
        endings = Endings.of(self.model.outcomes)
        if self._task.cost == LEARNED:
            self.problem = endings.with_learned_cost(self.problem)
        else:
            self.problem = endings.with_given_cost(self.problem)

    def way_back(self) -> Callable[[], None]:
        """A function that puts the present parts back, in place of any that replace them."""
        present = self.recipes, self.settings.copy(), self.problem, self.planner
        dynamics = self.model.dynamics

        def go_back() -> None:
            self.recipes, self.settings, self.problem, self.planner = present
            self.model.use_dynamics(self.recipes["model"], dynamics)

        return go_back

    def state_dict(self) -> dict[str, Any]:
        return {
            "model": self.model.state_dict(),
            "controller": dict(self.problem.controller.state_dict()),
            "rollout": module_state(self.planner),
            "starts": self.problem.starts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.problem.controller.load_state_dict(state["controller"])
        load_module_state(self.planner, state["rollout"])
        self.problem.starts = state["starts"].to(self.model.device)
        self.note_endings()

    def _use(self, recipes: Mapping[str, Recipe]) -> None:
        """Replace the model and the planner by untrained ones, where their recipes differ."""
        changed = {kind for kind, recipe in recipes.items() if recipe != self.recipes[kind]}
        self.recipes = {**self.recipes, **recipes}
        if "model" in changed:
            with private_randomness(self.new_seed()):
                self.model.use_dynamics(recipes["model"], recipes["model"].build(self.model.context))
        if "rollout" in changed:
            self.planner = make_planner(recipes["rollout"], self.model, self.problem)

    def _use_model(self, recipe: Recipe) -> None:
        self._use({"model": recipe})
        self._leave_open("model")

    def _leave_open(self, kind: str) -> None:
        """The user gave no option of a part that was chosen, so a later ``fit`` may choose them."""
        self.settings["left_open"] = {**self.settings["left_open"], **open_options(self.recipes, **{kind: ()})}

    def _probe_model(self, recipe: Recipe) -> WorldModel:
        """One that learns no reward, to try options on."""
        spaces = self._task.observation_space, self._task.action_space
        return WorldModel(recipe, *spaces, never, never, holdout=0.0, seed=self.new_seed(), device=self.model.device)
