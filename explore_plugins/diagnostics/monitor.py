"""Watches a bonus at work."""

import gymnasium as gym
import numpy as np

from ..call_stack import warn_user
from ..nn.scaling import crowding
from ..normalizers.scales import recent_mean
from ..storage.attributes import SavedAttributes
from ..weights.base import Experience
from ..weights.moments import RecentMoments
from .advice import KEPT, NO_EPISODES, PERIOD, RULES, Period
from .coverage import Coverage
from .progress import TaskProgress

_STRETCH = 2_048  # transitions
_STRETCHES = 4


class Diagnostics(SavedAttributes):
    """Keeps the figures that say whether a bonus helps, and warns once of each fault that they show."""

    def __init__(self, space: gym.Space, map_features: tuple[int, int] | None) -> None:
        self.task = TaskProgress()
        self.coverage = Coverage(space, map_features)
        self.share = SignalShare()
        self.adapter_reports = False
        self.first_reward: int | None = None
        self.periods: list[Period] = []  # the first, and the latest few
        self.sums = dict.fromkeys(("steps", "score", "episodes", "return", "length"), 0.0)  # of the period under way
        self.weighted = True  # throughout that period
        self.task_counted = True  # likewise: a weight may leave the task out on purpose
        self.only_starts = False  # whether each step of the last update followed a reset, as one may after loading
        self.advice: dict[str, str] = {}
        self.unsaid: list[str] = []

    def note_signal(self, task: np.ndarray, bonus: np.ndarray) -> None:
        """The two parts of what the learner really gets, advantages or rewards, from an adapter that knows them."""
        if not self.adapter_reports:
            self.adapter_reports = True
            self.share = SignalShare()
        self.share.update(task, bonus)
        self.task_counted &= bool(task.any())

    def update(self, experience: Experience, scores: np.ndarray | None, paid: np.ndarray, weighted: bool) -> None:
        """``scores`` is None for an episodic bonus, and ``weighted`` says whether the bonus is meant to count."""
        if not self.adapter_reports:
            self.share.update(experience.reward, paid)
        before = self.task.steps
        if self.only_starts and experience.episode_start.all():
            self._advise("no episodes", NO_EPISODES)
        episodes = self.task.update(experience)
        self.only_starts = bool(experience.episode_start.all())
        found = (experience.reward > 0) | self.task.endings.goals(experience.reward, experience.terminated)
        if self.first_reward is None and found.any():
            self.first_reward = before + int(found.argmax()) + 1
        assert experience.next_obs is not None
        self.coverage.update(experience.next_obs)
        self.weighted &= weighted
        self.sums["steps"] += len(paid)
        if scores is not None:
            self.sums["score"] += float(np.abs(scores).sum())
        self.sums["episodes"] += len(episodes.returns)
        self.sums["return"] += float(episodes.returns.sum())
        self.sums["length"] += float(episodes.lengths.sum())
        if self.sums["steps"] >= PERIOD * crowding(len(self.task.tally.returns)):
            self._end_period()

    def metrics(self) -> dict[str, float]:
        found = {
            "bonus_share": self.share.value,
            "task_progress": self.task.progress,
            "coverage": self.coverage.share,
            "cells_seen": self.coverage.cells,
        }
        if self.first_reward:
            found["first_reward"] = float(self.first_reward)
        return found

    def warn(self) -> None:
        """Apart from ``update``, so that a warning raised as an error undoes nothing."""
        while self.unsaid:
            warn_user(self.unsaid.pop(0))

    def _end_period(self) -> None:
        sums = self.sums
        episodes = self.sums["episodes"]
        period = Period(
            bonus_share=self.share.value,
            weighted=self.weighted,
            task_counted=self.task_counted,
            informative=self.task.informative,
            dense=self.task.dense,
            progress=self.task.progress,
            score=sums["score"] / sums["steps"] or None,
            cells=self.coverage.cells,
            mean_return=sums["return"] / episodes if episodes else None,
            mean_length=sums["length"] / episodes if episodes else None,
        )
        self.sums = dict.fromkeys(sums, 0.0)
        self.weighted = True
        self.task_counted = True
        self.periods.append(period)
        del self.periods[1:-KEPT]
        for name, rule in RULES.items():
            self._advise(name, rule(self.periods))

    def _advise(self, name: str, sentence: str | None) -> None:
        if sentence and name not in self.advice:
            self.advice[name] = sentence
            self.unsaid.append(sentence)


class SignalShare(SavedAttributes):
    """The bonus's standard deviation, over the sum of its and the task's. A constant reward counts by its size.

    Shares are averaged over stretches of the run, and not variances, whose scale may change by orders of magnitude.
    """

    def __init__(self) -> None:
        self.task = RecentMoments(_STRETCH)
        self.bonus = RecentMoments(_STRETCH)
        self.shares: list[float] = []
        self.value = 0.0

    def update(self, task: np.ndarray, bonus: np.ndarray) -> None:
        self.task.update(task)
        self.bonus.update(bonus)
        total = (self.task.sd or abs(self.task.mean)) + self.bonus.sd
        share = self.bonus.sd / total if total else 0.0
        if self.task.count >= _STRETCH:
            self.value = recent_mean(self.shares, share, _STRETCHES)
            self.task.count = self.bonus.count = 0
        elif not self.shares:
            self.value = share
