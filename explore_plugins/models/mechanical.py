"""Bayesian regression on the terms of a mechanism's equations."""

from collections.abc import Callable
from typing import Annotated, Any

import torch
from torch import nn
from torch.nn.functional import pad

from ..nn.gaussians import log_normal
from ..nn.training import LearningRate, minimize
from ..options import Positive, about
from ..plugins.context import Context
from .base import DynamicsModel, FitSteps, MinSd, Moments, PoolSize, in_chunks
from .mechanical_terms import Basis, Terms
from .network import CHUNK

_MOST_ROWS = 8_192
_DRAWS = 32  # from the posterior, at each fit
_EVIDENCE_ROWS = 400  # of the pool, on which the terms' sizes are chosen
_ITERATIONS = 3  # towards the middle of a step
_SMALL_CHANGE = 0.05  # a mean square, in standard deviations
_FAR = 3.0  # standard deviations between a mean and 0
_LARGEST_CHANGE = 10.0  # standard deviations; products grow without bound, far from the data


class Mechanical(DynamicsModel):
    """A step's change is a weighted sum of terms, taken at the middle of the step (the implicit midpoint rule).

    A term is a wave in the angles, times a product of up to two other features or actions. Rigid bodies follow such
    equations, so what is learned in one pose carries over to others. A weight's prior sd is its wave's size times
    its product's, and the sizes maximise the evidence, as in sparse Bayesian learning (Tipping 2001).
    """

    purpose = "policy search on rigid bodies, whose angles you name"
    weights: torch.Tensor  # the posterior's mean, (y_dim, products, waves)
    drawn_weights: torch.Tensor  # (draws, y_dim, products, waves)
    newton: torch.Tensor  # the inverse Jacobian of the midpoint equation, for a linear fit, (y_dim, y_dim)

    def __init__(
        self,
        context: Context,
        *,
        midpoint: Annotated[bool, about("take the terms at the middle of a step, and not at its start")] = True,
        size_sd: Annotated[Positive, about("of the prior over a size's logarithm; less rules fewer terms out")] = 3.0,
        min_sd: MinSd = 0.003,
        learning_rate: LearningRate = 0.15,
        fit_steps: FitSteps = 100,
        pool_size: PoolSize = 3_000,
        **keywords: Any,
    ) -> None:
        super().__init__(context, fit_steps=fit_steps, pool_size=pool_size, **keywords)
        self.resized()
        self.midpoint = midpoint and not self.absolute  # an observation that jumps has no middle to find
        self.size_sd = size_sd
        self.min_sd = min_sd
        self.learning_rate = learning_rate
        self.basis = Basis(self.raw_dim, self.angles.columns.tolist(), self.y_dim)
        self.wave_gains = nn.Parameter(torch.zeros(self.y_dim, 1, len(self.basis.multiples)).double())
        self.product_gains = nn.Parameter(torch.zeros(self.y_dim, 1, self.basis.n_products).double())
        self.log_noise = nn.Parameter(torch.full((2, self.y_dim), -3.0).double())
        shape = (self.y_dim, self.basis.n_products, self.basis.n_waves)
        self.register_buffer("weights", torch.zeros(shape))
        self.register_buffer("drawn_weights", torch.zeros(_DRAWS, *shape))
        self.register_buffer("newton", torch.eye(self.y_dim))
        self.to(context.device)

    def resized(self) -> None:
        if self.pool.capacity > _MOST_ROWS:
            raise ValueError(
                f"model 'mechanical' solves for all its data at once, and takes {_MOST_ROWS:,} transitions at most. "
                f"A dataset of {self.pool.kept:,} and a pool_size of {self.pool.ring_size:,} are more: "
                "lower pool_size, give it less data, or use 'ensemble'"
            )

    def sizes(self) -> Terms:
        """Each (y_dim, 1, terms). With no gain, higher harmonics and higher degrees are smaller."""
        waves = (self.wave_gains - self.basis.multiples.abs().sum(1) / 2).exp()
        products = (self.product_gains - 1 - self.basis.degrees).exp()
        return Terms(waves.tile(2), products)

    def noise_variance(self, change: torch.Tensor) -> torch.Tensor:
        """It grows with the whole step's change, as the midpoint rule's error does."""
        floor, growth = self.log_noise.exp().to(change.dtype)
        return (self.min_sd + floor) ** 2 + (growth * change.square().mean(-1, keepdim=True)) ** 2

    def learn(self, steps: int) -> dict[str, float]:
        x, y = self.data()
        change = y + self._offset
        midpoints = self._start_function()(x) + change @ self._half_step
        self._linearise(midpoints / self._scale, change)
        terms = Terms(*(part.double() for part in self.basis.in_units(self._scale)(midpoints)))
        change = change.double()
        rows = torch.randperm(len(x), generator=self.context.generator)[:_EVIDENCE_ROWS].to(x.device)

        def loss() -> torch.Tensor:
            sizes = self.sizes()
            signal = _kernel(terms.waves[rows] * sizes.waves, terms.products[rows] * sizes.products)
            noise = self.noise_variance(change[rows]).T.diag_embed()
            log_evidence = log_normal(signal + noise, change[rows].T[..., None])
            log_prior = -(self.wave_gains.square().sum() + self.product_gains.square().sum()) / (2 * self.size_sd**2)
            return -(log_evidence + log_prior) / len(rows)

        metrics = {"model_loss": minimize(torch.optim.Adam(self.parameters(), self.learning_rate), loss, steps)}
        self._condition(terms, change)
        return metrics

    def _linearise(self, inputs: torch.Tensor, change: torch.Tensor) -> None:
        """Ridge regression, in which the large changes count for no more than the small."""
        weighted = inputs / (_SMALL_CHANGE + change.square().mean(1, keepdim=True))
        identity = torch.eye(self.raw_dim, device=inputs.device)
        slopes = torch.linalg.solve((weighted.T @ inputs + identity).double(), (weighted.T @ change).double())
        feedback = (self._half_step / self._scale).double() @ slopes
        self.newton.copy_(torch.linalg.pinv(identity[: self.y_dim, : self.y_dim] - feedback))

    @torch.no_grad()
    def _condition(self, terms: Terms, change: torch.Tensor) -> None:
        """Draw weights and noise from the prior, and correct the weights by the data (Matheron's rule)."""
        sizes = self.sizes()
        for output, variance in enumerate(self.noise_variance(change).T):
            waves = terms.waves * sizes.waves[output]
            products = terms.products * sizes.products[output]
            root = torch.linalg.cholesky(_kernel(waves, products) + variance.diag())
            prior = self.context.randn(1 + _DRAWS, *self.weights.shape[1:]).double()
            noise = self.context.randn(1 + _DRAWS, len(change)) * variance.sqrt()
            prior[0] = noise[0] = 0  # which gives the mean
            residuals = change[:, output] - noise - ((products @ prior) * waves).sum(-1)
            pulls = torch.cholesky_solve(residuals.T, root).T
            posterior = prior + (products.T * pulls[:, None]) @ waves
            posterior = posterior * sizes.products[output].T * sizes.waves[output]
            self.weights[output] = posterior[0]
            self.drawn_weights[:, output] = posterior[1:]

    def moments(self, x: torch.Tensor) -> Moments:
        return in_chunks(self._moments, x, CHUNK)

    def _moments(self, x: torch.Tensor) -> Moments:
        terms = self._midpoint_terms()(x)
        change = _change_under(self.weights)(terms)
        epistemic = (_change_under(self.drawn_weights)(terms) - change).square().mean(0)
        return change - self._offset, epistemic, self.noise_variance(change)

    def mean_function(self) -> Callable[[torch.Tensor], torch.Tensor]:
        terms_at = self._midpoint_terms()
        offset = self._offset
        change_of = _change_under(self.weights)
        return lambda x: change_of(terms_at(x)) - offset

    def draw(self, n: int) -> torch.Tensor:
        return self.context.randint(_DRAWS, n)

    def sample(self, x: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
        chunks = zip(x.split(CHUNK), draws.split(CHUNK), strict=True)
        return torch.cat([self.sampler(their_draws)(rows) for rows, their_draws in chunks])

    def sampler(self, draws: torch.Tensor) -> Callable[[torch.Tensor], torch.Tensor]:
        terms_at = self._midpoint_terms()
        change_of = _change_under(self.drawn_weights[draws])
        offset = self._offset

        def sample(x: torch.Tensor) -> torch.Tensor:
            waves, products = terms_at(x)
            change = change_of(Terms(waves[:, None], products[:, None]))[:, 0]
            noise = self.noise_variance(change).sqrt() * self.context.randn(*change.shape)
            return change + (noise - offset)

        return sample

    def _midpoint_terms(self) -> Callable[[torch.Tensor], Terms]:
        """The middle of a step depends on the change, so it is solved for under the mean weights (the chord method)."""
        terms_of = self.basis.in_units(self._scale)
        half_step = self._half_step
        start_of = self._start_function()
        change_of = _change_under(self.weights)

        def terms_at(x: torch.Tensor) -> Terms:
            start = start_of(x)
            terms = terms_of(start)
            if not self.midpoint:
                return terms
            change = start.new_zeros(len(start), self.y_dim)
            for _ in range(_ITERATIONS):
                change = torch.addmm(change, change_of(terms) - change, self.newton)
                terms = terms_of(torch.addmm(start, change, half_step))
            return terms

        return terms_at

    def _start_function(self) -> Callable[[torch.Tensor], torch.Tensor]:
        """The middle of a step whose ``change`` is 0, in the units of the observation and the action."""
        columns = self.angles.columns
        means = self._kept_means[: self.raw_dim]
        scale = self._scale
        drift = (self.units.mean - self._kept_means)[self.raw_dim :] / self.y_scale
        half_drift = drift @ self._half_step

        def start(x: torch.Tensor) -> torch.Tensor:
            raw = torch.addcmul(means, x[:, : self.raw_dim], scale)
            if len(columns):
                raw = raw.index_copy(1, columns, torch.atan2(x[:, columns], x[:, self.raw_dim :]))
            return raw + half_drift

        return start

    @property
    def _kept_means(self) -> torch.Tensor:
        """A mechanism's equations are simplest about 0. Only a value that stays far from it is centred."""
        return self.units.mean * (self.units.mean.abs() <= _FAR * self.units.scale)

    @property
    def _scale(self) -> torch.Tensor:
        return self.units.scale[: self.raw_dim]

    @property
    def _offset(self) -> torch.Tensor:
        """From y to the change, which is scaled but keeps its 0."""
        return self._kept_means[self.raw_dim :] / self.y_scale

    @property
    def _half_step(self) -> torch.Tensor:
        """From the change to half of it in raw units. Without ``midpoint``, the terms stay at the start."""
        share = 0.5 if self.midpoint else 0.0
        return pad(share * self.y_scale.diag(), (0, self.context.action_dim))


def _kernel(waves: torch.Tensor, products: torch.Tensor) -> torch.Tensor:
    return (waves @ waves.mT) * (products @ products.mT)


def _change_under(weights: torch.Tensor) -> Callable[[Terms], torch.Tensor]:
    """The function from terms to (..., n, y_dim), for weights shaped (..., y_dim, products, waves)."""
    if weights.shape[-1] == 2:  # with no angles, the waves are cos 0 and sin 0
        matrix = weights[..., 0].mT.contiguous()
        return lambda terms: (terms.products @ matrix).clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE)
    by_wave = weights.flatten(-3, -2).mT

    def change(terms: Terms) -> torch.Tensor:
        coefficients = (terms.waves @ by_wave).unflatten(-1, weights.shape[-3:-1])
        return (coefficients * terms.products[..., None, :]).sum(-1).clamp(-_LARGEST_CHANGE, _LARGEST_CHANGE)

    return change
