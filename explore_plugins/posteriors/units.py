"""The unit in which a Thompson policy learns, so that the size and the zero of a task's rewards do not matter."""

import math

import numpy as np
import torch
from torch import nn

from .episodes import horizon

_FIRST_STEPS = 100  # whose rewards set the level
_MEMORY = 100  # batches, over which the rewards' mean size is taken
_SAVED = (
    "batches",
    "level",
    "highest",
    "largest",
    "mean_size",
    "peak_mean_size",
    "size",
    "longest",
    "earliest_end",
    "offset",
)


class RewardUnits(nn.Module):
    """Turns replayed rewards into (reward − level) / unit, so that returns are about 1.

    The unit is the largest reward, or the rewards' mean size over a horizon if that is more. The level is the upper
    quartile of the first rewards. It applies only while no episode has terminated before another's last step, since
    the rewards' zero otherwise says whether an ending is good. Without it, a return is mostly what any action earns,
    and a prior of that size would drown the differences. So the horizon then counts by its square root.

    :param hope: a factor on the unit, for as long as no reward has stood out
    """

    def __init__(self, hope: float = 1.0) -> None:
        super().__init__()
        self.hope = hope
        self.batches = 0.0
        self.level = 0.0
        self.highest = -np.inf  # of the rewards
        self.largest = 0.0  # of their distances from the level
        self.mean_size = 0.0
        self.peak_mean_size = 0.0  # so that the unit does not fall as the agent learns to avoid costs
        self.size = 0.0  # of a return
        self.longest = 0.0  # of the episodes, in steps
        self.earliest_end = np.inf  # the length of the shortest one that terminated
        self.offset = 0.0  # what the level adds to the value of an episode's start
        self._lengths = np.full(1, -np.inf)  # of each env's episode so far, once its start has been seen

    @property
    def has_fixed_length(self) -> bool:
        return 0 < self.longest <= self.earliest_end

    @property
    def has_found_nothing(self) -> bool:
        """Whether no step has done better than the first random ones often did."""
        return self.size == 0 or (self.has_fixed_length and self.highest <= self.level)

    @property
    def pays_for_living(self) -> bool:
        """Whether over a quarter of the first steps were rewarded, in episodes that may end early."""
        return self.level > 0 and self.earliest_end < self.longest

    @property
    def unit(self) -> float:
        if self.size == 0:
            return 1.0
        if self.has_found_nothing:
            return self.hope * self.size
        return self.size

    def count_step(self, was_reset: np.ndarray, terminated: np.ndarray) -> None:
        """Take in one step of each env, of which some ``was_reset`` just before it."""
        self._lengths = np.where(was_reset, 0, self._lengths) + 1
        self.longest = max(self.longest, float(self._lengths.max()))
        ended = self._lengths[terminated & (self._lengths > 0)]
        self.earliest_end = float(ended.min(initial=self.earliest_end))

    def measure(self, rewards: np.ndarray, gamma: float, n_transitions: int) -> None:
        """Take in the rewards of a batch, which was sampled from ``n_transitions``."""
        if not self.batches or n_transitions <= _FIRST_STEPS:
            self.level = float(np.quantile(rewards, 0.75, method="lower"))
        self.batches = min(self.batches + 1, _MEMORY)
        self.highest = max(self.highest, float(rewards.max()))

        sizes = np.abs(self._centred(rewards))
        self.mean_size = _single(self.mean_size + (float(sizes.mean()) - self.mean_size) / self.batches)
        self.peak_mean_size = max(self.peak_mean_size, self.mean_size)
        self.largest = max(self.largest, float(sizes.max()))
        steps = horizon(gamma)
        if self.earliest_end < np.inf:
            steps = min(steps, self.longest)
        if not self.has_fixed_length:
            steps = math.sqrt(steps)
        self.size = _single(max(self.largest, steps * self.peak_mean_size))
        self.offset = _single(self._value_of_level(gamma))

    def scaled(self, rewards: np.ndarray) -> np.ndarray:
        return self._centred(rewards) / np.float32(self.unit)

    def in_task_units(self, values: torch.Tensor) -> torch.Tensor:
        return values * self.unit + self.offset

    def _centred(self, rewards: np.ndarray) -> np.ndarray:
        if self.has_fixed_length:
            return rewards - np.float32(self.level)
        return rewards

    def _value_of_level(self, gamma: float) -> float:
        if not self.has_fixed_length:
            return 0.0
        if gamma == 1:
            return self.level * self.longest
        return self.level * (1 - gamma**self.earliest_end) / (1 - gamma)

    def get_extra_state(self) -> torch.Tensor:
        return torch.tensor([getattr(self, name) for name in _SAVED], dtype=torch.float32)

    def set_extra_state(self, state: torch.Tensor) -> None:
        vars(self).update(zip(_SAVED, state.tolist(), strict=True))


def _single(value: float) -> float:
    """In the precision that a file holds, so that a loaded policy goes on alike."""
    return float(np.float32(value))
