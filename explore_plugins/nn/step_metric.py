"""A distance between states that counts what is slow to change, and leaves out noise."""

import torch
from torch import nn

from .stats import Standardizer

_TERMS = 80  # of each degree, in the regression
_SLOWEST = 30.0  # steps; so that a switch that has flipped once does not hide everything else
_LEAST_WEIGHT = 0.1  # of a feature whose changes cannot be predicted, such as picking up a key
_LEAST_PERSISTENCE = 1e-3  # so that features which all jump about still count, and alike


class StepMetric(nn.Module):
    """Scales each feature so that Euclidean distance follows the steps that it takes to get from state to state.

    A standardised feature is weighted by the steps that it takes to cross its range. White noise drops out, since it
    does not persist from one step to the next. Drifting noise is damped, since its changes cannot be predicted. A
    clock, or a goal that is fixed for the episode, changes in the same way on every step, and does not count at all.
    The scaled states have a total variance of 1.
    """

    gains: torch.Tensor
    directions: torch.Tensor

    def __init__(self, obs_dim: int, action_dim: int) -> None:
        super().__init__()
        self.states = Standardizer(obs_dim)
        self.changes = Standardizer(obs_dim)
        self.register_buffer("gains", torch.zeros(obs_dim, dtype=torch.float64))
        self.register_buffer("directions", torch.randn(3, obs_dim + action_dim, _TERMS, dtype=torch.float64))

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        return (states - self.states.mean.double()).mul_(self.gains)

    def clear(self) -> None:
        self.states.clear()
        self.changes.clear()

    def update(self, obs: torch.Tensor, next_obs: torch.Tensor, sample: tuple[torch.Tensor, ...]) -> None:
        """Take in new transitions. ``sample`` has the observations, actions and next observations of the whole run."""
        self.states.update(next_obs)
        self.changes.update(next_obs - obs)
        spread = self.states.scale.double()
        step = self.changes.scale.double()
        autocorrelation = 1 - (step / spread).square() / 2
        persistence = autocorrelation.clamp(min=0).pow(4).clamp(min=_LEAST_PERSISTENCE)
        slowness = (spread / step).clamp(max=_SLOWEST)
        predictability = self._explained(*sample).clamp(min=_LEAST_WEIGHT)
        varies = self.changes.spread > 1e-3 * self.changes.mean.abs()  # by more than rounding
        weights = varies * persistence * slowness * predictability
        self.gains.copy_(weights / weights.norm().clamp(min=1e-30) / spread)

    def _explained(self, obs: torch.Tensor, action: torch.Tensor, next_obs: torch.Tensor) -> torch.Tensor:
        """The adjusted R² of each feature's change, by a quadratic regression on the observation and the action."""
        inputs = _standardised(torch.cat([obs, action], 1))
        linear = inputs @ self.directions[0, :, : inputs.shape[1]]
        products = (inputs @ self.directions[1]).mul_(inputs @ self.directions[2])
        terms = torch.cat([linear, products], 1)
        terms -= terms.mean(0)
        changes = _standardised(next_obs - obs)
        rows, columns = terms.shape
        if rows < 2 * columns:  # too few to tell
            return torch.ones_like(self.gains)
        gram = terms.T @ terms
        scales = (gram.diagonal() / rows).sqrt().clamp(min=1e-30)[:, None]  # cheaper to apply here than to the terms
        gram = gram / scales / scales.T
        gram.diagonal().add_(1e-4 * rows)
        root, _ = torch.linalg.cholesky_ex(gram)  # which cannot fail, and would wait for a GPU to say so
        fitted = torch.linalg.solve_triangular(root, terms.T @ changes / scales, upper=False)
        unexplained = 1 - fitted.square().sum(0) / rows
        return 1 - unexplained * rows / (rows - columns)


def _standardised(rows: torch.Tensor) -> torch.Tensor:
    rows = rows.double()
    centred = rows - rows.mean(0)
    return centred / centred.square().mean(0).sqrt().clamp(min=1e-30)
