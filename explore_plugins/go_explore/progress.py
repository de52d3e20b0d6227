"""What a search has achieved: its best episode, and the pace at which it finds new cells."""

import math
from bisect import bisect_left
from typing import Any

import numpy as np

from ..cells.base import NotFinite
from ..storage.attributes import SavedAttributes
from .archive import Archive, State

_LEAST_EVIDENCE = 2_000  # steps, before cells count as used up
_USED_UP = 0.05  # the share of the cells, below which the latest half of the search has found too few
_PRESSED = 0.85  # of the time limit
_TIES = 4  # episodes
_SPACING = 1.01  # the least ratio of the steps of two entries


class Records:
    """The best episodes. One that is not over counts only if no cost can follow, or if none is over."""

    def __init__(self, root: State) -> None:
        self.root = root
        self.whole: State | None = None  # at which an episode ended
        self.partial: State | None = None  # of those that a reward led to
        self.ties: list[State] = []  # former bests, which have the best's score by longer ways
        self.has_costs = False
        self.time_limit = 0  # the length of an episode that was truncated, once one is
        self.improved_at = 0  # the search's steps when it found the best
        self.first_reward: int | None = None  # likewise, when a step first paid more than 0

    @property
    def best(self) -> State:
        candidates = [self.whole]
        if not self.has_costs or self.whole is None:
            candidates.append(self.partial)
        return max(filter(None, candidates), key=_merit, default=self.root)

    @property
    def has_terminated(self) -> bool:
        """Whether the best episode ends before the time limit."""
        return self.best is self.whole and self.best.length != self.time_limit

    @property
    def is_pressed_for_time(self) -> bool:
        """Whether the best episode reaches its end just before the time limit."""
        return self.has_terminated and _PRESSED * self.time_limit < self.best.length < self.time_limit

    def add(self, state: State, reward: Any, terminated: bool, truncated: bool, steps: int) -> bool:
        """Take in a step. Returns whether it sets a record."""
        if reward == 0 and not (terminated or truncated):
            return False
        if not math.isfinite(reward):
            raise NotFinite(f"the reward {reward}")
        self.has_costs |= bool(reward < 0)
        if reward > 0 and self.first_reward is None:
            self.first_reward = steps
        if truncated:
            self.time_limit = state.length
        is_whole = terminated or truncated
        return (is_whole or reward > 0) and self.offer(state, is_whole, steps)

    def offer(self, state: State, is_whole: bool, steps: int) -> bool:
        """Returns whether the state is the best of its kind."""
        holder = self.whole if is_whole else self.partial
        if holder and _merit(state) <= _merit(holder):
            return False
        former = self.best
        if is_whole:
            self.whole = state
        else:
            self.partial = state
        if self.best is state:
            self.improved_at = steps
            is_tie = former.score == state.score and former is not self.root
            self.ties = [former, *self.ties][:_TIES] if is_tie else []
        return True


class Discoveries(SavedAttributes):
    """Tells when the cells, at their present size, are used up."""

    def __init__(self) -> None:
        self.times_used_up = 0
        self.steps = [0]  # since that last happened
        self.totals = [0.0]  # the importance of all new cells by each of those

    def add(self, steps: int, importance: np.ndarray) -> None:
        total = self.totals[-1] + float(importance.sum())
        if len(self.steps) > 1 and steps < _SPACING * self.steps[-1]:
            self.totals[-1] = total
        else:
            self.steps.append(steps)
            self.totals.append(total)

    def have_dried_up(self, steps: int, archive: Archive) -> bool:
        """If so, it begins to count anew."""
        since = self.steps[0]
        if steps - since < max(_LEAST_EVIDENCE, since):
            return False
        middle = bisect_left(self.steps, (since + steps) // 2)
        if self.totals[-1] - self.totals[middle - 1] >= _USED_UP * archive.importance:
            return False
        self.times_used_up += 1
        self.steps = [steps]
        self.totals = [0.0]
        return True


def _merit(state: State) -> tuple[float, int]:
    return state.score, -state.length
