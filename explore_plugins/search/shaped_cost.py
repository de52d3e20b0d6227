"""A user's cost, on the flat rows of a planner."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium.spaces import Box

from ..plugins.signatures import is_current
from .costs.base import Cost, CostFunction


class ShapedCost:
    """A user's cost, which is shown values shaped as their spaces, and whose answer is checked."""

    def __init__(self, cost: CostFunction, observation_space: Box, action_space: Box) -> None:
        self.cost = cost
        self.shapes = (observation_space.shape, action_space.shape, observation_space.shape)

    @property
    def expected(self) -> Callable[[torch.Tensor, torch.Tensor], torch.Tensor] | None:
        """The cost's mean under a Gaussian, if it has one, which no subclass has made untrue."""
        if isinstance(self.cost, Cost) and is_current(type(self.cost), "expected", "__call__"):
            return self.cost.expected
        return None

    def __call__(self, *rows: torch.Tensor) -> torch.Tensor:
        n = len(rows[0])
        values = self.cost(*(part.reshape(n, *shape) for part, shape in zip(rows, self.shapes, strict=True)))
        got = tuple(values.shape) if torch.is_tensor(values) else type(values).__name__
        if got != (n,):
            raise ValueError(f"cost= must return a tensor of shape (n,) = ({n},), not {got}")
        return values

    def try_out(self, device: torch.device) -> None:
        """Before any real step is spent."""
        try:
            self(*(torch.ones(5, *shape, device=device) for shape in self.shapes))
        except (TypeError, IndexError, RuntimeError) as error:
            raise ValueError(
                f"the cost fails on tensors (obs, action, next_obs): {error}. Pass another as cost=, or 'learned'"
            ) from error

    def reward(self, *rows: torch.Tensor) -> torch.Tensor:
        return -self(*rows)


def never(obs: torch.Tensor, action: Any, next_obs: torch.Tensor) -> torch.Tensor:
    """For a model that need learn no reward and no ending."""
    return obs.new_zeros(len(obs), dtype=torch.bool)
