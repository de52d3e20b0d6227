"""How far an agent has got with its task, judged without knowing the reward's units."""

import math

import numpy as np

from explore_plugins.toolkit import Experience, SavedAttributes

from .episodes import ENDLESS, Episodes, EpisodeTally

_RECENT = 20  # episodes in the recent mean, or one for each env if that is more
_ROUNDING = 1e-4  # relative differences below this are no differences
_FITTED_ROWS = 1_024  # about the most that a control cost is fitted to
_UNEXPLAINED = 0.05  # the most of a control cost's variance that the action may leave unexplained


class TaskProgress(SavedAttributes):
    """Follows the task's own rewards and returns.

    A reward is *dense* if most steps are rewarded, or if it changes with the state on most steps. Any other is
    sparse, even with a cost for time, for large actions or for accidents: saving those costs is no progress.
    """

    recent_returns: list[float]
    worst_return: float
    best_return: float
    longest: float

    def __init__(self) -> None:
        self.tally = EpisodeTally()
        self.steps = 0
        self.dense_steps = 0
        self.lowest_reward = math.inf
        self.highest_reward = -math.inf
        self.total_cost = 0.0  # the sum of the negative rewards
        self.idle_reward = 0.0  # what a step earns by doing nothing; at most 0
        self._forget_returns()

    @property
    def largest_reward(self) -> float:
        """In absolute value."""
        return max(self.highest_reward, -self.lowest_reward, 0.0)

    @property
    def informative(self) -> bool:
        """Whether any behaviour has yet been shown to earn more than another."""
        return self.highest_reward > self.lowest_reward or _differ(self.worst_return, self.best_return)

    @property
    def lost(self) -> bool:
        """Whether recent episodes all earn the same, which is less than has been earned before."""
        if not self.recent_returns:
            return False
        highest = max(self.recent_returns)
        return _differ(highest, self.best_return) and not _differ(min(self.recent_returns), highest)

    @property
    def dense(self) -> bool:
        return 2 * self.dense_steps > self.steps

    @property
    def mean_cost(self) -> float:
        return -self.total_cost / max(self.steps, 1)

    @property
    def return_range(self) -> float:
        """From the worst episode to the best, per step of the longest."""
        return (self.best_return - self.worst_return) / self.longest if self.longest else 0.0

    @property
    def progress(self) -> float:
        """Where the recent mean return lies between the worst return, 0, and the best, 1."""
        if not (self.recent_returns and self.informative):
            return 0.0
        floor = self.worst_return
        if not self.dense:
            floor = max(floor, self.idle_reward * self.longest)
        if not _differ(floor, self.best_return):
            return float(self.best_return > 0)  # every episode is rewarded alike, or none is
        recent = sum(self.recent_returns) / len(self.recent_returns)
        return min(max((recent - floor) / (self.best_return - floor), 0.0), 1.0)

    def update(self, experience: Experience) -> Episodes:
        """Take in some experience, and return the episodes that ended in it."""
        self._read_rewards(experience)
        judged_by_stretches = not self.tally.any_ended
        episodes = self.tally.add(experience)
        if not self.tally.any_ended:
            self._record(self.tally.stretches(), ENDLESS)
            return episodes
        if judged_by_stretches:
            self._forget_returns()
        longest = max(self.longest, float(episodes.lengths.max(initial=0)))
        ends = episodes.last_rows
        died = experience.terminated[ends] & ~self.is_goal(experience.reward[ends])
        time_saved = died * (longest - episodes.lengths) * (not self.dense)  # which is no gain
        self._record(episodes.returns + self.idle_reward * time_saved, longest)
        return episodes

    def is_goal(self, rewards: np.ndarray) -> np.ndarray:
        """Whether a termination with this reward is good: it is rewarded, or ends a cost at no extra charge."""
        steps_cost = self.mean_cost > 0 and (self.dense or self.idle_reward < -self.mean_cost / 2)
        return (rewards > 0) | (steps_cost & (rewards >= -2 * self.mean_cost))

    def _record(self, returns: np.ndarray, longest: float) -> None:
        if len(returns):
            kept = max(_RECENT, len(self.tally.returns))
            self.recent_returns = (self.recent_returns + returns.tolist())[-kept:]
            self.worst_return = min(self.worst_return, float(returns.min()))
            self.best_return = max(self.best_return, float(returns.max()))
            self.longest = longest

    def _forget_returns(self) -> None:
        self.recent_returns = []
        self.worst_return = math.inf
        self.best_return = -math.inf
        self.longest = 0.0

    def _read_rewards(self, experience: Experience) -> None:
        rewards = experience.reward
        self.steps += len(rewards)
        self.lowest_reward = min(self.lowest_reward, float(rewards.min()))
        self.highest_reward = max(self.highest_reward, float(rewards.max()))
        self.total_cost += float(rewards.clip(max=0).sum())

        usual = float(np.median(rewards))
        idle: float | None = usual
        if usual > 0:
            idle = None
        elif np.mean(rewards != usual) > 0.5:
            ordinary = (rewards <= 0) & ~experience.terminated
            idle = _without_control_cost(experience.action[ordinary], rewards[ordinary])
        if idle is None:
            self.dense_steps += len(rewards)
        else:
            self.idle_reward = min(self.idle_reward, idle)


def _differ(lower: float, higher: float) -> bool:
    return higher - lower > _ROUNDING * abs(lower)


def _without_control_cost(actions: np.ndarray, rewards: np.ndarray) -> float | None:
    """The reward of a zero action, if the action alone explains the rewards; otherwise None."""
    rows = slice(None, None, 1 + len(rewards) // _FITTED_ROWS)
    actions = actions[rows].astype(np.float64)
    rewards = rewards[rows]
    terms = np.column_stack([np.ones(len(actions)), actions**2, np.abs(actions), np.linalg.norm(actions, axis=1)])
    if len(rewards) < 2 * terms.shape[1]:
        return None
    coefficients = np.linalg.lstsq(terms, rewards, rcond=None)[0]
    errors = terms @ coefficients - rewards
    if errors.var() > _UNEXPLAINED * rewards.var():
        return None
    # Where actions are large, as at their bounds or one-hot, the fit cannot tell a control cost from a constant.
    return max(float(coefficients[0]), float(rewards.max()))
