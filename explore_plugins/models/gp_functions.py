"""Functions drawn from a Gaussian process, which policy search evaluates some 50,000 times."""

import math
from typing import Any

import torch


class DrawnFunctions:
    """Function i, at row i of x: Σ a cos(ω·x) + b sin(ω·x) + Σ c k(z, x), for each output.

    :param draws: (n, outputs, a | b | c)
    """

    def __init__(
        self,
        points: torch.Tensor,
        frequencies: torch.Tensor,
        lengths: torch.Tensor,
        signal_variance: torch.Tensor,
        draws: torch.Tensor,
    ) -> None:
        waves = frequencies.shape[1]
        a, b, c = draws.transpose(0, 1).tensor_split([waves, 2 * waves], -1)  # each (outputs, n, terms)
        self.frequencies = frequencies / lengths.mT  # (outputs, x_dim, waves)
        self.amplitudes = (torch.hypot(a, b) * (signal_variance / waves).sqrt()).contiguous()
        self.phases = (math.pi / 2 - torch.atan2(b, a)).contiguous()
        self.weights = (c * signal_variance).contiguous()
        self.precisions = lengths**-2  # (outputs, 1, x_dim)
        self.pulls = points * self.precisions  # (outputs, points, x_dim)
        self.offsets = -(self.pulls * points).sum(-1)[:, None] / 2

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        return _WithJacobian.apply(x, self)

    def evaluate(self, x: torch.Tensor, jacobian: bool) -> tuple[torch.Tensor, torch.Tensor | None]:
        """The values (outputs, n), and their gradients (outputs, n, x_dim)."""
        x = x.expand(len(self.pulls), -1, -1)
        if self.phases.dtype != x.dtype:
            self.frequencies = self.frequencies.to(x.dtype)
            self.amplitudes = self.amplitudes.to(x.dtype)
            self.phases = self.phases.to(x.dtype)
        angles = torch.baddbmm(self.phases, x, self.frequencies)
        x = x.double()  # for the kernel's terms, which cancel each other
        own_pull = x * self.precisions
        exponents = torch.baddbmm(self.offsets, x, self.pulls.mT).sub_((own_pull * x).sum(-1, keepdim=True), alpha=0.5)
        bumps = exponents.exp_().mul_(self.weights)
        total = bumps.sum(-1)
        values = total + angles.sin().mul_(self.amplitudes).sum(-1)
        if not jacobian:
            return values, None
        slopes = (bumps @ self.pulls).add_(angles.cos_().mul_(self.amplitudes) @ self.frequencies.mT)
        return values, slopes.addcmul_(own_pull, total[..., None], value=-1)


class _WithJacobian(torch.autograd.Function):
    """Keeps the small Jacobian for the backward pass, and none of the terms."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, functions: DrawnFunctions) -> torch.Tensor:
        values, ctx.jacobian = functions.evaluate(x, ctx.needs_input_grad[0])
        return values.T

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        return (ctx.jacobian * gradients[0].T[..., None]).sum(0), None
