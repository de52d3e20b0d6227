"""Bootstrapped heads with randomised priors."""

import warnings
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import nn

from ..nn.layers import EnsembleMLP
from ..options import NonNegative, SmallCount, about
from .base import Posterior, QContext
from .common import MaskProb, PriorScale, PriorSpread, SharedLayers, double_q

PriorFactor = Annotated[
    NonNegative | Literal["auto"], about("the factor on the frozen random networks; 0 for none, auto for prior_spread")
]
SPREAD = 0.5


class Bootstrap(Posterior):
    """Bootstrapped DQN (Osband et al. 2016), with randomised prior functions (Osband et al. 2018).

    Head k is Q_k + prior_scale × P_k, where P_k is a network of the same form that is never trained.
    """

    purpose = "deep exploration with DQN, from vectors or images"
    former_defaults: ClassVar = {"prior_scale": 3.0}

    def __init__(
        self,
        context: QContext,
        *,
        n_heads: Annotated[SmallCount, about("K, the number of Q-functions")] = 10,
        mask_prob: MaskProb = 1.0,
        prior_scale: PriorFactor = "auto",
        prior_spread: PriorSpread = SPREAD,
        shared_layers: SharedLayers = 0,
        separate: Annotated[bool, about("give each head a whole network, features extractor included")] = False,
        normalize_gradient: Annotated[bool, about("divide the gradient into the shared trunk by K")] = True,
        double: Annotated[bool, about("use Double-DQN targets")] = True,
    ) -> None:
        super().__init__(context, n_members=n_heads, mask_prob=mask_prob)
        if separate and shared_layers:
            raise ValueError("separate networks share no layers: drop separate or shared_layers")
        if prior_scale != "auto" and prior_spread != SPREAD:
            raise ValueError("prior_scale and prior_spread both size the prior: drop one")
        self.prior_scale = prior_scale
        self.scale = PriorScale(prior_spread) if prior_scale == "auto" else None
        self.reads_indices = not (shared_layers or separate)
        self.double_targets = double
        self.learned = _Heads(context, n_heads, shared_layers, separate, normalize_gradient)
        trunks_learn = bool(list(self.learned.trunks.parameters()))
        if separate and not trunks_learn:
            warnings.warn("the option separate has no effect, since the extractor has no weights", stacklevel=2)
        if not normalize_gradient and (separate or not trunks_learn):
            warnings.warn("the option normalize_gradient has no effect, since the heads share no layer", stacklevel=2)
        self.prior = None
        if prior_scale:
            self.prior = _Heads(context, n_heads, shared_layers, separate, False).requires_grad_(False).eval()

    def forward(self, obs: Any) -> torch.Tensor:
        return self.learned(obs) + self._prior(obs)

    def next_values(self, target: "Bootstrap", obs: Any, legal: torch.Tensor | None = None) -> torch.Tensor:
        prior = self._prior(obs, rescale=True)  # the same in both networks
        lagging = target.learned(obs) + prior
        choosing = self.learned(obs) + prior if self.double_targets else lagging
        return double_q(choosing, lagging, legal)

    def _prior(self, obs: Any, rescale: bool = False) -> torch.Tensor | float:
        if self.prior is None:
            return 0.0
        if self.scale is None:
            return self.prior(obs) * float(self.prior_scale)
        return self.scale(self.prior(obs), rescale)

    def train(self, mode: bool = True) -> "Bootstrap":
        self.training = mode
        self.learned.train(mode)  # a prior's batch statistics stay as they are
        return self


class _Heads(nn.Module):
    def __init__(self, context: QContext, k: int, shared_layers: int, separate: bool, normalize: bool) -> None:
        super().__init__()
        n_trunks = k if separate else 1
        networks = [context.split_network(shared_layers) for _ in range(n_trunks)]
        self.trunks = nn.ModuleList(trunk for trunk, _ in networks)
        self.heads = EnsembleMLP(k, networks[0][1], context.activation)
        self.separate = separate
        self.trunk_share = 1 / k if normalize else 1

    def forward(self, obs: Any) -> torch.Tensor:
        if self.separate:
            return self.heads(torch.stack([trunk(obs) for trunk in self.trunks]))
        features = self.trunks[0](obs)
        if features.requires_grad and self.trunk_share != 1:
            features.register_hook(lambda gradient: gradient * self.trunk_share)
        return self.heads(features)
