"""A Q-network whose last layer is linear in a random index."""

from typing import Annotated, Any

import torch
from torch import nn
from torch.nn.functional import normalize

from explore_plugins import Posterior
from explore_plugins.toolkit import EnsembleMLP, QContext, SmallCount, about

from .common import MaskProb, PriorScale, PriorSpread, double_q


class Hypermodel(Posterior):
    """HyperAgent (Li et al. 2024): Q(s, a, ξ) = m(s, a) + ξᵀ(u(s, a) + p(s, a)), for a unit vector ξ.

    The network p is random and frozen. Every ξ learns one target, so u comes to cancel p on what has been
    tried, and only the rest stays uncertain. The members are ξ = ±eᵢ. Under a squared loss their mean is exactly the
    mean over all ξ, which the paper samples.
    """

    reads_indices = True
    axes: torch.Tensor

    def __init__(
        self,
        context: QContext,
        *,
        index_dim: Annotated[SmallCount, about("the dimensions of the random index ξ")] = 4,
        best_of: Annotated[SmallCount, about("actions and targets take the best of this many sampled Q-functions")] = 5,
        prior_spread: PriorSpread = 0.5,
        mask_prob: MaskProb = 1.0,
        layer_norm: Annotated[bool, about("normalise the trained hidden layers, which keeps values from diverging")] = True,
    ) -> None:
        super().__init__(context, n_members=2 * index_dim, mask_prob=mask_prob)
        self.index_dim = index_dim
        self.best_of = best_of
        self.learned = _Vectors(context, 1 + index_dim, layer_norm)
        self.prior = _Vectors(context, index_dim, False).requires_grad_(False).eval()
        self.scale = PriorScale(prior_spread)
        self.register_buffer("axes", torch.cat([torch.eye(index_dim), -torch.eye(index_dim)]), persistent=False)

    def forward(self, obs: Any) -> torch.Tensor:
        return _values(self.learned(obs), self.scale(self.prior(obs)), self.axes.T).permute(2, 0, 1)

    def draw(self, n: int, generator: torch.Generator) -> torch.Tensor:
        return normalize(torch.randn(n, self.index_dim, self.best_of, generator=generator), dim=1)

    def drawn_values(self, obs: Any, draws: torch.Tensor) -> torch.Tensor:
        return _values(self.learned(obs), self.scale(self.prior(obs)), draws).amax(-1)

    def next_values(self, target: "Hypermodel", obs: Any, legal: torch.Tensor | None = None) -> torch.Tensor:
        """One target for all members: the best value under new indices for each transition, as in acting."""
        prior = self.prior(obs)
        self.scale.update(prior)
        prior = self.scale(prior)
        indices = self.draw(len(prior), self.context.generator).to(prior.device)
        online = _values(self.learned(obs), prior, indices).flatten(1)
        lagging = _values(target.learned(obs), prior, indices).flatten(1)
        legal = None if legal is None else legal.repeat_interleave(self.best_of, 1)
        return double_q(online, lagging, legal).expand(self.n_members, -1)

    def train(self, mode: bool = True) -> "Hypermodel":
        self.training = mode
        self.learned.train(mode)  # a prior's batch statistics stay as they are
        return self


class _Vectors(nn.Module):
    """Observations -> (n, actions, size)"""

    def __init__(self, context: QContext, size: int, layer_norm: bool) -> None:
        super().__init__()
        self.trunk, sizes = context.split_network(0)
        self.network = EnsembleMLP(1, [*sizes[:-1], context.action_dim * size], context.activation)
        if layer_norm:
            self.network.activation = _Normalized(self.network.activation)
        self.shape = -1, context.action_dim, size

    def forward(self, obs: Any) -> torch.Tensor:
        return self.network(self.trunk(obs)).reshape(self.shape)


class _Normalized(nn.Module):
    """An activation after a layer norm with no parameters (Gallici et al. 2025)."""

    def __init__(self, activation: nn.Module) -> None:
        super().__init__()
        self.activation = activation

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.activation(torch.layer_norm(x, x.shape[-1:]))


def _values(learned: torch.Tensor, prior: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Q-values (n, actions, k) under k indices: shared ones (index_dim, k), or each row's own (n, index_dim, k)."""
    return learned[..., :1] + (learned[..., 1:] + prior) @ indices
