"""Policy search by backpropagation through sampled trajectories."""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, ClassVar

import torch
from torch.nn.functional import pad

from ...data.spaces import flat_bounds
from ...models.base import transitions_in
from ...nn.training import LearningRate
from ...options import Count, NonNegative, about
from ...world_model import UncertaintyWeight
from ..controllers.base import Map
from .base import Forecast, Planner, PlannerContext, Problem, repeatable_forecast

Sampler = Callable[[torch.Tensor], torch.Tensor]
_REDRAW_EVERY = 10  # updates; drawing a GP's functions costs as much as several steps
_FORECAST_PARTICLES = 400
_REAL_ROWS = 2_500  # of the data, on which the cost is measured
SUPPORT_SAMPLE = 128  # states of the data, among which the nearest is sought
_OVER = 0.01  # the chance of having lasted, below which a particle stays where it is
_MAX_STEPS = 2**24  # of all particles in an update, times the observation's size


class Particles(Planner):
    """Adam on the cost of sampled trajectories, each of which keeps one draw of the model and gets fresh noise."""

    former_defaults: ClassVar = {"learning_rate": 0.03}
    low: torch.Tensor
    high: torch.Tensor

    def __init__(
        self,
        context: PlannerContext,
        *,
        uncertainty_weight: UncertaintyWeight = 0.0,
        n_particles: Annotated[Count, about("trajectories in an update")] = 24,
        updates: Annotated[Count, about("Adam's steps after each fit")] = 600,
        learning_rate: Annotated[
            LearningRate | None, about("Adam's step size; by default the controller's own")
        ] = None,
        state_clip: Annotated[NonNegative, about("the largest gradient in a particle's state; 0 for any")] = 200.0,
        support_weight: Annotated[NonNegative, about("the cost of straying from the data's states")] = 0.0,
        mean_only: Annotated[bool, about("follow the model's mean, with no uncertainty")] = False,
    ) -> None:
        super().__init__(context)
        if uncertainty_weight:
            context.model.require_uncertainty("uncertainty_weight")
        if n_particles * context.problem.horizon * context.obs_dim > _MAX_STEPS:
            raise ValueError("one update would not fit in memory: lower n_particles or horizon")
        self.uncertainty_weight = uncertainty_weight
        self.support_weight = support_weight
        self.mean_only = mean_only
        self.n_particles = n_particles
        self.updates = updates
        self.learning_rate = learning_rate
        self.state_clip = state_clip
        low, high = flat_bounds(context.model.observation_space)
        self.register_buffer("low", low)
        self.register_buffer("high", high)

    def forecast(self, problem: Problem) -> Forecast:
        starts = problem.draw_starts(_FORECAST_PARTICLES, self.context)
        states, costs = self.trajectories(problem, starts, self.sampler(len(starts)))
        return Forecast(states.mean(1), states.std(1), costs.mean(1))

    def improve(self, problem: Problem) -> None:
        """The step size that finds a controller can wreck a good one. So a third of the updates are kept back, to
        polish the better of the old and the new at a quarter of that size.
        """
        self.widen_bounds()
        old = replace(problem, controller=copy.deepcopy(problem.controller))
        polish = self.updates // 3
        learning_rate = self.learning_rate or problem.controller.default_learning_rate
        moved = self._descend(problem, self.updates - polish, learning_rate)
        if not repeatable_forecast(self, problem).cost.sum() <= repeatable_forecast(self, old).cost.sum():
            problem.controller.load_state_dict(old.controller.state_dict())
        self._descend(problem, polish, learning_rate / 4)
        if not moved:
            warnings.warn(
                "the cost's gradient was always 0 or NaN, so nothing was learned: give a smooth cost that varies",
                stacklevel=2,
            )

    def widen_bounds(self) -> None:
        """Some envs leave their observation space, and particles may go wherever they have been."""
        lowest, highest = self.context.model.training_states.aminmax(dim=0)
        self.low.clamp_(max=lowest)
        self.high.clamp_(min=highest)

    def _descend(self, problem: Problem, updates: int, learning_rate: float) -> bool:
        """Returns whether any gradient was of use."""
        parameters = list(problem.controller.parameters())
        moved = False
        optimizer = torch.optim.Adam(parameters, fused=True)
        for update in range(updates):
            optimizer.param_groups[0]["lr"] = learning_rate * min(1, 2 - 2 * update / updates)
            if update % _REDRAW_EVERY == 0:
                sampler = self.sampler(self.n_particles)
            _, costs = self.trajectories(problem, problem.draw_starts(self.n_particles, self.context), sampler)
            if not costs.requires_grad:
                raise ValueError("the cost has no gradient: compute it with torch, from next_obs or action")
            optimizer.zero_grad()
            (costs.sum() / (costs.detach().std(correction=0) + 1e-6)).backward()  # so that state_clip has no units
            if 0 < torch.nn.utils.clip_grad_norm_(parameters, 1.0) < math.inf:
                optimizer.step()
                moved = True
        optimizer.zero_grad()
        return moved

    def sampler(self, n: int) -> Sampler:
        dynamics = self.context.model.dynamics
        if self.mean_only:
            return dynamics.mean_function()
        return dynamics.sampler(dynamics.draw(n))

    def trajectories(
        self, problem: Problem, obs: torch.Tensor, sampler: Sampler, controller: Map | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The states (horizon + 1, n, obs_dim), and the costs (horizon, n), penalties included."""
        dynamics = self.context.model.dynamics
        scale = dynamics.units.scale[: self.context.obs_dim]
        bounded = bool(self.low.isfinite().any() or self.high.isfinite().any())

        def clipped(gradient: torch.Tensor) -> torch.Tensor:
            """Through a chaotic stretch a few gradients explode, and would drown the rest (Parmas et al. 2018)."""
            return gradient * (self.state_clip / (gradient * scale).norm(dim=-1, keepdim=True)).clamp(max=1)

        states = [obs]
        actions = []
        survival = []
        lasts = obs.new_ones(len(obs))  # the chance that each episode is still going
        controller = controller or problem.controller.prepared()
        for _ in range(problem.horizon):
            action = controller(obs)
            next_obs = dynamics.successor(obs, sampler(dynamics.inputs(obs, action)))
            if bounded:
                next_obs = next_obs.clamp(self.low, self.high)
            if problem.survival:
                next_obs = next_obs.where(lasts[:, None] > _OVER, obs)
            if self.state_clip and next_obs.requires_grad:
                next_obs.register_hook(clipped)
            states.append(next_obs)
            actions.append(action)
            if problem.survival:
                survival.append(problem.survival(obs, action, next_obs))
                lasts = lasts * survival[-1].detach()
                if not (lasts > _OVER).any():
                    break
            obs = next_obs

        path = torch.stack(states)
        costs = self._costs(problem, path, torch.stack(actions))
        if problem.survival:
            skipped = problem.horizon - len(actions)
            costs = pad(problem.counted(costs, torch.stack(survival)), (0, 0, 0, skipped), value=problem.ended_cost)
            path = torch.cat([path, path[-1].expand(skipped, -1, -1)])
        return path, costs

    def _costs(self, problem: Problem, path: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        before = path[:-1].flatten(0, 1)
        action = actions.flatten(0, 1)
        after = path[1:].flatten(0, 1)
        costs = problem.cost(before, action, after)
        if self.support_weight:
            costs = costs + self.support_weight * self._straying(problem, after)
        if self.uncertainty_weight:
            costs = costs - self.uncertainty_weight * self.context.model.flat_uncertainty(before, action)
        return costs.view(actions.shape[:2])

    @torch.no_grad()
    def real_states_and_costs(self, problem: Problem) -> tuple[torch.Tensor, torch.Tensor]:
        """Of the model's data, thinned to a few thousand transitions."""
        dynamics = self.context.model.dynamics
        rows = dynamics.pool.rows[:: math.ceil(len(dynamics.pool.rows) / _REAL_ROWS)]
        data, action, next_obs = transitions_in(rows, dynamics)
        return data, problem.cost(data, action, next_obs)

    def _straying(self, problem: Problem, obs: torch.Tensor) -> torch.Tensor:
        """The squared standardised distance to the nearest of a few of the data's states, times the cost's sd there.

        Among all of them, one stray visit would vouch for a region. Among a few, the distance grows as the data thin.
        """
        data, costs = self.real_states_and_costs(problem)
        scale = self.context.model.dynamics.units.scale[: self.context.obs_dim]
        sample = data[torch.randperm(len(data), generator=self.context.generator)[:SUPPORT_SAMPLE]] / scale
        obs = obs / scale
        nearest = torch.cdist(obs.detach(), sample).argmin(1)
        return costs.std(correction=0) * (obs - sample[nearest]).square().sum(-1)
