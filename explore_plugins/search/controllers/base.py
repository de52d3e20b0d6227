"""The base class of controllers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import nn

from ...data.spaces import flat_bounds
from ...nn.angles import Angles
from ...nn.gaussians import Gaussian, Pushforward, sines
from ...nn.stats import Standardizer
from ...plugins.base import Plugin
from ...plugins.context import Context
from ...plugins.signatures import is_current

Map = Callable[[torch.Tensor], torch.Tensor]
MomentMap = Callable[[Gaussian], Pushforward]


@dataclass(frozen=True)
class ControllerContext(Context):
    """A controller's ``Context``.

    :param angles: the observation's features that are angles
    :param sine_squashing: whether the planner wants actions squashed by sines, in place of tanh
    """

    angles: tuple[int, ...]
    sine_squashing: bool


class Controller(Plugin, nn.Module):
    """A deterministic policy for ``PolicySearch``. Write ``unsquashed``.

    This class standardises the observation, turns its angles into sines and cosines, and squashes the result v into
    the action bounds: by tanh, or for moment matching by (9 sin v + sin 3v) / 8.

    :param context: a ``ControllerContext``
    """

    default_learning_rate: ClassVar[float] = 0.03
    centre: torch.Tensor
    reach: torch.Tensor

    def __init__(self, context: ControllerContext) -> None:
        super().__init__()
        self.context = context
        self.inputs = context.obs_dim + len(context.angles)
        self.outputs = context.action_dim
        self.angles = Angles(context.angles, context.obs_dim)
        self.units = Standardizer(context.obs_dim)
        low, high = flat_bounds(context.action_space)  # type: ignore[arg-type]
        self.register_buffer("centre", (high + low) / 2, persistent=False)
        self.register_buffer("reach", (high - low) / 2, persistent=False)

    def unsquashed(self) -> Map:
        """The function from features, (n, inputs), to v, (n, outputs). It serves for one whole rollout."""
        raise NotImplementedError(f"{type(self).__name__} must define unsquashed()")

    def unsquashed_moments(self) -> MomentMap:
        """The same from a ``Gaussian`` to a ``Pushforward``, if it has a closed form. Moment matching needs it."""
        raise NotImplementedError

    @property
    def has_moments(self) -> bool:
        return is_current(type(self), "unsquashed_moments", "unsquashed")

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        """(n, obs_dim) -> (n, action_dim)"""
        return self.prepared()(obs)

    def prepared(self) -> Map:
        """``forward`` for a whole rollout, with the work that no observation enters done once."""
        return self.policy_around(self.unsquashed())

    def policy_around(self, unsquashed: Map) -> Map:
        """From observations to actions, with this function between the standardising and the squashing."""

        def action(obs: torch.Tensor) -> torch.Tensor:
            v = unsquashed(self.angles(self.units(obs), obs))
            if self.context.sine_squashing:
                squashed = (9 * v.sin() + (3 * v).sin()) / 8
            else:
                squashed = v.tanh()
            return torch.addcmul(self.centre, self.reach, squashed)

        return action

    def moments(self) -> MomentMap:
        """From a Gaussian [obs | sines | cosines] to the action's moments, under the present parameters."""
        matrix, offset = self.angles.affine(self.units, self.context.obs_dim)
        inner = self.unsquashed_moments()
        eye = torch.diag(torch.ones_like(self.reach))
        rates = torch.cat([eye, 3 * eye])
        blend = torch.cat([9 * eye, eye], 1) * self.reach[:, None] / 8

        def action(state: Gaussian) -> Pushforward:
            v = inner(state.mapped(matrix, offset))
            return sines(Gaussian(v.mean, v.cov), rates).mapped(blend, self.centre).after(matrix.T @ v.slope)

        return action
