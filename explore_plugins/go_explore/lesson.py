"""A backward curriculum along one episode (Salimans and Chen, 2018)."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..simulators.rewindable import Snapshot
from ..storage.attributes import SavedAttributes
from ..trees import map_arrays
from .demonstrations import Demonstration

IS_PRACTICE = "is_practice"  # in the info of each step of an episode that began at a saved state
_CLOSE_ENOUGH = 0.75  # of the way from the agent's usual return to the episode's, at which the agent matches it
_OWN_START_SHARE = 0.3  # of those that would begin at the episode's first step. The others get a true start
_STRIDE = 0.05  # of the steps learned so far, by which an episode moves the start
_WINDOW = 20  # episodes, over which matches are counted
_MASTERY = 0.8  # of those
_LAPSE = 6  # of those, by which matches fall when a lesson is forgotten
_WEANING = 0.02  # the share of the support that a match takes away, once a lesson is learned
_RELAPSE = 1.5  # the factor on it after a miss, so that at first it falls while fewer than 1 episode in 20 miss
_THIN_SUPPORT = 0.5  # below which a miss is put down to weaning, and slows that
_LEAST_SUPPORT = 0.02
_LEAST_PATIENCE = 20_000  # steps without progress


@dataclass(frozen=True)
class Restart:
    """Where a practice episode begins."""

    lesson: int
    step: int  # of the demonstration
    snapshot: Snapshot
    obs: Any
    time_limit: float
    pass_score: float  # from here


@dataclass(frozen=True)
class Outcome:
    """How an episode went."""

    score: float  # from where it began
    length: int
    terminated: bool
    lesson: int | None = None  # None if it began at a true start
    step: int = 0
    episode: Demonstration | None = None  # if it was good enough to keep


class Lesson(SavedAttributes):
    """Practice begins near the episode's end. It moves back after each match of its score, and on after each miss.

    :param level: the agent's usual return
    :param failed_steps: those of the lessons that were given up just before it, since a hard task needs more patience
    """

    def __init__(self, number: int, demonstration: Demonstration, level: float, failed_steps: int = 0) -> None:
        self.number = number
        self.length = len(demonstration)
        self.terminated = demonstration.terminated
        self.scores = np.append(0, demonstration.rewards.cumsum())  # before each step
        self.pass_score = level + _CLOSE_ENOUGH * (demonstration.score - level)
        self.start = float(self.length - 1)
        self.furthest_start = self.start
        self.was_shown = False  # to the agent, by the first round of imitation
        self.steps = 0  # of the agent, in this lesson
        self.advanced_at = 0
        self.patience = max(100 * self.length, _LEAST_PATIENCE, failed_steps)
        self.returns: list[float] = []  # of the latest episodes from true starts
        self.passes: list[bool] = []  # of those
        self.most_passes = 0
        self.own_passes: list[bool] = []  # of the latest from the demonstration's first steps
        self.was_forgotten = False  # and is now taught again
        self.support = 1.0  # the share of its imitation that the agent still needs
        self.relapses = 0  # misses on thin support
        self.reviews: list[bool] = []  # whether the latest episodes since it was learned have matched it

    @property
    def stride(self) -> float:
        return 1 + _STRIDE * (self.length - self.start)

    @property
    def success_rate(self) -> float:
        return sum(self.passes) / max(len(self.passes), 1)

    @property
    def is_mastered(self) -> bool:
        return sum(self.passes) >= _MASTERY * _WINDOW

    @property
    def is_learned(self) -> bool:
        """Chance in the task, such as sticky actions, may put mastery out of reach."""
        return self.is_mastered or (self.is_stuck and self.success_rate >= 0.5)

    @property
    def is_shaky(self) -> bool:
        return self.was_forgotten or not self.is_mastered

    @property
    def is_a_stage(self) -> bool:
        """Whether the task goes on after it, and most episodes get just as far, as with a game's first key."""
        return not self.terminated and bool(np.isclose(self.returns, self.scores[-1], atol=0).mean() > 0.5)

    @property
    def is_learned_by_heart(self) -> bool:
        """Whether the agent matches the episode from its start, and seldom does from others."""
        return sum(self.own_passes) >= _MASTERY * 2 * _WINDOW and self.success_rate < 1 - _MASTERY

    @property
    def is_weaned(self) -> bool:
        return self.support <= _LEAST_SUPPORT

    @property
    def is_forgotten(self) -> bool:
        return self.reviews.count(False) > _WINDOW - sum(self.passes) + _LAPSE

    @property
    def is_stuck(self) -> bool:
        return self.steps - self.advanced_at > max(self.advanced_at, self.patience)

    def restart(self, demonstration: Demonstration, rng: np.random.Generator) -> Restart | None:
        """Where an env's next episode begins, or None for a true start."""
        if not demonstration.snapshots:
            return None
        step = int(self.start + rng.uniform(-2, 2) * self.stride)
        step = min(max(step, 0), len(demonstration.snapshots) - 1)
        if step == 0 and rng.random() > _OWN_START_SHARE:
            return None
        time_limit = 2 * (self.length - step) + 15  # so that a miss wastes few steps
        return restart_at(step, self.number, demonstration, time_limit, self.pass_score - self.scores[step])

    def add(self, outcome: Outcome) -> bool:
        """Take in an episode. Returns whether it matched the demonstration."""
        self.steps += outcome.length
        has_passed = bool(outcome.score >= self.pass_score - self.scores[outcome.step])
        if outcome.lesson is None:
            self.returns = [*self.returns, outcome.score][-_WINDOW:]
            self.passes = [*self.passes, has_passed][-_WINDOW:]
            if sum(self.passes) > self.most_passes:
                self.most_passes = sum(self.passes)
                self.advanced_at = self.steps
            return has_passed
        if self.terminated and not outcome.terminated:  # its time limit may have spared it costs
            has_passed = False
        if outcome.step <= 2 * self.stride:
            self.own_passes = [*self.own_passes, has_passed][-2 * _WINDOW :]
        if has_passed:
            self.start = max(self.start - self.stride, 0.0)
        else:
            self.start = min(self.start + self.stride, self.length - 1.0)
        if self.start < self.furthest_start:
            self.furthest_start = self.start
            self.advanced_at = self.steps
        return has_passed

    def review(self, score: float) -> None:
        """Take in a return from a true start, after the lesson was learned."""
        has_passed = bool(score >= self.pass_score)
        self.reviews = [*self.reviews, has_passed][-_WINDOW:]
        if has_passed:
            self.support = max(self.support * (1 - _WEANING / (1 + self.relapses)), _LEAST_SUPPORT)
            return
        if self.support < _THIN_SUPPORT:
            self.relapses += 1
        self.support = min(_RELAPSE * self.support, 1.0)


def restart_at(step: int, lesson: int, demonstration: Demonstration, time_limit: float, pass_score: float) -> Restart:
    obs = map_arrays(lambda rows: rows[step], demonstration.observations)
    return Restart(lesson, step, demonstration.snapshots[step], obs, time_limit, pass_score)
