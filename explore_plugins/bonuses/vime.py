"""VIME's information gain."""

from typing import Annotated, Any

import numpy as np
import torch

from ..data.batch import Batch
from ..models.bnn import BNN
from ..options import Positive, SmallCount, about
from ..plugins.context import Context
from .base import Model, ModelBonus, ModelOptions
from .information_gain import InformationGain

_NUMPY_ROWS = 256  # up to here, torch's cost a call outweighs the arithmetic


class Vime(ModelBonus):
    """Information gain about a Bayesian dynamics model (Houthooft et al. 2016).

    The score is ½ λ² gᵀH⁻¹g: the KL divergence by which one Newton step on a transition would move the
    posterior, where g is the gradient of its log-likelihood and H is the Hessian of the KL.
    """

    model: BNN
    noise: torch.Tensor

    def __init__(
        self,
        context: Context,
        *,
        samples: Annotated[SmallCount, about("draws over which a gradient is averaged")] = 1,
        step_size: Annotated[Positive, about("λ; most normalizers cancel it")] = 0.01,
        model: Model = "bnn",
        model_options: ModelOptions = None,
    ) -> None:
        super().__init__(context, model, model_options)
        self.require_model(isinstance(self.model, BNN), "a posterior over weights", "bnn")
        if self.model.angles.count:
            raise ValueError("vime does not take angles: give their sines and cosines in the observation")
        self.step_size = step_size
        self._on_cpu = context.device.type == "cpu"
        self.register_buffer("noise", context.randn(samples, 1, sum(self.model.network.widths)))
        self._gains: dict[Any, InformationGain] = {}  # by array library, until the posterior moves

    def score(self, batch: Batch) -> torch.Tensor:
        steps, envs, width = batch.features.shape
        if steps * envs > _NUMPY_ROWS or not self._on_cpu:
            rows = torch.from_numpy(batch.features).to(self.context.device)
            return self._gain(torch)(rows.reshape(-1, width)).view(steps, envs)
        features = batch.features.reshape(-1, width) if steps * envs > 1 else batch.features[0, 0]
        return torch.from_numpy(self._gain(np)(features).reshape(steps, envs))

    def update(self, batch: Batch) -> dict[str, float]:
        metrics = self.model.update(batch)
        self.noise.copy_(self.context.randn(*self.noise.shape))
        self._gains = {}
        return metrics

    def _gain(self, library: Any) -> InformationGain:
        if library.__name__ not in self._gains:
            self._gains[library.__name__] = InformationGain(self.model, self.noise, self.step_size, library is np)
        return self._gains[library.__name__]

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._gains = {}
