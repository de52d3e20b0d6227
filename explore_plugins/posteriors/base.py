"""The base class of posteriors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Any

import torch
from torch import nn

from ..nn.layers import mlp
from ..options import SmallCount, about, checked
from ..plugins.base import Plugin
from ..plugins.context import Context
from .common import MaskProb, double_q

Members = Annotated[SmallCount, about("the Q-functions that stand for the distribution")]


@dataclass(frozen=True)
class QContext(Context):
    """A posterior's ``Context``, with the network that the user asked for.

    ``action_dim`` counts the actions. ``device`` is the CPU while the posterior is built, and then follows it.

    :param make_trunk: builds a new module from observations to ``obs_dim`` features
    :param hidden: the widths of the layers after it
    :param activation: their activation's class
    """

    make_trunk: Callable[[], nn.Module]
    hidden: tuple[int, ...]
    activation: type[nn.Module]

    def split_network(self, shared_layers: int) -> tuple[nn.Module, list[int]]:
        """A new trunk, and the sizes of the network that follows it.

        :param shared_layers: how many of the hidden layers the trunk takes in
        """
        if shared_layers > len(self.hidden):
            raise ValueError(f"shared_layers is {shared_layers}, but net_arch has only {len(self.hidden)} layers")
        sizes = [self.obs_dim, *self.hidden, self.action_dim]
        trunk = self.make_trunk()
        if shared_layers:
            trunk = nn.Sequential(trunk, *mlp(sizes[: shared_layers + 1], self.activation), self.activation())
        return trunk, sizes[shared_layers:]


class Posterior(Plugin, nn.Module):
    """A distribution over Q-functions, represented by some members. Write ``forward``.

    Each member is then trained towards its own Double-DQN target, and an episode follows one member.

    :param context: a ``QContext``
    """

    reads_indices = False  # whether a Discrete observation may come as (n, 1) integers, as EnsembleMLP takes them
    n_unrewarded = 0  # value functions that are trained after the members, as if the task gave no reward

    def __init__(self, context: QContext, *, n_members: Members = 1, mask_prob: MaskProb = 1.0) -> None:
        super().__init__()
        self.context = context
        self.n_members: int = checked("n_members", SmallCount, n_members)
        self.mask_prob: float = checked("mask_prob", MaskProb, mask_prob)

    def forward(self, obs: Any) -> torch.Tensor:
        """Every member's Q-values, (n_members, n, actions). It must change nothing, and draw nothing.

        :param obs: n observations, as a trunk takes them
        """
        raise NotImplementedError(f"{type(self).__name__} must define forward(obs)")

    def draw(self, n: int, generator: torch.Generator) -> torch.Tensor:
        """What identifies each of some sampled Q-functions, shaped (n, ...), on the CPU.

        :param n: how many
        :param generator: the only source of their randomness
        """
        return torch.randint(self.n_members, (n,), generator=generator)

    def drawn_values(self, obs: Any, draws: torch.Tensor) -> torch.Tensor:
        """The Q-values to act on, (n, actions).

        :param obs: n observations
        :param draws: each one's Q-function, from ``draw``
        """
        return self(obs)[draws, torch.arange(len(draws), device=draws.device)]

    def bold_chance(self) -> float:
        """How often a draw is to be made ``bolder``, while the return has stalled."""
        return 0.0

    def bolder(self, draws: torch.Tensor) -> torch.Tensor:
        """Draws that care more for what is unknown, and less for the rewards that are known.

        :param draws: from ``draw``
        """
        return draws

    def trained_values(self, obs: Any) -> torch.Tensor:
        """What is trained towards ``next_values``, (n_members + n_unrewarded, n, actions).

        :param obs: n observations
        """
        return self(obs)

    def next_values(self, target: Any, obs: Any, legal: torch.Tensor | None = None) -> torch.Tensor:
        """The successors' values, (n_members + n_unrewarded, n). It begins a gradient step, so redraw noise here.

        :param target: a lagging copy of self, of which only the parameters and batch statistics follow ours
        :param obs: the n successors
        :param legal: (n, actions), which is passed only with action masks, or with ``n_unrewarded``.
            It is all False where an episode has terminated
        """
        return double_q(self(obs), target(obs), legal)

    def penalty(self, n_transitions: int) -> torch.Tensor | None:
        """A term to add to the mean TD loss.

        :param n_transitions: the size of the data
        """
        return None

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> "Posterior":
        self.context = replace(self.context, device=fn(torch.empty(0, device=self.context.device)).device)
        return super()._apply(fn, recurse)
