"""Whether a reward that was hard to find now comes often enough to learn from."""

import numpy as np

from explore_plugins.toolkit import Experience, SavedAttributes

_HARD = 8_192  # the fewest transitions before the first positive reward
_OFTEN = (0.001, 0.003)  # the shares of recent steps that are rewarded, between which the level rises
_PATIENCE = (2, 4)  # likewise, the transitions so far, in multiples of those before the first reward
_SHORTEST_SPAN = 8_192  # transitions that count as recent


class Harvest(SavedAttributes):
    """Follows rewards that come within episodes, such as one for each step beyond a line.

    One lucky episode then earns many times the mean, so returns alone would show no progress for a long time.
    A reward that was found at once does not count, since it may hide a larger one.
    """

    def __init__(self) -> None:
        self.steps = 0
        self.steps_to_find = 0
        self.episodes_to_find = 0
        self.was_hard: bool | None = None  # until it is found
        self.rewarded_share = 0.0

    @property
    def level(self) -> float:
        """From 0, to 1 while there are rewards enough for the agent to follow by itself.

        It waits a while after the discovery, when the bonus still helps the agent to get there reliably.
        """
        if not self.was_hard:
            return 0.0
        often = np.interp(self.rewarded_share, _OFTEN, (0, 1))
        waited = np.interp(self.steps / self.steps_to_find, _PATIENCE, (0, 1))
        return float(often * waited)

    def update(self, experience: Experience, n_envs: int, longest_episode: float) -> None:
        """The share is a moving average over about two episodes of each env."""
        self.steps += len(experience.reward)
        rewarded = experience.reward > 0
        ended = experience.terminated | experience.truncated
        if self.was_hard is None:
            searching = rewarded.cumsum() == 0
            self.steps_to_find += int(searching.sum())
            self.episodes_to_find += int(ended[searching].sum())
            if rewarded.any():
                self.was_hard = self.steps_to_find >= _HARD and self.episodes_to_find >= n_envs
        span = max(2 * n_envs * longest_episode, _SHORTEST_SPAN)
        rate = min(len(rewarded) / span, 1.0)
        self.rewarded_share += rate * (float(np.mean(rewarded & ~ended)) - self.rewarded_share)
