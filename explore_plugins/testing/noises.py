"""Checks of a ``Noise``."""

import torch

from ..noises.base import Noise, NoiseContext
from ..plugins.seeding import private_randomness
from .harness import CONTROL, VECTOR, Checks, require, require_private_randomness, require_seeded

_SEQUENCES = 1_000


class NoiseChecks(Checks):
    def fresh(self) -> Noise:
        with private_randomness(0) as generator:
            return self.recipe.build(NoiseContext(VECTOR, CONTROL, 3, 2, torch.device("cpu"), generator, False))

    def check_shapes_and_finiteness(self) -> None:
        sequence = self.fresh().sequence()
        is_shaped = torch.is_tensor(sequence) and sequence.shape[1:] == (2,) and len(sequence)
        require(is_shaped and sequence.isfinite().all(), "sequence() must return a finite tensor (steps, action_dim).")

    def check_global_random_state(self) -> None:
        require_private_randomness(lambda: self.fresh().sequence())

    def check_seeding(self) -> None:
        require_seeded(lambda: self.fresh().sequence())

    def check_the_distribution(self) -> None:
        noise = self.fresh()
        ends = torch.stack([noise.sequence()[[0, -1]] for _ in range(_SEQUENCES)])
        require(
            ends.mean(0).abs().max() < 0.15 and (ends.std(0) - 1).abs().max() < 0.1,
            "Every step's noise must have a mean of 0 and a variance of 1, or the actions are not the policy's.",
        )
