"""A fixed weight: a number, or a function of the transitions seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from .options import NonNegative, checked

Schedule = float | Callable[[int], float]


@dataclass(frozen=True)
class LinearWeight:
    """A weight that moves from ``start`` to ``end`` over ``steps`` transitions, and stays there.

    >>> LinearWeight(1.0, 0.0, steps=100)(25)
    0.75
    """

    start: float
    end: float
    steps: int

    def __post_init__(self) -> None:
        checked("start", NonNegative, self.start)
        checked("end", NonNegative, self.end)
        checked("steps", Annotated[int, Field(gt=0)], self.steps)

    def __call__(self, seen: int) -> float:
        share = min(seen / self.steps, 1.0)
        return (1 - share) * self.start + share * self.end


def checked_weight(weight: Schedule) -> Schedule:
    return weight if callable(weight) else checked("weight", NonNegative, weight)


def weight_at(weight: Schedule, seen: int) -> float:
    if not callable(weight):
        return weight
    value = float(weight(seen))
    if not 0 <= value < float("inf"):
        raise ValueError(f"the weight schedule gave {value} after {seen} transitions; it must be finite and ≥ 0")
    return value
