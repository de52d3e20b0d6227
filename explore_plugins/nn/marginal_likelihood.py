"""The evidence of a Gaussian process."""

import math
from typing import Any

import torch


def log_normal(covariance: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    """Σ log N(y; 0, K), for K shaped (outputs, n, n) and y shaped (outputs, n, 1). Differentiable in K."""
    return _LogNormal.apply(covariance, y)


class _LogNormal(torch.autograd.Function):
    """The gradient ½(ααᵀ − K⁻¹), with α = K⁻¹y, is far cheaper than one through Cholesky."""

    @staticmethod
    def forward(ctx: Any, covariance: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        root = torch.linalg.cholesky(covariance)
        alpha = torch.cholesky_solve(y, root)
        ctx.save_for_backward(root, alpha)
        return (
            -(y * alpha).sum() / 2 - root.diagonal(dim1=1, dim2=2).log().sum() - y.numel() * math.log(2 * math.pi) / 2
        )

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, None]:
        root, alpha = ctx.saved_tensors
        return (alpha @ alpha.mT - torch.cholesky_inverse(root)) * (gradients[0] / 2), None
