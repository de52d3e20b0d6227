"""The default weight."""

import math
from typing import Annotated

import numpy as np

from ..options import NonNegative, about
from .base import Experience, Weight
from .endings import Endings, are_rare, has_signal, rewards_matter
from .moments import RecentMoments
from .rounds import ROUND_EPISODES, ROUND_STEPS, Rounds
from .stalls import Stalls

BUDGET_SHARE = 0.75  # after which the agent trains on the task alone
DEATH_COST = 10.0  # in the bonus's standard deviations
REWARD_SHARE = 0.3  # of the rewards' spread, for a bonus that is added to them: unlike them, it persists for many steps
_GUESSED_SIZE = 0.03  # of such a bonus, while every reward has been 0
_LIMIT = 10.0  # standard deviations
_OPENING = ROUND_EPISODES * ROUND_STEPS  # transitions. The first episodes of many envs hold enough for a lucky reward
_SPAN = 8_192  # the transitions over which a spread is taken


class AutoWeight(Weight):
    """Gives the bonus as much say as the task while the return has stalled, and none while it rises.

    With a critic, the bonus's advantage then has the spread of the task's. Without, the bonus is sized by the rewards.
    """

    uses_critic = True
    steers = False  # whether the bonus is in an off-policy actor's objective. The adapter says so

    def __init__(
        self, *, strength: Annotated[NonNegative, about("a factor on the weight that it finds")] = 1.0
    ) -> None:
        self.strength = strength
        self.bonuses = RecentMoments(_SPAN // 2)
        self.bonus_advantages = RecentMoments(_SPAN)
        self._begin_task()

    def _begin_task(self) -> None:
        self.endings = Endings()
        self.rounds = Rounds()
        self.stalls = Stalls()
        self.steps = 0
        self.signal_step: int | None = None  # of the latest rewards that had something to teach
        self.earning_round = -math.inf  # the latest in which the rewards mattered
        self.lowest_idle = math.inf  # of the rewards that had nothing to teach
        self.highest_idle = -math.inf
        self.rewards = RecentMoments(_SPAN)  # of the steps with a signal, so that it is held between rare rewards
        self.task_advantages = RecentMoments(_SPAN)  # likewise

    @property
    def fade_factor(self) -> float:
        if self._is_late:
            return 0.0
        return self.strength * self.stalls.level

    @property
    def reason(self) -> str:  # type: ignore[override]
        if self._is_late:
            return "end of the budget"
        if self.signal_step is None:
            return "no reward yet"
        if not self.stalls.exploring:
            return "return may be rising"
        if self.stalls.has_only_luck:
            return "only an easy reward"
        return "return has stalled"

    @property
    def has_nothing_to_teach(self) -> bool:
        """Whether the task has paid only costs or an easy reward, or of late only its costs for actions."""
        if self.signal_step is None or self.stalls.has_only_luck:
            return True
        return self.signal_step < self.steps and self.lowest_idle < self.highest_idle

    @property
    def reward_size(self) -> float:
        """The rewards' spread. It is taken around 0 if episodes terminate, since then their level matters too."""
        if not self.rewards.count:
            return max(-self.lowest_idle, self.highest_idle, 0.0)
        if self.endings.any_termination:
            return math.hypot(self.rewards.mean, self.rewards.sd)
        return self.rewards.sd

    @property
    def value(self) -> float:  # type: ignore[override]
        """The intrinsic reward's standard deviation."""
        if self.rewards.count:
            return self.fade_factor * REWARD_SHARE * self.reward_size
        return self.fade_factor * (self.reward_size or _GUESSED_SIZE)

    def update(self, experience: Experience) -> None:
        rewards = experience.reward
        all_were_zero = self.signal_step is None and not self.reward_size
        if all_were_zero and 2 * np.count_nonzero(rewards) > len(rewards):  # as after pre-training without rewards
            self._begin_task()
        is_first_episode = not self.endings.first_episodes and self.steps < _OPENING
        is_first_rollout = self.steps < ROUND_STEPS
        is_first_update = not self.steps
        self.steps += len(rewards)
        self.endings.update(experience)
        self.stalls.any_goal |= bool(self.endings.goals(rewards, experience.terminated).any())
        if self.bonuses.count or experience.bonus.any():
            self.bonuses.update(experience.bonus)
        if rewards_matter(rewards, experience.terminated):
            self.earning_round = self.rounds.count

        if has_signal(experience, self.endings):
            comes_at_once = is_first_rollout or (is_first_episode and not self.stalls.any_goal)
            if self.steers:  # which takes hold at once, so that any later reward may be the bonus's own find
                comes_at_once = is_first_update and not are_rare(rewards[~experience.terminated])
            if self.signal_step is None and comes_at_once:  # so the agent may well learn by itself
                self.stalls.rest()
            self.signal_step = self.steps
            self.rewards.update(rewards)
        else:
            self.lowest_idle = min(self.lowest_idle, float(rewards.min()))
            self.highest_idle = max(self.highest_idle, float(rewards.max()))

        returns = self.rounds.add(experience)
        if returns is None:
            return
        if self.signal_step is None:  # whatever the return has done, it has only saved costs
            self.stalls.explore(returns)
        self.stalls.add(returns)

    def shape(self, bonuses: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Centred, so that nothing is gained by putting off the goal.

        A death has a cost. Otherwise it would be a relief from familiar states, which score below 0.
        """
        sd = self.bonuses.sd
        if not sd:
            return np.zeros_like(bonuses)
        standard = (bonuses - self.bonuses.mean) / sd
        standard = np.minimum(np.maximum(standard, -_LIMIT), _LIMIT)  # quicker than clip, for a wrapper's one step
        if np.count_nonzero(terminated):
            standard -= DEATH_COST * self.endings.deaths(rewards, terminated)
        return standard

    def advantage_factors(
        self, task: np.ndarray, bonus: np.ndarray, rewards: np.ndarray, terminated: np.ndarray
    ) -> tuple[float, float]:
        self.bonus_advantages.update(bonus)
        if self._rollout_has_signal(rewards, terminated):
            self.task_advantages.update(task)
        if not (self.fade_factor and self.bonus_advantages.sd and self.bonuses.sd):
            return 1.0, 0.0
        if not self.task_advantages.count or self.stalls.has_only_luck:  # so the task has nothing to teach
            return 0.0, 1 / self.bonus_advantages.sd
        return 1.0, self.fade_factor * self.task_advantages.sd / self.bonus_advantages.sd

    def metrics(self) -> dict[str, float]:
        return {"fade_factor": self.fade_factor}

    @property
    def _is_late(self) -> bool:
        """An agent that has never learned, and earns nothing, has nothing to make the most of. It explores on."""
        has_something = self.stalls.has_rested or self.earning_round >= self.rounds.count - 1
        return self.budget_used >= BUDGET_SHARE and has_something

    def _rollout_has_signal(self, rewards: np.ndarray, terminated: np.ndarray) -> bool:
        """Its rewards are asked too, since an update may be far off, or never come if the explorer is frozen."""
        if not rewards_matter(rewards, terminated):
            return self.signal_step is not None and rewards.max() > 0  # a reward for staying alive, and none died
        if self.signal_step is not None and self.steps - self.signal_step < rewards.size:
            return True
        leeway = max(self.highest_idle - self.lowest_idle, 0.0)
        return bool(rewards.max() > self.highest_idle + leeway or rewards.min() < self.lowest_idle - leeway)
