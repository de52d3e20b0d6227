"""The iterative linear-quadratic regulator (Li and Todorov 2004; Tassa et al. 2012), on several plans at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch

from .base import lasting

Step = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # (state, control) -> the next state, on rows
StepCost = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]  # of (state, control, next state)
_STEP_SIZES = (1.0, 0.4, 0.15, 0.04)  # of the line search
_DAMPING_AFTER = (0.4, 0.4, 1.5, 1.5)  # a factor, for each step size
_DAMPING_AFTER_FAILURE = 8.0
_DAMPING_RANGE = (1e-4, 1e4)


class Plans(NamedTuple):
    """At time t, plan i applies controls[t, i] + gains[t, i] @ (state − states[t, i])."""

    states: torch.Tensor  # (horizon + 1, plans, d)
    controls: torch.Tensor  # (horizon, plans, m)
    gains: torch.Tensor  # (horizon, plans, m, d)

    def pick(self, index: torch.Tensor) -> "Plans":
        return Plans(*(part[:, index] for part in self))

    def followed(self, starts: torch.Tensor, step: Step) -> "Plans":
        """What happens when plan i is applied from ``starts[i]``."""
        states = [starts]
        controls = []
        for state, control, gain in zip(self.states[:-1], self.controls, self.gains, strict=True):
            controls.append(control + (gain * (states[-1] - state)[:, None]).sum(-1))
            states.append(step(states[-1], controls[-1]))
        return Plans(torch.stack(states), torch.stack(controls), self.gains)

    def each_step(self, function: StepCost) -> torch.Tensor:
        """(horizon, plans)"""
        rows = (part.flatten(0, 1) for part in (self.states[:-1], self.controls, self.states[1:]))
        return function(*rows).view(self.controls.shape[:2])


@dataclass(frozen=True)
class Regulator:
    """Lowers Σ weights[t] × cost + effort × |control|². With ``survival``, the steps after an ending cost 0."""

    step: Step
    cost: StepCost
    effort: float
    weights: torch.Tensor  # (horizon, 1)
    survival: StepCost | None = None  # the chance that the episode goes on after a step

    def costs(self, plans: Plans) -> torch.Tensor:
        """Each step's expected cost, (horizon, plans)."""
        costs = plans.each_step(self.cost)
        if self.survival:
            return costs * lasting(plans.each_step(self.survival))
        return costs

    def totals(self, plans: Plans) -> torch.Tensor:
        totals = (self.weights * self.costs(plans) + self.effort * plans.controls.square().sum(-1)).sum(0)
        return totals.nan_to_num(torch.inf)

    def iterate(self, plans: Plans, damping: torch.Tensor) -> tuple[Plans, torch.Tensor]:
        """One backward pass and a line search. No plan gets worse. Returns each plan's next damping too."""
        shifts, gains = self.backward(plans, damping)
        sizes = damping.new_tensor(_STEP_SIZES)
        each = torch.arange(len(damping), device=damping.device)
        owners = each.repeat(len(sizes))  # of the trials, which go by step size
        controls = plans.controls[:, owners] + shifts[:, owners] * sizes.repeat_interleave(len(each))[:, None]
        trials = Plans(plans.states[:, owners], controls, gains[:, owners]).followed(plans.states[0, owners], self.step)
        candidates = Plans(*(torch.cat(parts, 1) for parts in zip(trials, plans, strict=True)))
        best = self.totals(candidates).view(-1, len(each)).argmin(0)
        factors = damping.new_tensor([*_DAMPING_AFTER, _DAMPING_AFTER_FAILURE])
        return candidates.pick(best * len(each) + each), (damping * factors[best]).clamp(*_DAMPING_RANGE)

    def backward(
        self, plans: Plans, damping: torch.Tensor, stiffness: torch.Tensor | None = None
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The Riccati recursion: the change to each control, and its gain.

        :param damping: added to each plan's curvature in the controls
        :param stiffness: curvature to add in each feature of the state, which holds it to the plan
        """
        d = plans.states.shape[-1]
        jacobians, gradients, hessians = self._expansion(plans)
        if stiffness is not None:
            hessians[..., :d, :d] += stiffness.diag()
        identity = torch.eye(d).to(hessians).expand(len(damping), d, d)
        ridge = damping[:, None].expand(plans.controls.shape[1:]).diag_embed()
        value_hessian = torch.zeros_like(identity)
        value_gradient = value_hessian[..., :1]
        laws = []  # each [shift | gain]
        for t in reversed(range(len(jacobians))):
            q_gradient = gradients[t] + jacobians[t].mT @ value_gradient
            q_hessian = hessians[t] + jacobians[t].mT @ value_hessian @ jacobians[t]
            in_control = torch.cat([q_gradient[:, d:], q_hessian[:, d:, :d]], -1)
            laws.append(-torch.linalg.solve_ex(q_hessian[:, d:, d:] + ridge, in_control).result)
            shift, gain = laws[-1].tensor_split([1], -1)
            closed_loop = torch.cat([identity, gain], 1)
            value_gradient = closed_loop.mT @ (q_gradient + q_hessian[..., d:] @ shift)
            value_hessian = closed_loop.mT @ q_hessian @ closed_loop
            value_hessian = (value_hessian + value_hessian.mT) / 2
        law = torch.stack(laws[::-1]).to(plans.controls).nan_to_num(0, 0, 0)
        return law[..., 0], law[..., 1:]

    @torch.enable_grad()
    def _expansion(self, plans: Plans) -> tuple[torch.Tensor, ...]:
        """In [state | control]: the step's Jacobian, and the objective's gradient and Gauss-Newton Hessian."""
        horizon, n, m = plans.controls.shape
        d = plans.states.shape[-1]
        inputs = torch.cat([plans.states[:-1], plans.controls], -1).flatten(0, 1).requires_grad_()
        outputs = self.step(*inputs.split([d, m], 1))
        jacobians = _row_jacobians(outputs, inputs)

        rows = torch.cat([inputs, outputs], 1).detach().requires_grad_()
        state, control, next_state = rows.split([d, m, d], 1)
        costs = self.weights * self.cost(state, control, next_state).view(horizon, n)
        if self.survival:
            costs = _shares_of_the_total(costs, self.survival(state, control, next_state).view(horizon, n))
        (gradients,) = torch.autograd.grad(costs.sum() + self.effort * control.square().sum(), rows, create_graph=True)
        values, vectors = torch.linalg.eigh(_row_jacobians(gradients, rows))
        convex = (vectors * values.clamp(min=0)[:, None]) @ vectors.mT

        chain = torch.cat([torch.eye(d + m).to(rows).expand(len(rows), -1, -1), jacobians], 1)  # to the rows
        parts = jacobians, chain.mT @ gradients.detach().double()[..., None], chain.mT @ convex @ chain
        return tuple(part.unflatten(0, (horizon, n)) for part in parts)


def _shares_of_the_total(costs: torch.Tensor, survival: torch.Tensor) -> torch.Tensor:
    """Terms whose sum has the expected total's gradient, though each depends on its own step alone."""
    total = (costs * lasting(survival)).sum()
    by_cost, by_survival = torch.autograd.grad(total, (costs, survival))
    return by_cost * costs + by_survival * survival


def _row_jacobians(outputs: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """(n, outputs, inputs) in float64, where each row of the outputs depends on its own row of the inputs."""
    rows = [torch.autograd.grad(column.sum(), inputs, retain_graph=True)[0] for column in outputs.T]
    return torch.stack(rows, 1).nan_to_num(0, 0, 0).double()
