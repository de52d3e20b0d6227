"""Episodes, pieced together from the interleaved steps of several envs."""

from typing import NamedTuple

import numpy as np

from explore_plugins.toolkit import Experience, SavedAttributes

ENDLESS = 2_000  # steps in a stretch, by which a task is judged until one of its episodes has ended


class Episodes(NamedTuple):
    returns: np.ndarray
    lengths: np.ndarray
    last_rows: np.ndarray  # of the experience


class EpisodeTally(SavedAttributes):
    """Each env's return and length so far."""

    def __init__(self) -> None:
        self.returns = np.zeros(0)
        self.lengths = np.zeros(0)
        self.any_ended = False
        self.marks = np.zeros((0, 2))  # each env's return and length where its last stretch ended

    def add(self, experience: Experience) -> Episodes:
        """The episodes that end in this experience, in the order of their ends."""
        missing = max(0, int(experience.env.max()) + 1 - len(self.returns))
        if missing:
            self.returns = np.pad(self.returns, (0, missing))
            self.lengths = np.pad(self.lengths, (0, missing))
            self.marks = np.pad(self.marks, ((0, missing), (0, 0)))

        order = np.argsort(experience.env, kind="stable")  # env by env
        env = experience.env[order]
        ended = (experience.terminated | experience.truncated)[order]
        restarted = experience.episode_start[order]
        new_env = np.diff(env, prepend=-1) != 0
        # A run is one env's steps within one episode.
        first = np.flatnonzero(new_env | restarted | np.roll(ended, 1))
        last = np.append(first[1:], len(env)) - 1
        goes_on = new_env[first] & ~restarted[first]
        returns = np.add.reduceat(experience.reward[order], first) + goes_on * self.returns[env[first]]
        lengths = last - first + 1 + goes_on * self.lengths[env[first]]

        self.any_ended |= bool(ended.any())
        finished = ended[last]
        latest = np.roll(new_env, -1)[last]
        self.returns[env[last][latest]] = (returns * ~finished)[latest]
        self.lengths[env[last][latest]] = (lengths * ~finished)[latest]
        by_end = np.argsort(order[last][finished])
        return Episodes(returns[finished][by_end], lengths[finished][by_end], np.sort(order[last][finished]))

    def stretches(self) -> np.ndarray:
        """The returns of the long stretches of unfinished episodes that have passed since the last call."""
        totals = np.column_stack([self.returns, self.lengths])
        self.marks[totals[:, 1] < self.marks[:, 1]] = 0  # it was reset
        returns, lengths = (totals - self.marks).T
        due = lengths >= ENDLESS
        self.marks[due] = totals[due]
        return returns[due] / lengths[due] * ENDLESS
