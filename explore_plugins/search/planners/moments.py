"""PILCO's moment matching."""

import contextlib
import copy
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

import torch
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ...models.gp import GP
from ...nn.gaussians import Bumps, Gaussian, Pushforward, with_trig
from ...options import Count, about
from ..costs.base import CostFunction
from .base import Forecast, Planner, PlannerContext, Problem

_MAX_BYTES = 2**30
_SENSITIVE = 0.3  # of the mean gradient's size, above which a parameter's steps are shortened


class Moments(Planner):
    """Carries a Gaussian state through the controller and a GP, by exact moments (Deisenroth and Rasmussen 2011).

    Nothing is sampled, so the cost and its gradient are deterministic, and L-BFGS can lower it.
    """

    sine_squashing = True

    def __init__(
        self,
        context: PlannerContext,
        *,
        evaluations: Annotated[Count, about("of the cost and its gradient, after each fit")] = 100,
    ) -> None:
        super().__init__(context)
        gp = context.model.dynamics
        problem = context.problem
        if not isinstance(gp, GP):
            raise ValueError(f"moments do not pass through {type(gp).__name__}: use model='gp' or rollout='particles'")
        if not problem.controller.has_moments:
            raise ValueError(
                "moments do not pass through this controller: use controller='rbf' or 'linear', or 'particles'"
            )
        if problem.expected_cost is None:
            raise ValueError(
                "moments need a SaturatingCost, or a Cost that defines expected(): pass one as cost=, "
                "or use rollout='particles'"
            )
        if 4 * (gp.y_dim * gp.max_points) ** 2 > _MAX_BYTES:
            raise ValueError("moments would need over 1 GiB for this GP: lower max_points, or use rollout='particles'")
        self.evaluations = evaluations

    def forecast(self, problem: Problem) -> Forecast:
        return self.propagate(_in_double(problem), self.transition())

    def improve(self, problem: Problem) -> None:
        """L-BFGS takes shorter steps in the parameters whose first gradient is large. Unscaled, it spends its
        evaluations on the few to which the whole trajectory is sensitive, such as an RBF's lengths.
        """
        precise = _in_double(problem)
        transition = self.transition()
        parameters = list(precise.controller.parameters())
        start = parameters_to_vector(parameters).detach()
        lowest = math.inf

        def cost_and_gradient(values: torch.Tensor) -> tuple[float, torch.Tensor]:
            nonlocal lowest
            vector_to_parameters(values, parameters)
            with contextlib.suppress(torch.linalg.LinAlgError):
                cost = self.propagate(precise, transition).cost.sum()
                if cost.isfinite():
                    if cost < lowest:
                        lowest = cost.item()
                        problem.controller.load_state_dict(precise.controller.state_dict())
                    return cost.item(), torch.cat([part.flatten() for part in torch.autograd.grad(cost, parameters)])
            # A wild trial step looks high and flat, so the line search backs off.
            return lowest + problem.horizon, torch.zeros_like(values)

        sensitivity = cost_and_gradient(start)[1].abs()
        if not sensitivity.mean() > 0:
            return
        scale = (1 + sensitivity / (_SENSITIVE * sensitivity.mean())).rsqrt()
        move = torch.zeros_like(start)

        def evaluate() -> float:
            cost, gradient = cost_and_gradient(start + scale * move)
            move.grad = scale * gradient
            return cost

        limit = self.evaluations
        torch.optim.LBFGS([move], max_iter=limit, max_eval=limit, line_search_fn="strong_wolfe").step(evaluate)

    @torch.no_grad()
    def transition(self) -> Callable[[Gaussian], Gaussian]:
        """From a Gaussian [obs | sines | cosines | action] to the next observation."""
        gp: Any = self.context.model.dynamics
        matrix, offset = gp.angles.affine(gp.units, gp.raw_dim)
        weights, explained = gp.kernel_weights()
        signal = gp.signal_variance
        bumps = Bumps(gp.points, gp.log_lengths.exp()[:, 0], weights * signal[:, 0], explained * signal**2)
        prior = torch.diag((signal + gp.noise_variance).flatten())
        eye = torch.diag(prior.new_ones(gp.y_dim))
        rest = prior.new_zeros(gp.y_dim, matrix.shape[1] - gp.y_dim)
        carried_over = torch.zeros_like(eye) if gp.absolute else eye
        successor = torch.cat([carried_over, rest, eye * gp.y_spread], 1)

        def step(joint: Gaussian) -> Gaussian:
            y = bumps(joint.mapped(matrix, offset))
            joint = joint.joined(Pushforward(y.mean, y.cov + prior, matrix.T @ y.slope))
            mean, cov = joint.mapped(successor, gp.units.mean[gp.raw_dim :])
            return Gaussian(mean, (cov + cov.T) / 2)

        return step

    @staticmethod
    def propagate(problem: Problem, transition: Callable[[Gaussian], Gaussian]) -> Forecast:
        controller = problem.controller
        starts = problem.starts
        act = controller.moments()
        rates = torch.diag(torch.ones_like(starts[0]))[controller.angles.columns]
        centred = starts - starts.mean(0)
        states = [Gaussian(starts.mean(0), centred.T @ centred / len(starts))]
        for _ in range(problem.horizon):
            features = with_trig(states[-1], rates)
            states.append(transition(features.joined(act(features))))
        mean, cov = map(torch.stack, zip(*states, strict=True))
        cost = problem.expected_cost(mean[1:], cov[1:])  # type: ignore[misc]
        if problem.survival:
            cost = problem.counted(cost, _expected_survival(problem, problem.survival, Gaussian(mean, cov)))
        return Forecast(mean, cov.detach().diagonal(dim1=1, dim2=2).clamp(min=0).sqrt(), cost)


def _expected_survival(problem: Problem, survival: CostFunction, states: Gaussian) -> torch.Tensor:
    """It has no closed form, so it is averaged over sigma points: two for each feature, with its variance."""
    d = states.mean.shape[1]
    offsets = (d * states.cov.diagonal(dim1=1, dim2=2) + 1e-12).abs().sqrt().diag_embed()
    points = states.mean[:, None] + torch.cat([offsets, -offsets], 1)  # (horizon + 1, 2d, d)
    obs = points[:-1].flatten(0, 1)
    next_obs = points[1:].flatten(0, 1)
    chances = survival(obs.float(), problem.controller(obs).float(), next_obs.float())
    return chances.view(problem.horizon, -1).mean(1).double()


def _in_double(problem: Problem) -> Problem:
    """In single precision, variances come out negative."""
    return replace(problem, controller=copy.deepcopy(problem.controller).double(), starts=problem.starts.double())
