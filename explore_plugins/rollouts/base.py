"""The base class of rollouts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from ..context import Context, private_randomness
from ..recipe import Recipe
from ..transitions import Transitions, map_arrays
from ..world import WorldModel


@dataclass(frozen=True)
class RolloutContext(Context):
    model: WorldModel


class Step(NamedTuple):
    """One imagined step of n particles. Where ``cut`` is true the step is not to be trusted, and its rollout ends."""

    next_obs: torch.Tensor
    reward: torch.Tensor
    terminated: torch.Tensor
    cut: torch.Tensor


class Rollout(nn.Module):
    """Steps particles through ``context.model``. Write ``step``, and ``calibrate`` if it has thresholds to set."""

    def __init__(self, context: RolloutContext) -> None:
        super().__init__()
        self.context = context
        self._calibrated = -1  # the model's version

    def calibrate(self) -> None:
        """Called before the first step after the model has learned."""

    def step(self, obs: torch.Tensor, action: Any, draws: torch.Tensor) -> Step:
        """Advance n particles, each under its own draw of the model."""
        raise NotImplementedError(f"{type(self).__name__} must define step(obs, action, draws)")

    @torch.no_grad()
    def advance(self, obs: np.ndarray, action: Any, draws: torch.Tensor) -> tuple[np.ndarray, ...]:
        """``step`` on arrays, for adapters. A step that is not finite is cut, and goes nowhere."""
        model = self.context.model
        if self._calibrated != model.version:
            self.calibrate()
            self._calibrated = model.version
        inputs = map_arrays(lambda array: torch.as_tensor(array, device=model.device), (obs.astype(np.float32), action))
        step = self.step(inputs[0], inputs[1], draws)
        next_obs, reward, terminated, cut = (part.numpy(force=True).copy() for part in step)
        broken = ~(np.isfinite(next_obs).reshape(len(obs), -1).all(1) & np.isfinite(reward))
        next_obs[broken], reward[broken] = obs[broken], 0
        cut |= broken
        return next_obs, reward, terminated & ~cut, cut

    def run(self, starts: np.ndarray, policy: Callable[[np.ndarray], Any], horizon: int) -> Transitions:
        """The trusted steps of one rollout from each start, shaped (n, 1)."""
        obs, draws = starts, self.context.model.draw(len(starts))
        steps: list[Transitions] = []
        while len(obs) and len(steps) < horizon:
            action = policy(obs)
            next_obs, reward, terminated, cut = self.advance(obs, action, draws)
            steps.append(Transitions(obs, action, reward, next_obs, terminated, np.zeros_like(cut))[~cut])
            alive = np.flatnonzero(~(cut | terminated))
            obs, draws = next_obs[alive], draws[alive]
        return Transitions.concatenate(steps)[:, None]


def make_rollout(recipe: Recipe, model: WorldModel) -> Rollout:
    with private_randomness(0):  # for any layers that it builds
        return recipe.build(RolloutContext(**vars(model.context), model=model)).to(model.device)
