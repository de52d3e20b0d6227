"""The information that an action is expected to bring, as in MaxInfoRL."""

import math

import torch

from ..data.batch import Batch
from ..plugins.context import Context
from .model_bonus import Model, ModelBonus, ModelOptions

_NOISE = 1e-6  # the variance of a standardised change, below which the model has nothing to learn
_STRETCH = 100  # transitions, for each of which the model takes its train_steps
_MOST_STRETCHES = 6  # in an update


class MaxInfo(ModelBonus):
    """The mean over features of log(1 + the model's epistemic variance / 10⁻⁶) (Sukhija et al. 2025).

    It needs no successor, so an actor can follow its gradient through the action.
    """

    purpose = "SAC and its kin, where the reward lies in unfamiliar dynamics"
    default_normalizer = "median"
    can_steer = True

    def __init__(self, context: Context, *, model: Model = "ensemble", model_options: ModelOptions = None) -> None:
        super().__init__(context, model, model_options)
        self.require_model(self.model.has_epistemic, "epistemic variance", "ensemble")

    def score(self, batch: Batch) -> torch.Tensor:
        x = self.model.inputs(batch.obs.flatten(0, 1), batch.action.flatten(0, 1))
        return _gain(self.model.epistemic(x)).view(batch.shape)

    def foresee(self, obs: torch.Tensor, action: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The scores and the expected next observations of flat rows, with their gradients."""
        mean, epistemic, _ = self.model.moments(self.model.inputs(obs, action))
        return _gain(epistemic), self.model.successor(obs, mean)

    def update(self, batch: Batch) -> dict[str, float]:
        """A model that lags is unsure everywhere, and so points nowhere."""
        stretches = min(math.ceil(batch.shape[0] / _STRETCH), _MOST_STRETCHES)
        return self.model.update(batch, stretches * self.model.train_steps)


def _gain(epistemic: torch.Tensor) -> torch.Tensor:
    return (epistemic / _NOISE).log1p().mean(-1)
