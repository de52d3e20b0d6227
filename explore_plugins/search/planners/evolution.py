"""Policy search by an evolution strategy."""

from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import nn
from torch.func import functional_call, vmap
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ...options import Count, Positive, about
from ..controllers.base import Controller, Map
from .base import Forecast, Planner, PlannerContext, Problem
from .cma import evolve
from .particles import Particles

_MOST_PARAMETERS = 1_000


class Evolution(Planner):
    """CMA-ES on the cost of sampled trajectories. It suits unstable tasks, in which a small controller must not fail.

    It takes no gradient, and learns which combinations of the parameters must be precise. Only the controllers'
    order counts, so each needs enough trajectories for a rare failure to show in most generations.
    """

    def __init__(
        self,
        context: PlannerContext,
        *,
        generations: Annotated[Count, about("after each fit")] = 60,
        population: Annotated[int, Field(ge=4, le=4_096), about("controllers in a generation")] = 32,
        n_particles: Annotated[Count, about("trajectories that judge each of them")] = 16,
        sd: Annotated[Positive, about("of the first generation's parameters, around the controller's")] = 0.1,
    ) -> None:
        super().__init__(context)
        size = sum(parameter.numel() for parameter in context.problem.controller.parameters())
        if size > _MOST_PARAMETERS:
            raise ValueError(
                f"evolution searches up to {_MOST_PARAMETERS:,} parameters, and this controller has {size:,}: "
                "use controller='linear', or rollout='particles'"
            )
        self.particles = Particles(context, n_particles=population * n_particles)
        self.generations = generations
        self.population = population
        self.n_particles = n_particles
        self.sd = sd

    def forecast(self, problem: Problem) -> Forecast:
        return self.particles.forecast(problem)

    @torch.no_grad()
    def improve(self, problem: Problem) -> None:
        self.particles.widen_bounds()
        parameters = list(problem.controller.parameters())
        start = parameters_to_vector(parameters)
        costs = partial(self._costs, problem)
        best = evolve(costs, start, self.sd, self.population, self.generations, self.context.generator)
        vector_to_parameters(best, parameters)

    def _costs(self, problem: Problem, candidates: torch.Tensor) -> torch.Tensor:
        """All candidates meet the same starts and the same draws of the model."""
        dynamics = self.context.model.dynamics
        shared = torch.arange(self.n_particles, device=candidates.device).repeat(len(candidates))
        starts = problem.draw_starts(self.n_particles, self.context)[shared]
        sampler = dynamics.sampler(dynamics.draw(self.n_particles)[shared])
        _, costs = self.particles.trajectories(problem, starts, sampler, _side_by_side(problem.controller, candidates))
        return costs.sum(0).view(len(candidates), -1).mean(1).nan_to_num(torch.inf)


def _side_by_side(controller: Controller, candidates: torch.Tensor) -> Map:
    """The controller under each row of parameters, for as many equal blocks of observations."""
    core = _Unsquashed(controller)
    own = dict(core.named_parameters())
    columns = candidates.split([parameter.numel() for parameter in own.values()], 1)
    parameters = {name: part.view(-1, *own[name].shape) for name, part in zip(own, columns, strict=True)}
    each = vmap(lambda values, features: functional_call(core, values, features))

    def unsquashed(features: torch.Tensor) -> torch.Tensor:
        return each(parameters, features.unflatten(0, (len(candidates), -1))).flatten(0, 1)

    return controller.policy_around(unsquashed)


class _Unsquashed(nn.Module):
    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.controller.unsquashed()(features)
