"""Whether following the best known plan still gains anything."""

import math

import torch
from torch import nn

_OCTAVES = 48
_LOOK_BACK = 3  # octaves, so to between a sixteenth and a quarter of the run
_PATIENCE = 5_000  # steps, before which a run has too little to go by
_SMALL_CHANGE = 0.5  # standard deviations of a return


class Progress(nn.Module):
    """The count, mean and variance of the returns of ordinary draws, for each doubling of the run's steps."""

    steps: torch.Tensor
    octaves: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.register_buffer("octaves", torch.zeros(_OCTAVES, 3))

    def add(self, total_reward: float, steps: int, is_bold: bool) -> None:
        """Take in a draw that has served its steps."""
        self.steps += steps
        if not is_bold:
            octave = self.octaves[self._octave]
            octave.copy_(torch.tensor(_merged(octave.tolist(), [1, total_reward, 0])))

    @property
    def has_stalled(self) -> bool:
        """Whether the latest half of the run is sure to have earned about what an early part did."""
        if self.steps < _PATIENCE:
            return True
        early_count, early_mean, early_variance = self.octaves[self._octave - _LOOK_BACK].tolist()
        late_count, late_mean, late_variance = _merged(*self.octaves[self._octave - 1 : self._octave + 1].tolist())
        if not (early_count and late_count):
            return False
        sd = math.sqrt(max(early_variance, late_variance))
        standard_error = sd * math.sqrt(1 / early_count + 1 / late_count)
        return abs(late_mean - early_mean) + 2 * standard_error <= _SMALL_CHANGE * sd

    @property
    def _octave(self) -> int:
        return int(self.steps).bit_length()


def _merged(first: list[float], second: list[float]) -> list[float]:
    """The count, mean and variance of two samples together, by Chan et al.'s formula."""
    count = first[0] + second[0]
    share = second[0] / max(count, 1)
    shift = second[1] - first[1]
    variance = (1 - share) * (first[2] + share * shift**2) + share * second[2]
    return [count, first[1] + share * shift, variance]
