"""Checks of a ``Normalizer``."""

import copy

import numpy as np

from ..normalizers.base import Normalizer
from .harness import Checks, require, require_private_randomness, require_seeded, same, through_a_file, twins


def _scores(seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).lognormal(0, 2, (20, 3))


def _carry_on(normalizer: Normalizer) -> np.ndarray:
    for seed in range(1, 4):
        normalizer.update(_scores(seed).ravel(), _scores(seed + 3).ravel(), _scores(seed + 6).ravel() > 9)
    return normalizer.normalize(_scores())


class NormalizerChecks(Checks):
    def trained(self) -> Normalizer:
        normalizer = self.recipe.build()
        _carry_on(normalizer)
        return normalizer

    def check_shapes(self) -> None:
        for normalizer in (self.recipe.build(), self.trained()):
            result = normalizer.normalize(_scores())
            require(
                isinstance(result, np.ndarray) and result.shape == _scores().shape,
                "normalize() must return a NumPy array of the scores' own shape.",
            )

    def check_finiteness(self) -> None:
        starved = self.recipe.build()
        starved.update(np.zeros(10), np.zeros(10), np.zeros(10, bool))
        for normalizer in (self.recipe.build(), starved, self.trained()):
            require(
                np.isfinite(normalizer.normalize(np.array([[0.0, 1.0, -1.0]]))).all(),
                "A bonus is NaN or infinite. Allow for no statistics yet, and for scores of 0 or below.",
            )

    def check_global_random_state(self) -> None:
        require_private_randomness(self.trained)

    def check_purity(self) -> None:
        normalizer = self.trained()
        scores = _scores()
        before = copy.deepcopy(normalizer.state_dict())
        normalizer.normalize(scores)
        require(
            same(before, normalizer.state_dict()) and same(scores, _scores()),
            "normalize() changes its state or its input. Advance statistics in update() only.",
        )

    def check_seeding(self) -> None:
        require_seeded(lambda: _carry_on(self.trained()))

    def check_batch_splits(self) -> None:
        normalizer = self.trained()
        pieces = np.concatenate([normalizer.normalize(row[None]) for row in _scores()])
        require(
            same(normalizer.normalize(_scores()), pieces, tolerance=1e-9),
            "Bonuses depend on the rest of the batch. Use only statistics gathered in update().",
        )

    def check_save_and_load(self) -> None:
        normalizer = self.trained()
        loaded = self.recipe.build()
        loaded.load_state_dict(through_a_file(normalizer.state_dict()))
        copies = [loaded, *twins(normalizer)]
        expected = _carry_on(normalizer)
        for twin in copies:
            require(same(expected, _carry_on(twin)), "A loaded copy differs. Return all state from state_dict().")
