"""Policy search by imitating an optimised trajectory."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
import torch
from torch.nn.functional import interpolate

from ...nn.training import minimize
from ...options import Count, Positive, SmallCount, about
from ..controllers.base import Controller
from ..costs.base import CostFunction
from .base import Forecast, Planner, PlannerContext, Problem, are_close
from .ilqr import Plans, Regulator, Step, StepCost
from .particles import Particles, Sampler

_FIRST_LOOKAHEAD, _LAST_LOOKAHEAD = 0.35, 1.2  # of the horizon: the steps whose cost counts
_GROWTH = (0.15, 0.93)  # of the iterations, between which that share grows
_LOOKAHEAD_EDGE = 2.0  # steps
_KNOT_EVERY = 5  # steps of a random plan
_KNOT_SD = 0.3
_FIRST_DAMPING = 0.05  # this and the next are in units of the cost's range
_STIFFNESS = 1.0
_OPTIMISM = 0.3  # the share of a plan's score that is its objective in the mean model, effort included
_PARTICLES = 100  # that follow each plan
_TRUSTED = 0.8  # of the horizon; a plan's last steps neglect what comes after it
_BLUR, _WIDEST = 0.12, 0.36  # standard deviations of a step's change
_BATCH = 256


class Guided(Planner):
    """Guided policy search (Levine and Koltun 2013): iLQR plans in the model's mean, and the controller imitates.

    No gradient passes through a whole trajectory, so chaotic dynamics do not drown it. All plans begin at the mean of
    the starts, and the controller learns only the states around the best one.
    """

    def __init__(
        self,
        context: PlannerContext,
        *,
        plans: Annotated[SmallCount, about("the controller's own trajectory, and random ones")] = 12,
        iterations: Annotated[Count, about("iLQR's iterations")] = 70,
        effort: Annotated[
            Positive, about("the cost of strong actions in a plan, which leaves room for feedback")
        ] = 0.5,
        imitation_steps: Annotated[Count, about("Adam's steps towards the best plan's actions")] = 4_000,
    ) -> None:
        super().__init__(context)
        self.particles = Particles(context, n_particles=plans)
        self.plans = plans
        self.iterations = iterations
        self.effort = effort
        self.imitation_steps = imitation_steps

    def forecast(self, problem: Problem) -> Forecast:
        return self.particles.forecast(problem)

    def improve(self, problem: Problem) -> None:
        circles = self.context.model.dynamics.circles
        problem = replace(problem, starts=problem.starts[0] + circles.shortest(problem.starts - problem.starts[0]))
        self._warn_if_starts_are_spread(problem)
        self.particles.widen_bounds()
        with torch.no_grad():
            regulator = self._regulator(problem)
            plans = self._optimised(self._first_plans(problem, regulator.step), regulator)
            plans = self._held(plans, regulator)
            starts = problem.draw_starts(_PARTICLES, self.context)
            step = partial(self._step, problem.controller, self.particles.sampler(_PARTICLES))
            copies = torch.arange(self.plans, device=starts.device)[:, None].expand(-1, _PARTICLES)
            clouds = [plans.pick(index).followed(starts, step) for index in copies]
            expected = torch.stack([regulator.costs(cloud).sum(0).mean() for cloud in clouds])
            best = torch.lerp(expected, regulator.totals(plans), _OPTIMISM).nan_to_num(torch.inf).argmin()
        self._imitate(problem.controller, plans.pick(best), clouds[best].states)

    def _regulator(self, problem: Problem) -> Regulator:
        """Its controls are actions before their squashing, and its cost's unit is the range over the data."""
        _, real_costs = self.particles.real_states_and_costs(problem)
        unit = float(real_costs.max() - real_costs.min())
        if not 0 < unit < np.inf:
            warnings.warn("the cost is flat or not finite on the data: give a smooth cost that varies", stacklevel=2)
            unit = 1.0
        circles = self.context.model.dynamics.circles

        def of_plans(function: CostFunction) -> StepCost:
            return lambda obs, control, next_obs: function(
                circles(obs), _squashed(problem.controller, control), circles(next_obs)
            )

        def cost(obs: torch.Tensor, control: torch.Tensor, next_obs: torch.Tensor) -> torch.Tensor:
            costs = of_plans(problem.cost)(obs, control, next_obs)
            if control.requires_grad and not costs.requires_grad:
                raise ValueError("the cost has no gradient: compute it with torch, from next_obs or action")
            return (costs - problem.ended_cost) / unit

        step = partial(self._step, problem.controller, self.context.model.dynamics.mean_function())
        regulator = Regulator(step, cost, self.effort, weights=real_costs.new_ones(problem.horizon, 1))
        if problem.survival:
            return replace(regulator, survival=of_plans(problem.survival))
        return regulator

    def _step(self, controller: Controller, sampler: Sampler, obs: torch.Tensor, control: torch.Tensor) -> torch.Tensor:
        """Plans do not wrap their angles, so that near states have a small difference."""
        dynamics = self.context.model.dynamics
        next_obs = dynamics.successor(obs, sampler(dynamics.inputs(obs, _squashed(controller, control))))
        next_obs = next_obs.clamp(self.particles.low, self.particles.high)
        if dynamics.circles.any:
            return obs + dynamics.circles.shortest(next_obs - obs)
        return next_obs

    def _first_plans(self, problem: Problem, step: Step) -> Plans:
        """What the controller does now, and smooth random controls."""
        controller = problem.controller
        start = problem.starts.mean(0, keepdim=True)
        knots = _KNOT_SD * self.context.randn(self.plans, controller.outputs, problem.horizon // _KNOT_EVERY + 1)
        controls = interpolate(knots, problem.horizon, mode="linear").permute(2, 0, 1)
        path, _ = self.particles.trajectories(problem, start, self.context.model.dynamics.mean_function())
        actions = (controller(path[:-1, 0]) - controller.centre) / controller.reach
        controls[:, 0] = actions.nan_to_num(0).clamp(-0.95, 0.95).atanh()
        states = start.expand(problem.horizon + 1, self.plans, -1)
        no_gains = controls.new_zeros(*controls.shape, start.shape[1])
        return Plans(states, controls, no_gains).followed(states[0], step)

    def _optimised(self, plans: Plans, regulator: Regulator) -> Plans:
        """Later steps' costs come in gradually. All at once, plans settle for falling and swinging up again."""
        horizon = len(plans.controls)
        times = torch.arange(horizon, device=plans.controls.device)[:, None]
        damping = plans.controls.new_full((self.plans,), _FIRST_DAMPING)
        for iteration in range(1, self.iterations + 1):
            share = float(np.interp(iteration / self.iterations, _GROWTH, (_FIRST_LOOKAHEAD, _LAST_LOOKAHEAD)))
            weights = ((share * horizon - times) / _LOOKAHEAD_EDGE).sigmoid()
            plans, damping = replace(regulator, weights=weights).iterate(plans, damping)
        return plans

    def _held(self, plans: Plans, regulator: Regulator) -> Plans:
        """The plans, staying at their last trusted step, with gains that hold them there for good.

        Gains that look only to the horizon neglect slow drifts, and are unstable in a controller that goes on.
        """
        horizon = len(plans.controls)
        times = torch.arange(2 * horizon + 1, device=plans.controls.device).clamp(max=int(_TRUSTED * horizon))
        longer = Plans(plans.states[times], plans.controls[times[:-1]], plans.gains[times[:-1]])
        regulator = replace(regulator, weights=regulator.weights.repeat(2, 1), survival=None)
        stiffness = _STIFFNESS / self.context.model.dynamics.units.scale[: self.context.obs_dim] ** 2
        _, gains = regulator.backward(longer, stiffness.new_zeros(self.plans), stiffness)
        return Plans(longer.states[: horizon + 1], longer.controls[:horizon], gains[:horizon])

    def _imitate(self, controller: Controller, plan: Plans, cloud: torch.Tensor) -> None:
        """Fit the plan's actions where its particles went, blurred so that every gain is seen at work."""
        spread = self.context.model.dynamics.y_spread
        strays = (cloud - plan.states[:, None]).nan_to_num(0).clamp(-_WIDEST * spread, _WIDEST * spread)
        steps = max(int(_TRUSTED * len(plan.controls)), 1)

        def loss() -> torch.Tensor:
            t = self.context.randint(steps, _BATCH)
            blur = _BLUR * spread * self.context.randn(_BATCH, len(spread))
            stray = strays[t, self.context.randint(_PARTICLES, _BATCH)] + blur
            target = _squashed(controller, plan.controls[t] + (plan.gains[t] * stray[:, None]).sum(-1))
            return (controller(plan.states[t] + stray) - target).div(controller.reach.clamp(min=1e-12)).square().mean()

        optimizer = torch.optim.Adam(controller.parameters(), controller.default_learning_rate, fused=True)
        minimize(optimizer, loss, self.imitation_steps)

    def _warn_if_starts_are_spread(self, problem: Problem) -> None:
        if not are_close(problem.starts, self.context.model.dynamics):
            warnings.warn(
                "planner 'guided' plans from one start, and these are as spread as the data: give starts='episodes' "
                "or your own starts, or use 'particles'",
                stacklevel=2,
            )


def _squashed(controller: Controller, control: torch.Tensor) -> torch.Tensor:
    return torch.addcmul(controller.centre, controller.reach, control.tanh())
