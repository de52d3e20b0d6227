"""Sampled trajectories."""

from typing import Annotated, Any

import torch
from pydantic import Field

from ..options import Fraction, Positive, about
from .base import Rollout, RolloutContext, Step

_NO_HELD_OUT = (
    "the cut needs held-out transitions: give the model more data or a higher holdout, "
    "or pass rollout_options={'cut': False}"
)


class Particles(Rollout):
    """Each particle follows one draw of the model, within the observation space, while the model is sure of it.

    The threshold is ``tolerance`` times a quantile of the epistemic uncertainty on held-out real transitions.
    """

    low: torch.Tensor
    high: torch.Tensor

    def __init__(
        self,
        context: RolloutContext,
        *,
        cut: Annotated[bool, about("end a rollout once its uncertainty passes the threshold")] = True,
        quantile: Annotated[Fraction, about("of the uncertainty on held-out real transitions")] = 0.95,
        tolerance: Annotated[Positive, about("the threshold, as a multiple of that quantile")] = 1.0,
        uncertainty_weight: Annotated[
            float, Field(ge=-1e6, le=1e6), about("reward for a unit of uncertainty: below 0 is pessimistic")
        ] = 0.0,
    ) -> None:
        super().__init__(context)
        dynamics = context.model.dynamics
        if uncertainty_weight and not dynamics.has_epistemic:
            raise ValueError(
                f"uncertainty_weight needs epistemic variance, which {type(dynamics).__name__} lacks: try 'ensemble'"
            )
        self.cut = cut and dynamics.has_epistemic
        if self.cut and not context.model.holdout:
            raise ValueError(_NO_HELD_OUT)
        self.whole_numbers = context.model.observation_space.dtype.kind != "f"
        self.quantile, self.tolerance, self.uncertainty_weight = quantile, tolerance, uncertainty_weight
        self.threshold = torch.inf
        self.register_buffer("low", torch.tensor(context.model.observation_space.low, dtype=torch.float32))
        self.register_buffer("high", torch.tensor(context.model.observation_space.high, dtype=torch.float32))

    def calibrate(self) -> None:
        if self.cut:
            real = self.context.model.held_out_uncertainty()
            if not len(real):
                raise ValueError(_NO_HELD_OUT)
            self.threshold = self.tolerance * float(real.quantile(self.quantile))

    def step(self, obs: torch.Tensor, action: Any, draws: torch.Tensor) -> Step:
        model = self.context.model
        sampled = model.sample(obs, action, draws)
        diverged = ~sampled.isfinite().reshape(len(obs), -1).all(1)  # which clipping would hide
        next_obs = (sampled.round() if self.whole_numbers else sampled).nan_to_num().clamp(self.low, self.high)
        reward, terminated = model.outcome(obs, action, next_obs)
        if not (self.cut or self.uncertainty_weight):
            return Step(next_obs, reward, terminated, diverged)
        uncertainty = model.uncertainty(obs, action)
        reward = reward + self.uncertainty_weight * uncertainty
        return Step(next_obs, reward, terminated, diverged | (uncertainty > self.threshold))
