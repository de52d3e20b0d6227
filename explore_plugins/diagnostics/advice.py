"""The ways in which a bonus goes wrong, each with its sign and its remedy."""

from collections.abc import Callable, Sequence
from typing import TypedDict

PERIOD = 8_192  # transitions, and more with many envs
KEPT = 4  # of the latest periods, after the first
_COUNTABLE = 300_000  # cells
NO_EPISODES = (
    "Every step seems to begin an episode, so the bonus has no episodic memory and no returns to follow. Give it the "
    "observations that the last step returned, unchanged: normalise or disturb them only for the policy."
)


class Period(TypedDict):
    """A stretch of a run."""

    bonus_share: float  # of the learning signal
    weighted: bool  # the bonus was meant to count: its weight was above 0 throughout
    task_counted: bool  # and so was the task
    informative: bool  # the task's reward had something to teach
    dense: bool
    progress: float
    score: float | None  # the mean raw score; None for an episodic bonus, whose scores are not meant to fall
    cells: float
    mean_return: float | None  # None if no episode ended
    mean_length: float | None


def too_weak(periods: Sequence[Period]) -> str | None:
    if len(periods) == 2 and all(period["weighted"] and period["bonus_share"] < 0.01 for period in periods):
        return (
            "The bonus is too weak to matter: it is under 1% of the learning signal. Use weight='auto' or a larger "
            "weight. If its scores hardly differ, try another bonus."
        )
    return None


def drowns(periods: Sequence[Period]) -> str | None:
    recent = periods[1:][-3:]
    if len(recent) < 3 or not all(map(_outweighs_the_task, recent)) or _improved(recent[0], recent[-1]):
        return None
    return (
        f"The bonus drowns the task: it is {recent[-1]['bonus_share']:.0%} of the learning signal, and the return "
        "has stopped rising. Use weight='auto' at its default strength, or a smaller weight."
    )


def noise(periods: Sequence[Period]) -> str | None:
    recent = periods[1:]
    scores = [period["score"] for period in recent if period["score"]]
    if len(scores) < KEPT or any(period["dense"] or period["progress"] > 0.2 for period in recent):
        return None
    steady = sum(scores[2:]) > 0.9 * sum(scores[:2])
    if steady and _finds_little(recent[1], recent[-1]) and recent[-1]["bonus_share"] > 0.1:
        return (
            "The bonus has stopped falling, though the agent finds few new states: it may be rewarding noise. "
            "If part of the observation is noise, leave it out with obs_keys or state, or use 'vime', which learns "
            "what is noise."
        )
    return None


def shortens(periods: Sequence[Period]) -> str | None:
    first = periods[0]
    recent = periods[1:][-2:]
    before = first["mean_length"]
    if before and len(recent) == 2 and all(_dies_sooner(first, period) for period in recent):
        return (
            f"The bonus may be teaching the agent to end its episodes: their mean length fell from {before:.0f} to "
            f"{recent[-1]['mean_length']:.0f} steps, with no gain in return. Use weight='auto', in BonusCallback "
            "if you can, or a smaller weight."
        )
    return None


RULES: dict[str, Callable[[Sequence[Period]], str | None]] = {
    "too weak": too_weak,
    "drowns": drowns,
    "noise": noise,
    "shortens": shortens,
}


def _outweighs_the_task(period: Period) -> bool:
    has_much_to_teach = period["informative"] and (period["dense"] or period["progress"] > 0.05)
    return period["task_counted"] and has_much_to_teach and period["bonus_share"] > 0.7


def _finds_little(earlier: Period, later: Period) -> bool:
    """Late in a run, many new cells are still a small share of all. A count near its limit says nothing."""
    new_cells = later["cells"] - earlier["cells"]
    return new_cells < min(0.15 * earlier["cells"], 0.1 * PERIOD) and later["cells"] < _COUNTABLE


def _improved(earlier: Period, later: Period) -> bool:
    before = earlier["mean_return"]
    after = later["mean_return"]
    return before is None or after is None or after > before + 0.05 * abs(before)


def _dies_sooner(first: Period, later: Period) -> bool:
    before = first["mean_length"]
    after = later["mean_length"]
    shorter = before is not None and after is not None and after < 0.6 * before
    return shorter and later["bonus_share"] > 0.1 and not _improved(first, later)
