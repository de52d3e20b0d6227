"""Sampled trajectories."""

from typing import Annotated, Any

import torch

from explore_plugins.toolkit import Fraction, Positive, RolloutContext, Step, about

from .pathwise import Pathwise

_NO_HELD_OUT = (
    "the cut needs held-out transitions: give the model more data or a higher holdout, "
    "or pass rollout_options={'cut': False}"
)


class Particles(Pathwise):
    """Each particle follows one draw of the model, within the observation space, while the model is sure of it.

    The threshold is ``tolerance`` times a quantile of the epistemic uncertainty on held-out real transitions.
    Policy search has no cut, since the spread of its particles is what it plans with.
    """

    def __init__(
        self,
        context: RolloutContext,
        *,
        cut: Annotated[bool, about("imagining: end a rollout once its uncertainty passes the threshold")] = True,
        quantile: Annotated[Fraction, about("imagining: of the uncertainty on held-out real transitions")] = 0.95,
        tolerance: Annotated[Positive, about("imagining: the threshold, as a multiple of that quantile")] = 1.0,
        **keywords: Any,
    ) -> None:
        super().__init__(context, **keywords)
        self.cut = cut and context.model.dynamics.has_epistemic and context.problem is None
        if self.cut and not context.model.holdout:
            raise ValueError(_NO_HELD_OUT)
        self.whole_numbers = context.model.observation_space.dtype.kind != "f"
        self.quantile = quantile
        self.tolerance = tolerance
        self.threshold = torch.inf

    def calibrate(self) -> None:
        if self.cut:
            real = self.context.model.held_out_uncertainty()
            if not len(real):
                raise ValueError(_NO_HELD_OUT)
            self.threshold = self.tolerance * float(real.quantile(self.quantile))

    def step(self, obs: torch.Tensor, action: Any, draws: torch.Tensor) -> Step:
        model = self.context.model
        sampled = model.sample(obs, action, draws).reshape(len(obs), -1)
        diverged = ~sampled.isfinite().all(1)  # which clipping would hide
        sampled = sampled.round() if self.whole_numbers else sampled
        next_obs = sampled.nan_to_num(0, 0, 0).clamp(self.low, self.high).view(obs.shape)
        reward, terminated = model.outcome(obs, action, next_obs)
        if not (self.cut or self.uncertainty_weight):
            return Step(next_obs, reward, terminated, diverged)
        uncertainty = model.uncertainty(obs, action)
        reward = reward + self.uncertainty_weight * uncertainty
        return Step(next_obs, reward, terminated, diverged | (uncertainty > self.threshold))
