"""An explorer's weight. Whatever form the user gave it in, it becomes a ``Weight`` here."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np

from ..options import NonNegative, checked
from ..plugins.recipe import Recipe
from ..storage.recipes import stored_recipe
from ..transitions import Transitions
from .base import Weight
from .budget import Budget

Schedule = Callable[[int], float]  # of the transitions seen
WeightLike = float | Schedule | str | type[Weight]


class Fixed(Weight):
    """A number."""

    is_adaptive = False

    def __init__(self, *, value: float) -> None:
        self.value = value


class Scheduled(Weight):
    """A function of the transitions seen."""

    is_adaptive = False

    def __init__(self, *, schedule: Schedule) -> None:
        self.schedule = schedule

    def follow_run(self, seen: int, budget_used: float) -> None:
        self.value = float(self.schedule(seen))
        if not 0 <= self.value < math.inf:
            raise ValueError(
                f"the weight schedule gave {self.value} after {seen} transitions; it must be finite and ≥ 0"
            )


def weight_recipe(weight: WeightLike, options: Mapping[str, Any] | None = None) -> Recipe:
    if isinstance(weight, Weight):
        raise TypeError(f"pass the class {type(weight).__name__} as the weight, with its options in weight_options")
    if isinstance(weight, type) or (isinstance(weight, str) and weight[:1].isalpha()):
        return Recipe.of("weight", weight, options)
    if options:
        raise ValueError(f"weight_options are for a weight such as 'auto', not for {weight!r}: drop one")
    if callable(weight):
        return Recipe("weight", Scheduled, "schedule", {"schedule": weight})
    return Recipe("weight", Fixed, "fixed", {"value": checked("weight", NonNegative, weight)})


class Weighting:
    """The weight in force, and the run's budget. ``seen`` is always the explorer's count of transitions.

    An adaptive weight keeps its state while a number stands in for it, and goes on when it is set again.
    """

    recipe: Recipe
    weight: Weight

    def __init__(self, recipe: Recipe) -> None:
        self.budget = Budget()
        self._adaptive: tuple[Recipe, Weight] | None = None  # the latest
        self.set(recipe)

    def set(self, recipe: Recipe) -> None:
        if self._adaptive and self._adaptive[0].cls is recipe.cls:
            self.recipe, self.weight = self._adaptive
            return
        self.weight = recipe.build()
        self.recipe = recipe
        if self.weight.is_adaptive:
            self._adaptive = recipe, self.weight

    def at(self, seen: int) -> Weight:
        """The weight, once it has been told how far the run has got."""
        self.weight.follow_run(seen, self.budget.used(seen))
        return self.weight

    def value(self, seen: int) -> float:
        value = self.at(seen).value
        if not (isinstance(value, (float, Real)) and 0 <= value < math.inf):
            raise ValueError(f"the value of weight {self.recipe.name!r} must be a finite number ≥ 0, not {value!r}")
        return float(value)

    def rests(self, seen: int) -> bool:
        """Whether an adaptive weight gives the bonus no say for now."""
        return self.weight.is_adaptive and not self.at(seen).value

    def shown(self, seen: int) -> float | Schedule:
        """The schedule if there is one, or else the value."""
        if self.recipe.cls is Scheduled:
            return self.recipe.options["schedule"]
        return self.value(seen)

    def weigh(self, bonuses: np.ndarray, steps: Transitions, seen: int, counted: bool) -> np.ndarray:
        """If the steps are ``counted``, a schedule advances through them. An adaptive weight moves only at updates."""
        shaped = self.weight.shape(bonuses, steps.reward, steps.terminated)
        if self.weight.is_adaptive or not counted or len(bonuses) == 1:
            return shaped * self.value(seen)
        counts = steps.valid.sum(1)
        seen_before = seen + counts.cumsum() - counts
        return shaped * np.array([[self.value(count)] for count in seen_before.tolist()])

    def to_plain(self) -> float | dict[str, Any] | None:
        """A recipe, a number, or None for a schedule, which is code."""
        if self.weight.is_adaptive:
            return self.recipe.to_plain()
        return self.recipe.options.get("value")

    def state_dict(self) -> dict[str, Any]:
        state: dict[str, Any] = {"budget": self.budget.state_dict(), "plugin": None}
        if self._adaptive:
            recipe, weight = self._adaptive
            state["plugin"] = {"recipe": recipe.to_plain(), "state": weight.state_dict()}
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """An adaptive weight other than the saved one starts afresh."""
        self.budget.load_state_dict(state["budget"])
        saved = state["plugin"]
        if saved is None:
            return
        if self._adaptive is None and saved["recipe"]["registered"]:  # a number stands in for it
            recipe = stored_recipe("weight", saved["recipe"], None, None)
            self._adaptive = recipe, recipe.build()
        if self._adaptive and self._adaptive[0].to_plain() == saved["recipe"]:
            self._adaptive[1].load_state_dict(saved["state"])
