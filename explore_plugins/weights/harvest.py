"""Whether a reward that was hard to find now comes often enough to learn from."""

import numpy as np

from explore_plugins.toolkit import Experience, SavedAttributes

_HARD = 8_192  # transitions before the first positive reward
_OFTEN = (0.001, 0.003)  # the shares of recent steps that are rewarded, between which the level rises


class Harvest(SavedAttributes):
    """Follows rewards that come within episodes, such as one for each step beyond a line.

    One lucky episode then earns many times the mean, so returns alone would show no progress for a long time.
    A reward that was found at once does not count, since it may hide a larger one.
    """

    def __init__(self) -> None:
        self.steps_to_find = 0
        self.found = False
        self.rewarded_share = 0.0

    @property
    def level(self) -> float:
        """From 0, to 1 when the agent needs no more help to find the reward."""
        return float(np.interp(self.rewarded_share, _OFTEN, (0, 1))) if self.steps_to_find >= _HARD else 0.0

    def update(self, experience: Experience, span: float) -> None:
        """The share is a moving average over about ``span`` transitions."""
        rewarded = experience.reward > 0
        if not self.found:
            self.found = bool(rewarded.any())
            self.steps_to_find += int(rewarded.argmax()) if self.found else len(rewarded)
        goes_on = ~(experience.terminated | experience.truncated)
        rate = min(len(rewarded) / max(span, _HARD), 1.0)
        self.rewarded_share += rate * (float(np.mean(rewarded & goes_on)) - self.rewarded_share)
