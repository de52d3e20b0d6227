"""Deterministic policies for ``PolicySearch``, squashed into the action bounds."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import nn

from ..data.spaces import flat_bounds
from ..nn.angles import Angles
from ..nn.gaussians import Bumps, Gaussian, Image, sines
from ..nn.layers import mlp
from ..nn.stats import Standardizer
from ..options import Widths, about
from ..plugins.context import Context
from ..plugins.signatures import all_options

Map = Callable[[torch.Tensor], torch.Tensor]
MomentMap = Callable[[Gaussian], Image]


class Controller(nn.Module):
    """action = centre + reach × squash(v), where a subclass makes v from the standardised observation.

    The squashing is tanh, or for moment matching (9 sin v + sin 3v) / 8.
    """

    centre: torch.Tensor
    reach: torch.Tensor

    def __init__(self, context: Context, angles: Sequence[int], sine: bool) -> None:
        super().__init__()
        space: Any = context.action_space
        self.sine, self.obs_dim, self.outputs = sine, context.obs_dim, context.action_dim
        self.inputs = context.obs_dim + len(angles)
        self.angles, self.units = Angles(angles, context.obs_dim), Standardizer(context.obs_dim)
        low, high = flat_bounds(space)
        self.register_buffer("centre", (high + low) / 2, persistent=False)
        self.register_buffer("reach", (high - low) / 2, persistent=False)

    def unsquashed(self) -> Map:
        """From features to v, under the present parameters."""
        raise NotImplementedError

    def unsquashed_moments(self) -> MomentMap:
        """The same for Gaussian features, if it has a closed form."""
        raise NotImplementedError

    @property
    def has_moments(self) -> bool:
        return type(self).unsquashed_moments is not Controller.unsquashed_moments

    def forward(self, obs: torch.Tensor) -> torch.Tensor:
        """(n, obs_dim) -> (n, action_dim)"""
        return self.prepared()(obs)

    def prepared(self) -> Map:
        """``forward`` for a whole rollout, with the work that no observation enters done once."""
        inner, angles, units, centre, reach = self.unsquashed(), self.angles, self.units, self.centre, self.reach

        def action(obs: torch.Tensor) -> torch.Tensor:
            v = inner(angles(units(obs), obs))
            return torch.addcmul(centre, reach, (9 * v.sin() + (3 * v).sin()) / 8 if self.sine else v.tanh())

        return action

    def moments(self) -> MomentMap:
        """From a Gaussian [obs | sines | cosines] to the action's moments, under the present parameters."""
        matrix, offset = self.angles.affine(self.units, self.obs_dim)
        inner, eye = self.unsquashed_moments(), torch.diag(torch.ones_like(self.reach))
        rates, blend = torch.cat([eye, 3 * eye]), torch.cat([9 * eye, eye], 1) * self.reach[:, None] / 8

        def action(state: Gaussian) -> Image:
            v = inner(state.mapped(matrix, offset))
            return sines(Gaussian(v.mean, v.cov), rates).mapped(blend, self.centre).after(matrix.T @ v.slope)

        return action


class Linear(Controller):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.weight = nn.Parameter(0.01 * torch.randn(self.outputs, self.inputs))
        self.bias = nn.Parameter(torch.zeros(self.outputs))

    def unsquashed(self) -> Map:
        return lambda features: nn.functional.linear(features, self.weight, self.bias)

    def unsquashed_moments(self) -> MomentMap:
        return lambda features: Image(*features.mapped(self.weight, self.bias), self.weight.T)


class RBF(Controller):
    """Gaussian bumps, whose centres start spread over the data. Centres, lengths and heights are all learned."""

    def __init__(self, *arguments: Any, n_basis: Annotated[int, Field(gt=0, le=2_000), about("bumps")] = 100) -> None:
        super().__init__(*arguments)
        self.points = nn.Parameter(torch.randn(n_basis, self.inputs))
        self.log_lengths = nn.Parameter(torch.full((self.inputs,), math.log(self.inputs / 4) / 2))
        self.heights = nn.Parameter(0.1 * torch.randn(self.outputs, n_basis))

    def unsquashed(self) -> Map:
        precisions, heights = (-2 * self.log_lengths).exp(), self.heights.T
        pulls = self.points * precisions
        matrix = torch.cat([pulls, (precisions / -2).expand_as(pulls)], 1).T  # an exponent is linear in [x | x²]
        offsets = (pulls * self.points).sum(1) / -2
        return lambda x: torch.addmm(offsets, torch.cat([x, x * x], 1), matrix).exp() @ heights

    def unsquashed_moments(self) -> MomentMap:
        return Bumps(self.points, self.log_lengths.exp().expand(self.outputs, -1), self.heights)


class MLP(Controller):
    def __init__(self, *arguments: Any, hidden: Widths = (64, 64)) -> None:
        super().__init__(*arguments)
        self.network = mlp([self.inputs, *hidden, self.outputs])

    def unsquashed(self) -> Map:
        return self.network


CONTROLLERS: dict[str, type[Controller]] = {"rbf": RBF, "linear": Linear, "mlp": MLP}


def controller_options_of(name: str, options: Mapping[str, Any] | None) -> dict[str, Any]:
    """All of a controller's options, checked."""
    if name not in CONTROLLERS:
        raise ValueError(f"unknown controller {name!r}; choose from {', '.join(CONTROLLERS)}")
    return all_options(f"controller {name!r}", CONTROLLERS[name], options)
