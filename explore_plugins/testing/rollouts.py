"""Checks of a ``Rollout``, in each job that it serves."""

import copy
from typing import Any

import torch

from ..controllers.base import ControllerContext
from ..controllers.linear import Linear
from ..costs.saturating import SaturatingCost
from ..plugins.seeding import private_randomness
from ..rollouts.base import Rollout, Step, make_rollout, serves
from ..search.problem import Forecast, Problem
from ..storage.modules import module_state
from ..world_model import make_model
from .harness import CONTROL, VECTOR, Checks, random_stream, require, require_private_randomness, require_seeded, same

_ROWS = 12
_HORIZON = 2


class RolloutChecks(Checks):
    def rollouts(self) -> list[Rollout]:
        """One for each job, on a task where an action moves the first two features."""
        stream = random_stream(steps=12)
        made = []
        stream.next_obs = stream.obs / 2
        stream.next_obs[..., :2] += stream.action / 2
        for search in (False, True):
            if serves(self.recipe.cls, search):
                model = make_model("gp", VECTOR, CONTROL, seed=0)
                model.update(stream, 20)
                sine = self.recipe.cls.sine_squashing
                context = ControllerContext(**model.context.shared(), angles=(), sine_squashing=sine)
                with private_randomness(0):
                    controller = Linear(context)
                cost = SaturatingCost([1, 0, 0], 0.8)
                problem = Problem(controller, cost, _HORIZON, torch.zeros(1, 3), expected_cost=cost.expected)
                made.append(make_rollout(self.recipe, model, problem if search else None))
        require(made, "It serves no job. Define step(), or forecast() and improve().")
        return made

    @torch.no_grad()
    def answer(self, rollout: Rollout) -> Step | Forecast:
        if rollout.context.problem:
            return rollout.forecast(rollout.context.problem)
        stream = random_stream(steps=1, envs=_ROWS, seed=1)[0]
        obs = torch.tensor(stream.obs)
        action = torch.tensor(stream.action)
        rollout.calibrate()
        step = rollout.step(obs, action, rollout.context.model.draw(_ROWS))
        require(same(obs.numpy(), stream.obs), "step() writes into obs. Use out-of-place operations.")
        return step

    def check_shapes_and_finiteness(self) -> None:
        for rollout in self.rollouts():
            (self.require_forecast if rollout.context.problem else self.require_step)(*self.answer(rollout))

    @staticmethod
    def require_step(*step: Any) -> None:
        next_obs, reward, terminated, cut = step
        require(
            next_obs.shape == (_ROWS, 3) and reward.shape == terminated.shape == cut.shape == (_ROWS,),
            "step() must return next_obs shaped like obs, and reward, terminated and cut shaped (n,).",
        )
        require(terminated.dtype == cut.dtype == torch.bool, "terminated and cut must be boolean tensors.")
        require(next_obs[~cut].isfinite().all() and reward[~cut].isfinite().all(), "A step must be finite, or be cut.")

    @staticmethod
    def require_forecast(*forecast: Any) -> None:
        require(
            [part.shape for part in forecast] == [(_HORIZON + 1, 3), (_HORIZON + 1, 3), (_HORIZON,)]
            and all(part.isfinite().all() for part in forecast),
            "forecast() must return a finite mean and sd shaped (horizon + 1, features), and costs shaped (horizon,).",
        )

    def check_effects(self) -> None:
        for rollout in self.rollouts():
            dynamics = rollout.context.model.dynamics
            before = copy.deepcopy(module_state(dynamics))
            require_private_randomness(lambda rollout=rollout: self.use(rollout))  # type: ignore[misc]
            require(same(before, module_state(dynamics)), "It changes the model. Only read from it.")

    def use(self, rollout: Rollout) -> None:
        before = self.answer(rollout)
        if rollout.context.problem:
            rollout.improve(rollout.context.problem)
            require(
                self.answer(rollout)[-1].sum() < 0.8 * before[-1].sum(),
                "improve() does not lower an easy cost. Change problem.controller's parameters in place.",
            )

    def check_seeding(self) -> None:
        require_seeded(lambda: [self.answer(rollout) for rollout in self.rollouts()])
