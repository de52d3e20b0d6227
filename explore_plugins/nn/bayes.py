"""A network with a factorised Gaussian posterior over its weights (Blundell et al. 2015)."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import torch
from torch import nn
from torch.nn.functional import softplus

from ..options import Positive, Share, about
from .layers import require_bounded

MixtureShare = Annotated[Share, about("the share of the prior's narrow part; 0 for a plain Gaussian")]
NarrowSd = Annotated[Positive, about("with narrow_share: spread of the prior's narrow part")]
Layers = list[tuple[torch.Tensor, torch.Tensor]]
_DRAWS_AT_ONCE = 16  # about; each is as large as the network


class BayesianMLP(nn.Module):
    """A Bayesian network, whose weight i is N(mu[i], softplus(sd_rate × rho[i])²).

    ``mu`` and ``rho`` are flat, so that the KL term and the optimizer cost one operation each.

    :param sizes: of the input, the hidden layers and the output
    :param initial_sd: every weight's standard deviation at the start
    :param activation: its class
    :param sd_rate: how many times as fast Adam moves the standard deviations
    """

    def __init__(
        self, sizes: Sequence[int], initial_sd: float, activation: type[nn.Module] = nn.ReLU, sd_rate: float = 1.0
    ) -> None:
        super().__init__()
        self.sd_rate = sd_rate
        require_bounded(sizes, _DRAWS_AT_ONCE)
        self.activation = activation()
        self.shapes = list(pairwise(sizes))
        self.counts = [count for m, n in self.shapes for count in (m * n, n)]
        means = [part for m, n in self.shapes for part in (torch.randn(m * n) / math.sqrt(m), torch.zeros(n))]
        self.mu = nn.Parameter(torch.cat(means))
        self.rho = nn.Parameter(torch.full_like(self.mu, (initial_sd + math.log(-math.expm1(-initial_sd))) / sd_rate))
        self.widths = list(sizes[1:])
        self.units = sum(self.widths)

    @property
    def sigma(self) -> torch.Tensor:
        """Each weight's standard deviation."""
        return softplus(self.sd_rate * self.rho)

    def layers(self, flat: torch.Tensor) -> Layers:
        """Cut ``(..., parameters)`` into each layer's weights ``(..., m, n)`` and biases ``(..., n)``."""
        parts = flat.split(self.counts, dim=-1)
        return [(parts[2 * i].unflatten(-1, shape), parts[2 * i + 1]) for i, shape in enumerate(self.shapes)]

    def posterior(self) -> Layers:
        """A copy of each layer's means and variances, (inputs + 1, outputs), with the biases as the last row.

        It is in float64 where the device has that, so that a ReLU's side does not depend on how rows are batched.
        """
        dtype = torch.float32 if self.mu.is_mps else torch.float64
        sizes = [(m + 1) * n for m, n in self.shapes]
        means = self.mu.detach().to(dtype, copy=True).split(sizes)
        variances = softplus(self.sd_rate * self.rho.detach().to(dtype)).square().split(sizes)
        layers = zip(means, variances, self.widths, strict=True)
        return [(mean.view(-1, width), variance.view(-1, width)) for mean, variance, width in layers]

    def forward(self, x: torch.Tensor, noise: torch.Tensor, variance: torch.Tensor) -> torch.Tensor:
        """Sample pre-activations, not weights: the local reparametrisation trick (Kingma et al. 2015).

        :param x: (n, inputs)
        :param noise: standard normal, (n, units)
        :param variance: ``sigma**2``
        """
        layers = zip(self.layers(self.mu), self.layers(variance), noise.split(self.widths, -1), strict=True)
        for depth, ((weight, bias), (weight_variance, bias_variance), epsilon) in enumerate(layers):
            if depth:
                x = self.activation(x)
            sd = torch.addmm(bias_variance, x * x, weight_variance).sqrt()
            x = torch.addcmul(torch.addmm(bias, x, weight), sd, epsilon)
        return x

    def weights(self, noise: torch.Tensor) -> torch.Tensor:
        """Draws from the posterior.

        :param noise: standard normal, (k, parameters)
        """
        return torch.addcmul(self.mu, self.sigma, noise)

    def forward_with(self, weights: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """The outputs under k draws, (k, n, outputs).

        :param weights: the draws, (k, parameters)
        :param x: a shared (n, inputs), or each draw's own (k, n, inputs)
        """
        for depth, (weight, bias) in enumerate(self.layers(weights)):
            if depth:
                x = self.activation(x)
            x = x @ weight + bias.unsqueeze(-2)
        return x

    def forward_rows(self, noise: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        """The outputs of n rows, each under a draw of its own.

        :param noise: standard normal, (n, parameters)
        :param x: (n, inputs)
        """
        return self.forward_with(self.weights(noise), x[:, None])[:, 0]

    def kl(self, variance: torch.Tensor, prior_sd: float) -> torch.Tensor:
        """KL(posterior ‖ N(0, prior_sd²)).

        :param variance: ``sigma**2``
        :param prior_sd: the prior's standard deviation
        """
        energy = (variance.sum() + self.mu @ self.mu) / prior_sd**2
        return 0.5 * (energy - variance.log().sum() + len(variance) * (2 * math.log(prior_sd) - 1))

    def mixture_kl(self, noise: torch.Tensor, wide_sd: float, narrow_sd: float, narrow_share: float) -> torch.Tensor:
        """KL(posterior ‖ a mixture of two zero-mean Gaussians): the entropy exactly, the rest from ``noise``.

        :param noise: standard normal, (k, parameters)
        :param wide_sd: the standard deviation of the prior's wide part
        :param narrow_sd: that of its narrow part
        :param narrow_share: the narrow part's probability
        """
        squares = self.weights(noise).square()
        log_prior = math.log((1 - narrow_share) / wide_sd) - squares / (2 * wide_sd**2)
        if narrow_share:
            log_prior = torch.logaddexp(log_prior, math.log(narrow_share / narrow_sd) - squares / (2 * narrow_sd**2))
        return -log_prior.sum() / len(noise) - self.sigma.log().sum() - len(self.mu) / 2
