"""A Bayesian Q-network."""

from collections.abc import Callable
from functools import reduce
from typing import Annotated, Any, ClassVar, Literal

import torch

from ..nn.bayes import BayesianMLP, MixtureShare, NarrowSd
from ..options import Positive, SmallCount, about
from .base import Posterior, QContext
from .common import PriorScale, SharedLayers, double_q

WideSd = Annotated[
    Positive | Literal["auto"], about("spread of the prior's wide part; auto is 1, on features scaled to unit length")
]


class Bayes(Posterior):
    """A Q-network trained by Bayes by Backprop, with a scale-mixture prior (Blundell et al. 2015).

    An episode keeps one standard normal ε, and acts on the weights μ + σε. The members are weight samples,
    redrawn at each gradient step, and a member's target uses the same ε in the lagging network.

    Independent hidden weights cannot be sure of one action and unsure of another in the same state. So a linear layer
    leads straight from the features to the values, whose weights start at the prior and narrow only where tried.
    They must narrow a hundredfold within a few visits, which at Adam's own pace would take thousands of steps.
    """

    purpose = "research on weight uncertainty"
    former_defaults: ClassVar = {"prior_sd": 1.0, "initial_sd": 0.1, "noise_sd": 0.1, "shortcut": False, "sd_rate": 1.0}
    noise: torch.Tensor

    def __init__(
        self,
        context: QContext,
        *,
        samples: Annotated[SmallCount, about("weight samples in a gradient step and in the vote")] = 4,
        prior_sd: WideSd = "auto",
        narrow_sd: NarrowSd = 0.1,
        narrow_share: MixtureShare = 0.25,
        initial_sd: Annotated[Positive, about("spread of the hidden path's weights at the start")] = 0.01,
        noise_sd: Annotated[Positive, about("the noise assumed in a TD target; the KL term grows with it")] = 0.01,
        shared_layers: SharedLayers = 0,
        shortcut: Annotated[bool, about("add a linear layer from the features to the values")] = True,
        sd_rate: Annotated[Positive, about("how many times as fast the weights' spreads are learned")] = 100.0,
    ) -> None:
        super().__init__(context, n_members=samples)
        self.noise_sd = noise_sd
        self.trunk, sizes = context.split_network(shared_layers)
        self.scale = None
        if prior_sd == "auto":
            prior_sd = 1.0
            self.scale = PriorScale(sizes[0] ** -0.5)
        self.prior = prior_sd, narrow_sd, narrow_share
        self.network = BayesianMLP(sizes, initial_sd, context.activation, sd_rate)
        self.shortcut = None
        if shortcut:
            self.shortcut = BayesianMLP([sizes[0], sizes[-1]], prior_sd, sd_rate=sd_rate)
        self.register_buffer("noise", self.draw(samples, context.generator))

    def forward(self, obs: Any) -> torch.Tensor:
        return self.values_under(self.scaled(self.trunk(obs)), self.noise)

    def draw(self, n: int, generator: torch.Generator) -> torch.Tensor:
        return torch.randn(n, sum(len(path.mu) for path in self._paths()), generator=generator)

    def drawn_values(self, obs: Any, draws: torch.Tensor) -> torch.Tensor:
        features = self.scaled(self.trunk(obs))
        return self._summed(draws, lambda path, noise: path.forward_rows(noise, features))

    def next_values(self, target: "Bayes", obs: Any, legal: torch.Tensor | None = None) -> torch.Tensor:
        self.noise.copy_(self.draw(self.n_members, self.context.generator))
        online = self.values_under(self.scaled(self.trunk(obs), rescale=True), self.noise)
        lagging = target.values_under(self.scaled(target.trunk(obs)), self.noise)
        return double_q(online, lagging, legal)

    def penalty(self, n_transitions: int) -> torch.Tensor:
        """The TD loss is noise_sd² times a Gaussian's negative log-likelihood, so this completes the ELBO."""
        kl = self._summed(self.noise, lambda path, noise: path.mixture_kl(noise, *self.prior))
        return self.noise_sd**2 * kl / n_transitions

    def scaled(self, features: torch.Tensor, rescale: bool = False) -> torch.Tensor:
        return features if self.scale is None else self.scale(features, rescale)

    def values_under(self, features: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        return self._summed(noise, lambda path, own: path.forward_with(path.weights(own), features))

    def _paths(self) -> list[BayesianMLP]:
        if self.shortcut is None:
            return [self.network]
        return [self.network, self.shortcut]

    def _summed(self, noise: torch.Tensor, of: Callable[[BayesianMLP, torch.Tensor], torch.Tensor]) -> torch.Tensor:
        """The sum over the paths of something that depends on each one's part of the noise."""
        paths = self._paths()
        parts = noise.split([len(path.mu) for path in paths], -1)
        return reduce(torch.add, map(of, paths, parts))
