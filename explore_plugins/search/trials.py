"""Real episodes, and the defaults that follow from how they went."""

from collections.abc import Sequence
from typing import NamedTuple

_BRIEF = 20  # steps of a trial or a plan
_MOST_RANDOM = 10  # trials
_GENTLE = 0.2  # of the action range


class Trial(NamedTuple):
    steps: int
    reward: float  # the task's own return
    terminated: bool
    predicted_cost: float | None  # over the horizon, for the controller found after this trial


def steps_of(history: Sequence[Trial]) -> int:
    return sum(trial.steps for trial in history)


def next_random_scale(history: Sequence[Trial]) -> float:
    """Where strong actions end an episode, they show little of the states in which it goes on."""
    if any(trial.terminated for trial in history):
        return _GENTLE
    return 1.0


def has_enough_random_trials(history: Sequence[Trial], horizon: int) -> bool:
    return not history[-1].terminated or steps_of(history) >= horizon or len(history) >= _MOST_RANDOM


def needs_a_restart(history: Sequence[Trial]) -> bool:
    """All controllers near one that fails at once may fail alike, which leaves a search no slope to follow."""
    return history[-1].terminated and history[-1].steps < _BRIEF


def lookahead(history: Sequence[Trial], horizon: int) -> int:
    """While every trial ends early, planning far beyond the longest only costs time."""
    if all(trial.terminated for trial in history):
        longest = max(trial.steps for trial in history)
        return min(horizon, max(_BRIEF, 2 * longest))
    return horizon
