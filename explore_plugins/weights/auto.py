"""The default weight."""

from typing import Annotated

import numpy as np

from explore_plugins import Weight
from explore_plugins.toolkit import Experience, NonNegative, about

from .harvest import Harvest
from .moments import RecentMoments
from .progress import TaskProgress

_DENSE = 0.7  # the strength where the reward is dense, and so guides the agent itself
_DENSE_PROGRESS = 0.5  # the least that it counts as
_STALE = 0.25  # the strength of an episodic bonus in replay, which is noise to a Q-function and never wears off
_TAPER = (0.5, 0.85)  # of the budget
_PER_PRIZE = 0.03  # the intrinsic reward's spread, as a share of a sparse task's largest reward
_PER_COST = 1.5  # or as a multiple of its mean cost per step
_PER_RANGE = 0.6  # or as a share of a dense task's range of returns, per step
_DEATH = (10.0, 30.0)  # the least and the most spreads that an unrewarded termination costs
_DEATH_PER_STEP = 0.3  # of the untrained agent's life
_LIMIT = 10.0  # spreads
_SPAN = 8_192  # transitions


class AutoWeight(Weight):
    """Sizes the bonus by the task's own signal, and withdraws it as the agent masters the task.

    The strength is (1 − progress)², less where the reward is dense, and 0 while a reward that was hard to find comes
    often. It tapers to 0 late in a known budget. With a critic, it is the ratio of the two advantages' spreads.
    Without, it scales a size read from the task's rewards.
    """

    uses_critic = True

    def __init__(
        self, *, strength: Annotated[NonNegative, about("a factor on the weight that it finds")] = 1.0
    ) -> None:
        self.factor = strength
        self.task = TaskProgress()
        self.harvest = Harvest()
        self.bonuses = RecentMoments(_SPAN // 2)
        self.task_advantages = RecentMoments(_SPAN)
        self.bonus_advantages = RecentMoments(_SPAN)
        self.first_reward: float | None = None  # of the first rollout
        self.task_has_signal = False
        self.stale = False
        self.early_steps = 0
        self.early_deaths = 0

    @property
    def strength(self) -> float:
        most = self.factor * (_STALE if self.stale else 1) * (1 - self.harvest.level)
        if not self.task.informative:
            return most
        start, end = _TAPER
        taper = min(max((end - self.budget_used) / (end - start), 0.0), 1.0)
        if taper < 1 and self.task.lost:  # so the last updates have nothing to make the most of
            taper = 1.0
        if not self.task.dense:
            return most * taper * (1 - self.task.progress) ** 2
        # Without the floor, a setback would strengthen the bonus, which would then deepen the setback.
        return most * taper * _DENSE * (1 - max(self.task.progress, _DENSE_PROGRESS)) ** 2

    @property
    def reward_size(self) -> float:
        return self.task.largest_reward

    @property
    def value(self) -> float:  # type: ignore[override]
        """The intrinsic reward's standard deviation. Until the task gives any reward, its prize is guessed to be 1."""
        if self.task.dense and self.task.informative:
            return self.strength * _PER_RANGE * self.task.return_range
        prize = max(self.task.highest_reward, 0.0) or self.task.largest_reward or 1.0
        return self.strength * max(_PER_PRIZE * prize, _PER_COST * self.task.mean_cost)

    @property
    def _death_cost(self) -> float:
        """Where death is round every corner, a high cost would stop the agent from moving at all."""
        life = self.early_steps / max(self.early_deaths, 1)
        return float(np.clip(_DEATH_PER_STEP * life, *_DEATH))

    def update(self, experience: Experience) -> None:
        self.task.update(experience)
        self.harvest.update(experience, n_envs=len(self.task.tally.returns), longest_episode=self.task.longest)
        self.stale = experience.stale
        if self.early_steps < _SPAN:
            self.early_steps += len(experience.reward)
            self.early_deaths += int(np.count_nonzero(experience.terminated & ~self.task.is_goal(experience.reward)))
        if self.bonuses.count or experience.bonus.any():
            self.bonuses.update(experience.bonus)

    def shape(self, bonuses: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Centred, so that nothing is gained by putting off the goal.

        An unrewarded termination has a cost. Otherwise it would be a relief from familiar states, which score below
        0, and a way to have an episodic bonus's memory wiped.
        """
        sd = self.bonuses.sd
        if not sd:
            return np.zeros_like(bonuses)
        standard = (bonuses - self.bonuses.mean) / sd
        standard = np.minimum(np.maximum(standard, -_LIMIT), _LIMIT)  # quicker than clip, for a wrapper's one step
        if np.count_nonzero(terminated):
            standard -= self._death_cost * (terminated & ~self.task.is_goal(rewards))
        return standard

    def advantage_factors(
        self, task: np.ndarray, bonus: np.ndarray, rewards: np.ndarray, terminated: np.ndarray
    ) -> tuple[float, float]:
        self.bonus_advantages.update(bonus)
        # The rollout itself is asked, since an update may be far off, or never come if the explorer is frozen.
        if self.first_reward is None:
            self.first_reward = float(rewards.flat[0])
        has_signal = bool((rewards != self.first_reward).any() or rewards[terminated].any())
        self.task_has_signal |= has_signal
        between_rewards = self.task_has_signal and not (has_signal or self.task.dense)
        if not between_rewards:  # where the spread would sink to that of the critic's noise, and the bonus with it
            self.task_advantages.update(task)
        if not (self.bonus_advantages.sd and self.bonuses.sd and self.factor):
            return 1.0, 0.0
        if not (self.task_has_signal or self.task.informative):  # so its advantage is only its critic's noise
            return 0.0, 1 / self.bonus_advantages.sd
        # A remembered spread lets the bonus lead between a sparse task's rewards. A dense task's may shrink quickly.
        spread = self.task_advantages.sd
        if self.task.dense:
            spread = min(spread, float(np.sqrt(np.mean((task - self.task_advantages.mean) ** 2))))
        return 1.0, self.strength * spread / self.bonus_advantages.sd

    def metrics(self) -> dict[str, float]:
        return {"fade_factor": self.strength}
