"""The transitions that a model is measured on."""

import numpy as np
import torch

from ..data.batch import Batch
from ..nn.pool import Pool
from ..plugins.context import Context
from .base import DynamicsModel

_MOST_ROWS = 2_000


class HeldOut(Pool):
    """The latest transitions that were kept out of training, as rows of obs | action | next_obs | reward."""

    def __init__(self, context: Context) -> None:
        super().__init__(_MOST_ROWS, 2 * context.obs_dim + context.action_dim + 1)
        self.context = context

    def take(self, batch: Batch, share: float, leave_one: bool) -> np.ndarray:
        """Store a random share of a column of transitions, and return which rows those are."""
        luck = torch.rand(len(batch.obs), generator=self.context.generator).numpy()
        held = luck < share
        held[luck.argsort()[self.capacity :]] = False  # any more would be lost
        if share and not self.added and len(held):  # there should be something to measure by
            held[luck.argmin()] = True
        if leave_one:
            held[luck.argmax()] = False
        self.add(batch[held].packed()[:, 0])
        return held

    def transitions(self) -> tuple[torch.Tensor, ...]:
        """obs, action and next_obs"""
        return self.rows[:, :-1].split([self.context.obs_dim, self.context.action_dim, self.context.obs_dim], -1)

    @torch.no_grad()
    def squared_errors(self, dynamics: DynamicsModel) -> torch.Tensor:
        """Of each row and feature, in units in which predicting the average would score about 1."""
        obs, action, next_obs = self.transitions()
        mean, _, _ = dynamics.moments(dynamics.inputs(obs, action))
        return ((dynamics.successor(obs, mean) - next_obs) / dynamics.y_scale).square()


def missed_share(errors: torch.Tensor, dynamics: DynamicsModel, left_out: torch.Tensor | None = None) -> float:
    """The mean error of the features that vary. Each counts as 1 at most: one that hardly moves can miss by far."""
    counts = dynamics.y_spread > 0
    if left_out is not None:
        counts &= ~left_out
    return float(errors.clamp(max=1)[counts].sum() / counts.sum().clamp(min=1))
