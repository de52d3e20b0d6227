"""Checks of a ``Weight``."""

import copy
from numbers import Real
from typing import Any

import numpy as np

from ..weights.base import Experience, Weight
from .harness import Checks, require, require_private_randomness, require_seeded, same, through_a_file, twins

_ROWS = 120


def _experience(seed: int = 0, size: float = 1.0) -> Experience:
    rng = np.random.default_rng(seed)
    terminated, truncated = rng.random((2, _ROWS)) < 0.05
    return Experience(
        env=np.arange(_ROWS) % 3,
        action=rng.uniform(-1, 1, (_ROWS, 2)),
        reward=size * rng.normal(size=_ROWS),
        terminated=terminated,
        truncated=truncated,
        episode_start=np.zeros(_ROWS, bool),
        bonus=size * rng.normal(size=_ROWS),
    )


def _shaped(weight: Weight, rows: slice = slice(None)) -> np.ndarray:
    steps = _experience()
    return weight.shape(steps.bonus[rows, None], steps.reward[rows, None], steps.terminated[rows, None])


def _carry_on(weight: Weight, size: float = 1.0) -> list[Any]:
    factors = []
    for seed in range(1, 4):
        experience = _experience(seed, size)
        weight.update(experience)
        rollout = experience.reward, experience.bonus, experience.reward, experience.terminated
        factors.append(weight.advantage_factors(*(array[:, None] for array in rollout)))
    return [weight.value, _shaped(weight), np.array(factors)]


class WeightChecks(Checks):
    def trained(self) -> Weight:
        weight = self.recipe.build()
        _carry_on(weight)
        return weight

    def check_the_value(self) -> None:
        for weight in (self.recipe.build(), self.trained()):
            require(isinstance(weight.value, Real) and float(weight.value) >= 0, "value must be a number, 0 or above.")

    def check_shapes(self) -> None:
        for weight in (self.recipe.build(), self.trained()):
            result = _shaped(weight)
            require(
                isinstance(result, np.ndarray) and result.shape == (_ROWS, 1),
                "shape() must return a NumPy array of the bonuses' own shape.",
            )

    def check_finiteness(self) -> None:
        fresh = self.recipe.build()
        outcomes = [fresh.value, _shaped(fresh), *_carry_on(fresh, size=0), *_carry_on(fresh)]
        require(
            all(np.isfinite(outcome).all() for outcome in outcomes),
            "A weight is NaN or infinite. Allow for no statistics yet, and for rewards and bonuses that are all 0.",
        )

    def check_global_random_state(self) -> None:
        require_private_randomness(self.trained)

    def check_purity(self) -> None:
        weight = self.trained()
        before = copy.deepcopy(weight.state_dict())
        _shaped(weight)
        require(same(before, weight.state_dict()), "shape() changes its state. Advance statistics in update() only.")

    def check_seeding(self) -> None:
        require_seeded(lambda: _carry_on(self.trained()))

    def check_batch_splits(self) -> None:
        weight = self.trained()
        pieces = np.concatenate([_shaped(weight, slice(row, row + 1)) for row in range(_ROWS)])
        require(
            same(_shaped(weight), pieces, tolerance=1e-9),
            "Shaped bonuses depend on the rest of the batch. Use only statistics gathered in update().",
        )

    def check_save_and_load(self) -> None:
        weight = self.trained()
        loaded = self.recipe.build()
        loaded.load_state_dict(through_a_file(weight.state_dict()))
        copies = [loaded, *twins(weight)]
        expected = _carry_on(weight)
        for twin in copies:
            require(same(expected, _carry_on(twin)), "A loaded copy differs. Return all state from state_dict().")
