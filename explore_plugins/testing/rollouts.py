"""Checks of a ``Rollout``."""

import copy

import torch

from .. import checkpoint
from ..rollouts.base import Rollout, Step, make_rollout
from ..world import make_model
from .harness import CONTROL, VECTOR, Checks, random_stream, require, require_private_randomness, require_seeded, same

_ROWS = 12


class RolloutChecks(Checks):
    def fresh(self) -> Rollout:
        model = make_model("ensemble", VECTOR, CONTROL, seed=0, hidden=(8,), members=3)
        model.update(random_stream())
        return make_rollout(self.recipe, model)

    @torch.no_grad()
    def stepped(self, rollout: Rollout) -> Step:
        stream = random_stream(steps=1, envs=_ROWS, seed=1)[0]
        obs, action = torch.tensor(stream.obs), torch.tensor(stream.action)
        rollout.calibrate()
        step = rollout.step(obs, action, rollout.context.model.draw(_ROWS))
        require(same(obs.numpy(), stream.obs), "step() writes into obs. Use out-of-place operations.")
        return step

    def check_shapes_and_finiteness(self) -> None:
        next_obs, reward, terminated, cut = self.stepped(self.fresh())
        require(
            next_obs.shape == (_ROWS, 3) and reward.shape == terminated.shape == cut.shape == (_ROWS,),
            "step() must return next_obs shaped like obs, and reward, terminated and cut shaped (n,).",
        )
        require(terminated.dtype == cut.dtype == torch.bool, "terminated and cut must be boolean tensors.")
        require(next_obs[~cut].isfinite().all() and reward[~cut].isfinite().all(), "A step must be finite, or be cut.")

    def check_global_random_state(self) -> None:
        require_private_randomness(lambda: self.stepped(self.fresh()))

    def check_purity(self) -> None:
        rollout = self.fresh()
        dynamics = rollout.context.model.dynamics
        before = copy.deepcopy(checkpoint.module_state(dynamics))
        self.stepped(rollout)
        require(same(before, checkpoint.module_state(dynamics)), "It changes the model. Only read from it.")

    def check_seeding(self) -> None:
        require_seeded(lambda: self.stepped(self.fresh()))
