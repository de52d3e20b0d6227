"""Episodes, pieced together from the interleaved steps of several envs."""

from typing import NamedTuple

import numpy as np

from ..storage.attributes import SavedAttributes
from .base import Experience

STRETCH = 2_048  # the steps by which a task is judged until one of its episodes has ended


class Episodes(NamedTuple):
    """Those that ended in some experience. Each array has a row for each."""

    returns: np.ndarray
    lengths: np.ndarray
    envs: np.ndarray
    is_whole: np.ndarray  # so that its return can be compared with the others'


class EpisodeTally(SavedAttributes):
    """Each env's return and length so far.

    An episode ends with a termination, a truncation or a reset. It may have been cut short if a reset ended it before
    the longest length so far, or if it is an env's first and was truncated, as some libraries stagger their envs.
    """

    def __init__(self) -> None:
        self.returns = np.zeros(0)
        self.lengths = np.zeros(0)
        self.has_ended = np.zeros(0, bool)  # an episode, in each env
        self.marks = np.zeros((0, 2))  # each env's return and length where its last stretch ended
        self.longest = 0.0
        self.is_endless = True  # so far, nothing has terminated or been truncated

    @property
    def are_stuck(self) -> np.ndarray:
        """The envs whose episode has gone on for far longer than any that ended, and may never end."""
        return self.lengths > max(2 * self.longest, STRETCH)

    def add(self, experience: Experience) -> Episodes:
        """The episodes that end in this experience, in the order of their ends."""
        self._make_room(int(experience.env.max()) + 1)
        small_type = np.min_scalar_type(len(self.returns))  # which NumPy sorts in linear time
        order = np.argsort(experience.env.astype(small_type), kind="stable")  # env by env
        env = experience.env[order]
        done = (experience.terminated | experience.truncated)[order]
        restarted = experience.episode_start[order]
        new_env = np.diff(env, prepend=-1) != 0

        # A run is one env's steps within one episode.
        first = np.flatnonzero(new_env | restarted | np.roll(done, 1))
        last = np.append(first[1:], len(env)) - 1
        envs = env[first]
        goes_on = new_env[first] & ~restarted[first]
        returns = np.add.reduceat(experience.reward[order], first) + goes_on * self.returns[envs]
        lengths = last - first + 1 + goes_on * self.lengths[envs]
        is_latest = np.roll(new_env, -1)[last]
        is_over = done[last] | ~is_latest

        # An earlier episode is over too if its env's first step here follows a reset.
        abandons = new_env[first] & restarted[first] & (self.lengths[envs] > 0)
        abandoned = envs[abandons]
        never = np.zeros(len(abandoned), bool)
        by_end = np.argsort(np.concatenate([order[first][abandons], order[last][is_over]]), kind="stable")
        episodes = self._judged(
            returns=np.concatenate([self.returns[abandoned], returns[is_over]])[by_end],
            lengths=np.concatenate([self.lengths[abandoned], lengths[is_over]])[by_end],
            envs=np.concatenate([abandoned, envs[is_over]])[by_end],
            done=np.concatenate([never, done[last][is_over]])[by_end],
            terminated=np.concatenate([never, experience.terminated[order][last][is_over]])[by_end],
        )
        self.returns[envs[is_latest]] = (returns * ~is_over)[is_latest]
        self.lengths[envs[is_latest]] = (lengths * ~is_over)[is_latest]
        return episodes

    def stretches(self) -> np.ndarray:
        """The returns of the long stretches of unfinished episodes that have passed since the last call."""
        totals = np.column_stack([self.returns, self.lengths])
        self.marks[totals[:, 1] < self.marks[:, 1]] = 0  # it was reset
        returns, lengths = (totals - self.marks).T
        due = lengths >= STRETCH
        self.marks[due] = totals[due]
        return returns[due] / lengths[due] * STRETCH

    def _make_room(self, envs: int) -> None:
        missing = envs - len(self.returns)
        if missing > 0:
            self.returns = np.pad(self.returns, (0, missing))
            self.lengths = np.pad(self.lengths, (0, missing))
            self.has_ended = np.pad(self.has_ended, (0, missing))
            self.marks = np.pad(self.marks, ((0, missing), (0, 0)))

    def _judged(
        self, returns: np.ndarray, lengths: np.ndarray, envs: np.ndarray, done: np.ndarray, terminated: np.ndarray
    ) -> Episodes:
        is_first = np.zeros(len(envs), bool)
        is_first[np.unique(envs, return_index=True)[1]] = True
        is_first &= ~self.has_ended[envs]
        self.has_ended[envs] = True
        self.longest = max(self.longest, float(lengths.max(initial=0)))
        self.is_endless &= not done.any()
        is_whole = np.where(done, terminated | ~is_first, lengths == self.longest)
        return Episodes(returns, lengths, envs, is_whole)
