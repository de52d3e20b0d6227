"""Whether a reward that was hard to find now comes often enough to learn from."""

import numpy as np

from explore_plugins.toolkit import Experience, SavedAttributes

from .episodes import Episodes
from .progress import TaskProgress

_HARD = 8_192  # the fewest transitions before the first positive reward
_OFTEN = (0.001, 0.003)  # the shares of recent steps that are rewarded, between which the level rises
_MANY = (30, 60)  # likewise, the remembered episodes that were rewarded
_PATIENCE = (2, 4)  # likewise, the transitions so far, in multiples of those before the first reward
_SHORTEST_SPAN = 8_192  # transitions that count as recent
_REMEMBERED = 2_000  # episodes


class Harvest(SavedAttributes):
    """Follows rewards that come within episodes, such as one for each step beyond a line, or for each apple.

    One lucky episode then earns many times the mean, so returns alone would show no progress for a long time.
    A reward that was found at once does not count, since it may hide a larger one.
    """

    def __init__(self) -> None:
        self.steps = 0
        self.steps_to_find = 0
        self.episodes_to_find = 0
        self.was_hard: bool | None = None  # until it is found
        self.rewarded_share = 0.0  # of steps
        self.rewarded_episodes = 0.0
        self.lost = False

    @property
    def level(self) -> float:
        """From 0, to 1 while there are rewards enough for the agent to follow by itself: on many steps, or in many
        episodes.

        It waits a while after the discovery, when the bonus still helps the agent to get there reliably.
        """
        if not self.was_hard:
            return 0.0
        often = np.interp(self.rewarded_share, _OFTEN, (0, 1))
        many = 0.0 if self.lost else np.interp(self.rewarded_episodes, _MANY, (0, 1))
        waited = np.interp(self.steps / self.steps_to_find, _PATIENCE, (0, 1))
        return float(max(often, many) * waited)

    def update(self, experience: Experience, episodes: Episodes, task: TaskProgress) -> None:
        """Take in some experience and the episodes that ended in it, which the task has already seen."""
        self._count_steps(experience, n_envs=len(task.tally.returns), longest_episode=task.longest)
        self._count_episodes(experience, episodes)
        self.lost = task.lost

    def _count_steps(self, experience: Experience, n_envs: int, longest_episode: float) -> None:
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

    def _count_episodes(self, experience: Experience, episodes: Episodes) -> None:
        """An episode is rewarded if its return was positive before its last step. The count decays."""
        rewarded = episodes.returns > experience.reward[episodes.last_rows]
        self.rewarded_episodes *= (1 - 1 / _REMEMBERED) ** len(rewarded)
        self.rewarded_episodes += int(rewarded.sum())
