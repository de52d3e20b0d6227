"""Gaussian processes."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

from ..nn.gaussians import log_normal
from ..nn.training import LearningRate, minimize
from ..options import about
from ..plugins.context import Context
from .base import DynamicsModel, FitSteps, MinSd, Moments, PoolSize, in_chunks
from .gp_functions import DrawnFunctions

_JITTER, _SPARSE_JITTER = 1e-9, 1e-7  # of the signal variance; inducing points need more, to keep β small
_FEATURES = 256  # random Fourier features in a drawn function
_CHUNK = 2048  # rows at a time
_MAX_BYTES = 2**30


class GP(DynamicsModel):
    """One Gaussian process an output, with an ARD squared-exponential kernel, in float64.

    Up to ``max_points`` transitions it is exact. Beyond that, a random ``max_points`` of them set the
    hyperparameters and serve as inducing points for the whole pool (FITC; Snelson and Ghahramani 2006). Both
    cases are held as a Gaussian over u = L⁻¹ f(Z), where Z are those points and L Lᵀ = k(Z, Z).
    """

    purpose = "policy search from seconds of experience"
    frequencies: torch.Tensor

    def __init__(
        self,
        context: Context,
        *,
        max_points: Annotated[int, Field(gt=0, le=4_096), about("the most transitions that are treated exactly")] = 256,
        min_sd: MinSd = 0.01,
        learning_rate: LearningRate = 0.1,
        fit_steps: FitSteps = 160,
        pool_size: PoolSize = 10_000,
        **keywords: Any,
    ) -> None:
        super().__init__(context, fit_steps=fit_steps, pool_size=pool_size, **keywords)
        if 8 * self.y_dim * max_points * max(max_points, _CHUNK) > _MAX_BYTES:
            raise ValueError(
                f"{self.y_dim} GPs of {max_points} points need over 1 GiB: lower max_points, or use 'ensemble'"
            )
        self.max_points = max_points
        self.min_sd = min_sd
        self.log_lengths = nn.Parameter(torch.full((self.y_dim, 1, self.x_dim), math.log(self.x_dim) / 2).double())
        self.log_signal = nn.Parameter(torch.zeros(self.y_dim, 1, 1).double())
        self.log_noise = nn.Parameter(torch.full((self.y_dim, 1, 1), math.log(0.1)).double())
        self.register_buffer("frequencies", torch.zeros(self.x_dim, _FEATURES // 2).double())
        self.to(context.device)
        self.optimizer = torch.optim.Adam(self.parameters(), learning_rate)
        self._condition(self.frequencies.new_zeros(0, self.x_dim))

    @property
    def signal_variance(self) -> torch.Tensor:
        return (2 * self.log_signal).exp()

    @property
    def noise_variance(self) -> torch.Tensor:
        return (self.min_sd + self.log_noise.exp()) ** 2

    def kernel(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        """(m, x_dim), (n, x_dim) -> (y_dim, m, n)"""
        a = a / self.log_lengths.exp()
        b = b / self.log_lengths.exp()
        half_norms = a.square().sum(-1)[:, :, None] / 2 + b.square().sum(-1)[:, None] / 2
        return torch.baddbmm(2 * self.log_signal - half_norms, a, b.mT).exp()

    def log_marginal_likelihood(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return log_normal(self.kernel(x, x) + self.noise_variance * _eye(x), y.T[..., None])

    def learn(self, steps: int) -> dict[str, float]:
        chosen = torch.randperm(len(self.pool.rows), generator=self.context.generator)[: self.max_points]
        x, y = (part.double() for part in self.data(chosen.to(self.context.device)))

        def loss() -> torch.Tensor:
            with torch.no_grad():  # so that the jitter stays far below the noise
                self.log_signal.clamp_(max=3.0)
                self.log_lengths.clamp_(min=-5.0)
            return -self.log_marginal_likelihood(x, y) / len(x)

        metrics = {"model_loss": minimize(self.optimizer, loss, steps)}
        self._condition(x)
        return metrics

    @torch.no_grad()
    def _condition(self, points: torch.Tensor) -> None:
        """u ~ N(mean, B⁻¹), where B = I + A Λ⁻¹ Aᵀ, mean = B⁻¹ A Λ⁻¹ y and A = L⁻¹ k(Z, pool).

        Λ is diagonal: each transition's noise, plus the variance that the points leave open there. Without that
        second term, one transition far from the points would bend the fit everywhere.
        """
        self.points = points
        is_exact = len(points) == len(self.pool.rows)
        jitter = (_JITTER if is_exact else _SPARSE_JITTER) * self.signal_variance
        self.kernel_root = torch.linalg.cholesky(self.kernel(points, points) + jitter * _eye(points))
        precision = _eye(points).repeat(self.y_dim, 1, 1)
        shift = precision.new_zeros(self.y_dim, len(points), 1)
        for x, y in zip(*(part.double().split(_CHUNK) for part in self.data()), strict=True):
            projected = self._project(x)
            left_open = (self.signal_variance - projected.square().sum(1, keepdim=True)).clamp(min=0)
            weighted = projected / (self.noise_variance + left_open)
            precision += weighted @ projected.mT
            shift += weighted @ y.T[..., None]
        self.precision_root = torch.linalg.cholesky(precision)
        self.u_mean = torch.cholesky_solve(shift, self.precision_root)
        self.frequencies.copy_(self.context.randn(*self.frequencies.shape))

    def moments(self, x: torch.Tensor) -> Moments:
        return in_chunks(self._moments, x, _CHUNK)

    def _moments(self, x: torch.Tensor) -> Moments:
        projected = self._project(x.double())  # (y_dim, points, n)
        mean = (projected * self.u_mean).sum(1).T.to(x.dtype)
        unknown = _solve(self.precision_root, projected).square().sum(1) - projected.square().sum(1)
        epistemic = (self.signal_variance[:, 0] + unknown).clamp(min=0).T.to(x.dtype)
        return mean, epistemic, self.noise_variance.flatten().to(x.dtype).expand_as(mean)

    @torch.no_grad()
    def draw(self, n: int) -> torch.Tensor:
        """A whole function each: one from the prior, and the kernel weights that correct it (Wilson et al. 2020)."""
        terms = _FEATURES + len(self.points)
        if 8 * self.y_dim * terms * n > _MAX_BYTES:
            raise ValueError(f"{n} functions drawn from this GP would take over 1 GiB: use fewer particles")
        prior, noise = self.context.randn(self.y_dim, terms, n).double().tensor_split([_FEATURES], 1)
        u = self.u_mean + _solve(self.precision_root.mT, noise, upper=True)
        shortfall = u - _solve(self.kernel_root, self._fourier(self.points) @ prior)
        return torch.cat([prior, _solve(self.kernel_root.mT, shortfall, upper=True)], 1).permute(2, 0, 1)

    def sample(self, x: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
        return self.sampler(draws)(x)

    @torch.no_grad()
    def sampler(self, draws: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        if draws.shape[-1] != _FEATURES + len(self.points):
            raise ValueError("these draws are from before the model last learned: call draw() again")
        functions = DrawnFunctions(self.points, self.frequencies, self.log_lengths.exp(), self.signal_variance, draws)
        sd = self.noise_variance.flatten().sqrt()
        return lambda x: (functions(x) + sd * self.context.randn(len(x), self.y_dim)).to(x.dtype)

    @torch.no_grad()
    def kernel_weights(self) -> tuple[torch.Tensor, torch.Tensor]:
        """β and C, for which the mean is kᵀβ and the variance is signal − kᵀCk, with k = k(Z, x)."""
        whiten = _solve(self.kernel_root, _eye(self.points))
        explained = _eye(self.points) - torch.cholesky_inverse(self.precision_root)
        return (whiten.mT @ self.u_mean)[..., 0], whiten.mT @ explained @ whiten

    def _project(self, x: torch.Tensor) -> torch.Tensor:
        return _solve(self.kernel_root, self.kernel(self.points, x))

    def _fourier(self, x: torch.Tensor) -> torch.Tensor:
        angles = (x / self.log_lengths.exp()) @ self.frequencies
        return torch.cat([angles.cos(), angles.sin()], -1) * (2 * self.signal_variance / _FEATURES).sqrt()

    def get_extra_state(self) -> dict[str, torch.Tensor]:
        return {name: getattr(self, name) for name in ("points", "kernel_root", "precision_root", "u_mean")}

    def set_extra_state(self, state: dict[str, torch.Tensor]) -> None:
        for name, tensor in state.items():
            setattr(self, name, tensor.to(self.context.device))


def _solve(triangle: torch.Tensor, right: torch.Tensor, upper: bool = False) -> torch.Tensor:
    return torch.linalg.solve_triangular(triangle, right, upper=upper)


def _eye(points: torch.Tensor) -> torch.Tensor:
    return torch.eye(len(points), dtype=points.dtype, device=points.device)
