"""Whether an agent has learned anything since the opening of its run."""

import torch
from torch import nn

_OPENING = 5_000  # steps
_PATIENCE = 4 * _OPENING  # steps, before which an agent whose returns differ may only be slow to start
_MEMORY = 20  # ordinary draws
_CLEAR_GAIN = 0.5  # standard deviations of the opening's returns
_SURE_GAIN = 1.0  # likewise; beyond chance however often it is tested
_SAME = 0.01  # of their range. More would take an agent that only passes that return for one that repeats it


class Progress(nn.Module):
    """Compares the returns of the latest ordinary draws with those of all draws in the run's opening.

    A plateau that takes longer to reach is no stall, or an agent that has mastered its task would turn bold again.
    """

    steps: torch.Tensor
    opening: torch.Tensor
    recent: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("steps", torch.zeros((), dtype=torch.int64))
        self.register_buffer("opening", torch.tensor([0, 0, 0, torch.inf, -torch.inf]))
        self.register_buffer("recent", torch.zeros(3))

    def add(self, total_reward: float, steps: int, is_bold: bool) -> None:
        """Take in a draw that has served its steps."""
        if self.steps < _OPENING:
            self._add_to_opening(total_reward)
        if not is_bold:
            self._add_to_recent(total_reward)
        self.steps += steps
        self._note_a_sure_gain()

    def has_stalled(self, pays_for_living: bool = False) -> bool:
        """Whether the agent has long earned no more than at first, or mostly repeats the best that it found then.

        :param pays_for_living: then it has something to learn from the start, and to repeat its best is to survive
        """
        _, opening_mean, variance, _, _ = self.opening.tolist()
        _, recent_mean, share_of_repeats = self.recent.tolist()
        if not pays_for_living and (self.steps < _OPENING or share_of_repeats >= 0.5):
            return True
        has_gained = recent_mean > opening_mean + _CLEAR_GAIN * variance**0.5
        return not (has_gained or self.steps < _PATIENCE)

    def _note_a_sure_gain(self) -> None:
        """Any later return then counts as a gain. Bold draws would turn a dip into a collapse."""
        _, opening_mean, variance, _, _ = self.opening.tolist()
        count, recent_mean, _ = self.recent.tolist()
        is_sure = count >= _MEMORY and recent_mean > opening_mean + _SURE_GAIN * variance**0.5
        if is_sure and self.steps >= _OPENING:
            self.opening[1] = -torch.inf

    def _add_to_opening(self, total: float) -> None:
        count, mean, variance, worst, best = self.opening.tolist()
        count += 1
        shift = total - mean
        mean += shift / count
        variance += (shift * (total - mean) - variance) / count
        self.opening.copy_(torch.tensor([count, mean, max(variance, 0), min(worst, total), max(best, total)]))

    def _add_to_recent(self, total: float) -> None:
        *_, worst, best = self.opening.tolist()
        is_repeat = abs(total - best) <= _SAME * (best - worst)
        count, mean, share_of_repeats = self.recent.tolist()
        count = min(count + 1, _MEMORY)
        mean += (total - mean) / count
        share_of_repeats += (is_repeat - share_of_repeats) / count
        self.recent.copy_(torch.tensor([count, mean, share_of_repeats]))
