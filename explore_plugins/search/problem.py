"""What a rollout is given, and what it answers, in policy search."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from gymnasium.spaces import Box

from ..controllers.base import Controller
from ..costs.saturating import SaturatingCost
from ..plugins.context import Context

Cost = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]  # of (obs, action, next_obs), n rows each


class Forecast(NamedTuple):
    """The predicted observations' mean and sd, from the start on, and each step's expected cost."""

    mean: Any  # (horizon + 1, features)
    sd: Any
    cost: Any  # (horizon,)


@dataclass
class Problem:
    """Lower the sum of ``cost`` over ``horizon`` steps, from the rows of ``starts``. Everything is flat."""

    controller: Controller
    cost: Cost
    horizon: int
    starts: torch.Tensor = field(default_factory=lambda: torch.zeros(0))

    def draw_starts(self, n: int, context: Context) -> torch.Tensor:
        return self.starts[context.randint(len(self.starts), n)]


class ShapedCost:
    """A user's cost, which is shown values shaped as their spaces, and whose answer is checked."""

    def __init__(self, cost: Cost, observation_space: Box, action_space: Box) -> None:
        self.cost, self.shapes = cost, (observation_space.shape, action_space.shape, observation_space.shape)

    @property
    def flat(self) -> Cost:
        return self.cost if type(self.cost) is SaturatingCost else self

    def __call__(self, *rows: torch.Tensor) -> torch.Tensor:
        n = len(rows[0])
        values = self.cost(*(part.reshape(n, *shape) for part, shape in zip(rows, self.shapes, strict=True)))
        if not torch.is_tensor(values) or values.shape != (n,):
            got = tuple(values.shape) if torch.is_tensor(values) else type(values).__name__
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
    """Plans ignore endings, so with a given cost the model need not learn them."""
    return obs.new_zeros(len(obs), dtype=torch.bool)
