"""The base class of planners, and what they are asked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import nn

from ...models.base import DynamicsModel
from ...plugins.base import Plugin
from ...plugins.context import Context
from ...plugins.recipe import Recipe
from ...plugins.seeding import private_randomness, same_luck
from ...world_model import WorldModel
from ..controllers.base import Controller
from ..costs.base import CostFunction


class Forecast(NamedTuple):
    """What a model expects of a controller.

    :param mean: of the observations from the start on, (horizon + 1, features)
    :param sd: their standard deviation, in the same shape
    :param cost: each step's expected cost, (horizon,)
    """

    mean: Any
    sd: Any
    cost: Any


@dataclass
class Problem:
    """What a planner solves. Observations and actions are flat.

    :param controller: the module from observations to actions that is to be trained
    :param cost: of ``(obs, action, next_obs)``, whose sum is to be lowered
    :param horizon: the steps that count
    :param starts: the observations that plans start from, as rows
    :param expected_cost: the cost's mean under Gaussians, if it has a closed form
    :param survival: the chance that an episode goes on after a step, if the data has any ending
    :param ended_cost: the cost of each step after an ending
    """

    controller: Controller
    cost: CostFunction
    horizon: int
    starts: torch.Tensor = field(default_factory=lambda: torch.zeros(0))
    expected_cost: Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None = None
    survival: CostFunction | None = None
    ended_cost: float = 0.0

    def counted(self, costs: torch.Tensor, survival: torch.Tensor) -> torch.Tensor:
        """Each step's expected cost, when an episode that has ended stays so.

        :param costs: of the steps as if none ended it, (horizon, ...)
        :param survival: the chance that it goes on after each, in the same shape
        """
        return self.ended_cost + lasting(survival) * (costs - self.ended_cost)

    def draw_starts(self, n: int, context: Context) -> torch.Tensor:
        """Random rows of ``starts``.

        :param n: how many
        :param context: the planner's, whose generator draws them
        """
        return self.starts[context.randint(len(self.starts), n)]


@dataclass(frozen=True)
class PlannerContext(Context):
    """A planner's ``Context``.

    :param model: the model to plan in
    :param problem: as it stands before any data, so that the constructor can refuse one that it cannot solve
    """

    model: WorldModel
    problem: Problem


class Planner(Plugin, nn.Module):
    """Trains a controller inside ``context.model``, for ``PolicySearch``. Write ``forecast`` and ``improve``.

    :param context: a ``PlannerContext``
    """

    sine_squashing: ClassVar[bool] = False  # in place of tanh, in the controller

    def __init__(self, context: PlannerContext) -> None:
        super().__init__()
        self.context = context

    def forecast(self, problem: Problem) -> Forecast:
        """What the controller is expected to do, as tensors. It changes no parameter.

        :param problem: the controller, the cost, the horizon and the starts
        """
        raise NotImplementedError(f"{type(self).__name__} must define forecast(problem)")

    def improve(self, problem: Problem) -> None:
        """Lower the cost.

        :param problem: its controller's parameters are to be changed in place
        """
        raise NotImplementedError(f"{type(self).__name__} must define improve(problem)")


def lasting(survival: torch.Tensor) -> torch.Tensor:
    """The chance that an episode lasts until each step, from the chance that it goes on after each."""
    return torch.cat([torch.ones_like(survival[:1]), survival[:-1].cumprod(0)])


def are_close(starts: torch.Tensor, dynamics: DynamicsModel) -> bool:
    """Whether they are far less spread than the model's data, so that one plan may serve for all."""
    spread = dynamics.circles.shortest(starts - starts[0]).std(0, correction=0)
    return bool((spread / dynamics.units.scale[: dynamics.y_dim]).median() <= 0.7)


def make_planner(recipe: Recipe, model: WorldModel, problem: Problem) -> Planner:
    with private_randomness(0):  # for any layers that it builds
        return recipe.build(PlannerContext(**model.context.shared(), model=model, problem=problem)).to(model.device)


@torch.no_grad()
def repeatable_forecast(planner: Planner, problem: Problem) -> Forecast:
    with same_luck(planner.context.generator):
        return Forecast(*planner.forecast(problem))


def keep_best(planner: Planner, problem: Problem, rivals: list[Controller], lookahead: int) -> float:
    """Improve each rival. The problem's controller becomes the best of those and itself, whose cost is returned."""
    with torch.enable_grad(), _frozen(planner.context.model.networks):
        for rival in rivals:
            planner.improve(replace(problem, controller=rival, horizon=lookahead))
    candidates = [*rivals, problem.controller]
    costs = [float(repeatable_forecast(planner, replace(problem, controller=each)).cost.sum()) for each in candidates]
    if not np.isfinite(costs).any():
        raise FloatingPointError("the predicted cost is not finite: check the cost, or shorten the horizon")
    problem.controller.load_state_dict(candidates[np.nanargmin(costs)].state_dict())
    return float(np.nanmin(costs))


@contextmanager
def _frozen(module: torch.nn.Module) -> Iterator[None]:
    """The model's own gradients would be wasted work."""
    trainable = [parameter for parameter in module.parameters() if parameter.requires_grad]
    module.requires_grad_(False)
    try:
        yield
    finally:
        for parameter in trainable:
            parameter.requires_grad_(True)
