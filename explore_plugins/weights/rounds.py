"""Returns, gathered into samples that can be compared with each other."""

import numpy as np

from ..storage.attributes import SavedAttributes
from .base import Experience
from .episodes import EpisodeTally

ROUND_EPISODES = 10
ROUND_STEPS = 2_048


class Rounds(SavedAttributes):
    """A round lasts until every env that is not stuck has finished an episode, since the short ones finish first.

    It also has enough episodes to show their spread, and enough steps for the learner to have changed.
    """

    returns: list[float]
    finished: np.ndarray  # the envs that have
    steps: int

    def __init__(self) -> None:
        self.tally = EpisodeTally()
        self.count = 0
        self._begin()

    def add(self, experience: Experience) -> np.ndarray | None:
        """The returns of the round that this experience completes, if it does."""
        was_endless = self.tally.is_endless
        episodes = self.tally.add(experience)
        if was_endless and not self.tally.is_endless:
            self.returns = []  # of stretches
        self.steps += len(experience.reward)
        self.returns = self.returns + episodes.returns[episodes.is_whole].tolist()
        self.finished = np.union1d(self.finished, episodes.envs)
        if self.tally.is_endless:
            self.returns += self.tally.stretches().tolist()
        elif not (np.isin(experience.env, self.finished) | self.tally.are_stuck[experience.env]).all():
            return None
        if len(self.returns) < ROUND_EPISODES or self.steps < max(ROUND_STEPS, experience.rollout_size):
            return None
        returns = np.array(self.returns)
        self.count += 1
        self._begin()
        return returns

    def _begin(self) -> None:
        self.returns = []
        self.finished = np.zeros(0, np.int64)
        self.steps = 0
