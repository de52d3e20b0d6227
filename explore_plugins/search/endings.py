"""What the real endings of episodes tell a plan."""

from dataclasses import dataclass, replace

import torch

from ..models.outcomes import Outcomes
from .costs.base import CostFunction
from .planners.base import Problem


@dataclass(frozen=True)
class Endings:
    """The real steps that terminated. A *goal* is one that paid far more than any step that did not."""

    outcomes: Outcomes
    steps: tuple[torch.Tensor, ...]  # obs, action and next_obs
    rewards: torch.Tensor
    most_for_a_step: float  # the reward beyond which an ending is a goal

    @classmethod
    def of(cls, outcomes: Outcomes) -> "Endings":
        rewards, terminated = outcomes.pool.rows[:, -2:].T
        others = rewards[terminated == 0]
        most = float(2 * others.max() - others.min()) if len(others) else torch.inf
        return cls(outcomes, outcomes.endings(), rewards[terminated > 0], most)

    @property
    def are_goals(self) -> torch.Tensor:
        return self.rewards > self.most_for_a_step

    def with_learned_cost(self, problem: Problem) -> Problem:
        """An episode that has ended earns no more reward."""
        survival = self.outcomes.survival if len(self.rewards) else None
        return replace(problem, cost=self.learned_cost, survival=survival, ended_cost=0.0)

    @torch.no_grad()
    def with_given_cost(self, problem: Problem) -> Problem:
        """An ending goes on costing as much as the worst real one, wherever a plan may arrange to end.

        Beside failures, a goal would then be shunned like them. So there a plan goes on, as if it had not ended.
        """
        if not len(self.rewards):
            return replace(problem, survival=None, ended_cost=0.0)
        survival: CostFunction = self.outcomes.survival
        if self.are_goals.any() and not self.are_goals.all():
            survival = self._survival_of_failures
        return replace(problem, survival=survival, ended_cost=float(problem.cost(*self.steps).max()))

    def learned_cost(self, obs: torch.Tensor, action: torch.Tensor, next_obs: torch.Tensor) -> torch.Tensor:
        """A goal pays only as far as it ends the episode, or a plan would earn it again and again at its edge."""
        reward, _ = self.outcomes(obs, action, next_obs)
        if not self.are_goals.any():
            return -reward
        survival = self.outcomes.survival(obs, action, next_obs)
        return -reward.minimum(survival * self.most_for_a_step + (1 - survival) * self.rewards.max())

    def _survival_of_failures(self, obs: torch.Tensor, action: torch.Tensor, next_obs: torch.Tensor) -> torch.Tensor:
        """An imagined ending is of the same kind as the nearest real one."""
        width = next_obs.shape[-1]
        scale = self.outcomes.units.scale[:width]
        nearest = torch.cdist(next_obs.detach() / scale, self.steps[-1] / scale).argmin(-1)
        return self.outcomes.survival(obs, action, next_obs).masked_fill(self.are_goals[nearest], 1.0)
