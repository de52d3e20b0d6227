"""A Q-network whose last layer is linear in a random index."""

import math
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import torch
from torch import nn
from torch.nn.functional import pad

from ..nn.layers import require_bounded, sparse_linear
from ..options import Positive, SmallCount, about
from .base import Posterior, QContext
from .common import MaskProb, PriorScale, PriorSpread, double_q

_VALUE_GAIN = 0.3  # on m's outputs, so that Adam's jitter stays below the differences between actions
_BOLD_WEIGHT = 30.0  # on optimism. A prize of 1 still outweighs what is left of it in known states
_MOST_BOLD = 0.8  # of the draws. The others show whether the return has begun to rise
_CLEAR_DOUBT = 0.1  # of the prior's spread: more than errors of fitting leave, so an action has hardly been tried
_DOUBT_DECAY = 0.998  # a gradient step, since few batches hold the rarest states

OptimismWeight = Annotated[
    Positive | None, about("β in an ordinary episode; None puts the optimism into m's targets, as the paper does")
]


class Hypermodel(Posterior):
    """HyperAgent (Li et al. 2024), with the value of its optimism learned apart from the task's.

    Q(s, a, ξ) = m(s, a) + β (w(s, a) + ξᵀ(u(s, a) + p(s, a))), for a unit vector ξ. The network p is random and frozen.
    Every ξ learns one target, so u comes to cancel p on what has been tried, and the rest is the doubt. The members are
    ξ = ±eᵢ. Under a squared loss their mean is exactly the mean over all ξ, which the paper samples.

    m learns the task's rewards, and w the doubt that can be reached later. So β can be far larger in a bold episode,
    which ignores small rewards, and m stays true.

    m, u and w share no hidden layer. Fitting u to the prior would move the value of an untried action as far as the
    prior raises it, and some actions would never be tried.
    """

    purpose = "DQN on a reward that takes many right choices in a row"
    former_defaults: ClassVar = {"optimism": None}
    reads_indices = True
    axes: torch.Tensor
    largest_doubt: torch.Tensor
    has_seen_an_end: torch.Tensor

    def __init__(
        self,
        context: QContext,
        *,
        index_dim: Annotated[SmallCount, about("the dimensions of the random index ξ")] = 4,
        best_of: Annotated[SmallCount, about("actions and targets take the best of this many sampled Q-functions")] = 5,
        prior_spread: PriorSpread = 0.5,
        optimism: OptimismWeight = 0.05,
        mask_prob: MaskProb = 1.0,
        layer_norm: Annotated[
            bool, about("normalise the trained hidden layers, which keeps values from diverging")
        ] = True,
    ) -> None:
        super().__init__(context, n_members=2 * index_dim, mask_prob=mask_prob)
        self.index_dim = index_dim
        self.best_of = best_of
        self.weight = optimism or 1.0
        self.n_unrewarded = 0 if optimism is None else 1  # which is w
        self.learned = _Networks(context, 2 + self.n_unrewarded, 1 + index_dim, layer_norm)
        self.prior = _Networks(context, 1, index_dim, False).requires_grad_(False).eval()
        self.scale = PriorScale(prior_spread)
        self.register_buffer("axes", torch.cat([torch.eye(index_dim), -torch.eye(index_dim)], 1), persistent=False)
        if self.n_unrewarded:
            self.learned.start_at_zero([0, 2])  # m and w, whose random values would hide small differences
            self.register_buffer("largest_doubt", torch.tensor(float(prior_spread)))
            self.register_buffer("has_seen_an_end", torch.tensor(False))

    def forward(self, obs: Any) -> torch.Tensor:
        mean, doubt, _ = self.parts(obs, self._prior(obs))
        return self._members(mean, self.weight * doubt)

    def trained_values(self, obs: Any) -> torch.Tensor:
        mean, doubt, later = self.parts(obs, self._prior(obs))
        members = self._members(mean, doubt)
        if not self.n_unrewarded:
            return members
        return torch.cat([members, later[None]])

    def draw(self, n: int, generator: torch.Generator) -> torch.Tensor:
        """The columns (β, ξ), shaped (n, 1 + index_dim, best_of)."""
        return pad(self._indices(n, generator), (0, 0, 1, 0), value=self.weight)

    def drawn_values(self, obs: Any, draws: torch.Tensor) -> torch.Tensor:
        mean, doubt, later = self.parts(obs, self._prior(obs))
        weights = draws[:, 0, :1]
        return mean + weights * (later + torch.bmm(doubt, draws[:, 1:]).amax(-1))

    def bold_chance(self) -> float:
        """It falls to 0 once every action has been tried in every state."""
        doubt = float(self.largest_doubt) / (_CLEAR_DOUBT * self.scale.spread)
        return min(_MOST_BOLD, doubt**2)

    def bolder(self, draws: torch.Tensor) -> torch.Tensor:
        return pad(draws[:, 1:], (0, 0, 1, 0), value=max(_BOLD_WEIGHT, self.weight))

    def next_values(self, target: "Hypermodel", obs: Any, legal: torch.Tensor | None = None) -> torch.Tensor:
        """One target for all members, and one for w. Optimism is the best of new indices, as in acting."""
        prior = self._prior(obs, rescale=True)
        indices = self._indices(len(prior), self.context.generator).to(prior.device)
        mean, doubt, later = self.parts(obs, prior)
        lagging_mean, lagging_doubt, lagging_later = target.parts(obs, prior)
        optimism = later + torch.bmm(doubt, indices).amax(-1)
        lagging_optimism = lagging_later + torch.bmm(lagging_doubt, indices).amax(-1)
        if not self.n_unrewarded:
            return double_q(mean + optimism, lagging_mean + lagging_optimism, legal).expand(self.n_members, -1)

        if legal is None:
            legal = torch.ones_like(mean, dtype=torch.bool)
        self._note_doubt(doubt, legal)
        values = double_q(mean, lagging_mean, legal).expand(self.n_members, -1)
        ahead = double_q(optimism, lagging_optimism, legal)
        return torch.cat([values, self._relative_to_an_end(ahead, legal.any(-1))[None]])

    def parts(self, obs: Any, prior: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """m, u + p and w. Each is (n, actions), but u + p has a last axis of index_dim."""
        outputs = self.learned(obs).unbind()
        mean = outputs[0][..., 0]
        doubt = outputs[1][..., 1:] + prior
        if not self.n_unrewarded:
            return mean, doubt, torch.zeros_like(mean)
        return _VALUE_GAIN * mean, doubt, outputs[2][..., 0]

    def _prior(self, obs: Any, rescale: bool = False) -> torch.Tensor:
        return self.scale(self.prior(obs)[0], rescale)

    def _indices(self, n: int, generator: torch.Generator) -> torch.Tensor:
        directions = torch.randn(n, self.index_dim, self.best_of, generator=generator)
        return directions * directions.square().sum(1, keepdim=True).rsqrt()

    def _members(self, mean: torch.Tensor, doubt: torch.Tensor) -> torch.Tensor:
        return (doubt @ self.axes).permute(2, 0, 1) + mean

    def _relative_to_an_end(self, values: torch.Tensor, goes_on: torch.Tensor) -> torch.Tensor:
        """An episode's end is worth 0. Once one is seen, so is the average state, or w would shun a goal."""
        self.has_seen_an_end |= ~goes_on.all()
        average = (values * goes_on).sum() / goes_on.sum().clamp(min=1)
        return torch.where(self.has_seen_an_end, values - average, values)

    def _note_doubt(self, doubt: torch.Tensor, legal: torch.Tensor) -> None:
        largest = (doubt.detach().square().mean(-1) * legal).max().sqrt()
        self.largest_doubt.copy_(torch.maximum(_DOUBT_DECAY * self.largest_doubt, largest))

    def train(self, mode: bool = True) -> "Hypermodel":
        self.training = mode
        self.learned.train(mode)  # a prior's batch statistics stay as they are
        return self


class _Networks(nn.Module):
    """Independent networks on one trunk: observations -> (networks, n, actions, size)."""

    def __init__(self, context: QContext, networks: int, size: int, layer_norm: bool) -> None:
        super().__init__()
        self.trunk, sizes = context.split_network(0)
        sizes[-1] *= size
        require_bounded(sizes, networks)
        self.activation = context.activation()
        self.layer_norm = layer_norm  # which keeps TD learning stable (Gallici et al. 2025)
        self.shape = networks, -1, context.action_dim, size
        self.layers = []  # a plain list, since at these sizes a module's call costs as much as its layer
        for depth, (inputs, outputs) in enumerate(pairwise(sizes)):
            # The first layers lie side by side, so that the shared input takes one plain matmul.
            shape = (networks, inputs, outputs) if depth else (inputs, networks * outputs)
            weight = nn.Parameter(torch.randn(shape) / math.sqrt(inputs))
            bias = nn.Parameter(torch.zeros(*shape[:-2], 1, shape[-1]))
            self.register_parameter(f"weight_{depth}", weight)
            self.register_parameter(f"bias_{depth}", bias)
            self.layers.append((weight, bias))

    @torch.no_grad()
    def start_at_zero(self, networks: list[int]) -> None:
        weight: torch.Tensor = self.layers[-1][0]
        if len(self.layers) == 1:
            weight = weight.view(len(weight), self.shape[0], -1).transpose(0, 1)
        weight[networks] = 0

    def forward(self, obs: Any) -> torch.Tensor:
        x = sparse_linear(self.trunk(obs), *self.layers[0])
        x = x.view(len(x), self.shape[0], -1).transpose(0, 1)
        activation = self.activation.forward
        for weight, bias in self.layers[1:]:
            if self.layer_norm:
                x = torch.layer_norm(x, x.shape[-1:])
            x = torch.baddbmm(bias, activation(x), weight)
        return x.reshape(self.shape)
