"""What a task's steps say: a goal or a death, and a signal or a mere cost. Every part reads that here."""

import math

import numpy as np

from ..nn.stats import moments
from ..storage.attributes import SavedAttributes
from ..trees import fetched, to_device
from .base import Experience, worked_out_once
from .moments import FeatureSpreads, RecentMoments
from .rounds import ROUND_EPISODES

_UNEXPLAINED = 1e-3  # the most of a control cost's variance that the action may leave unexplained
_SAMPLE = 2_048  # steps, which mostly show that a reward is no control cost
_RARE = 0.1  # of the steps
_WIDER = 1.25  # one spread than another, by more than the chance of a few episodes


class Endings(SavedAttributes):
    """A termination is a goal if its reward stands out above the usual ones, and any other is a death.

    Where steps cost, as in MountainCar, a goal may bring no reward but the end of the cost. So there a termination at
    the usual cost is a goal too, unless the first episodes show it to be a mishap: most of them ended so, and in
    states more scattered than the others. A goal is one place, and there are many ways to die.
    """

    def __init__(self) -> None:
        self.usual = RecentMoments(math.inf)  # the rewards of the steps that do not terminate
        self.any_termination = False
        self.are_mishaps: bool | None = None  # until the first episodes have ended
        self.first_episodes = 0
        self.states = FeatureSpreads()
        self.last_states = FeatureSpreads()

    def update(self, experience: Experience) -> None:
        terminated = experience.terminated
        if not terminated.all():
            self.usual.update(experience.reward[~terminated])
        self.any_termination |= bool(terminated.any())
        if self.are_mishaps is None:
            self._watch_first_episodes(experience)

    def deaths(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Which of these steps are deaths."""
        mean = self.usual.mean
        margin = self.usual.sd + self.usual.rounding
        if mean >= 0:
            return terminated & (rewards <= mean + margin)
        if self.are_mishaps:
            return terminated & (rewards <= 0)
        return terminated & (rewards < mean - margin)

    def goals(self, rewards: np.ndarray, terminated: np.ndarray) -> np.ndarray:
        """Which of these steps are goals. One that may yet turn out to be a mishap is neither."""
        goals = terminated & ~self.deaths(rewards, terminated)
        if self.are_mishaps is None:
            return goals & (rewards >= 0)
        return goals

    def _watch_first_episodes(self, experience: Experience) -> None:
        terminated = experience.terminated
        self.first_episodes += int(np.count_nonzero(terminated | experience.truncated))
        if experience.next_obs is not None:
            mean, variance, *of_last_states = _state_moments(experience)
            self.states.update(len(terminated), mean, variance)
            if of_last_states:
                self.last_states.update(int(np.count_nonzero(terminated)), *of_last_states)
        if self.first_episodes < max(ROUND_EPISODES, experience.env.max() + 1):
            return
        are_common = 2 * self.last_states.count > self.first_episodes
        self.are_mishaps = are_common and bool((self.last_states.sd > _WIDER * self.states.sd).any())


@worked_out_once
def _state_moments(experience: Experience) -> list[np.ndarray]:
    """The mean and variance of the next states, and then of the terminal ones if there are any."""
    states = experience.next_obs
    assert states is not None
    found = moments(states)
    if not experience.terminated.any():
        return fetched(*found)
    last_states = states.index_select(0, to_device(np.flatnonzero(experience.terminated), states.device))
    return fetched(*found, *moments(last_states))


def rewards_matter(rewards: np.ndarray, terminated: np.ndarray) -> bool:
    """Whether these steps could have earned another return: their rewards differ, or stop with an episode."""
    return bool(rewards.min() != rewards.max() or rewards[terminated].any())


def are_rare(rewards: np.ndarray) -> bool:
    """Whether a small share of the steps holds nearly all that these rewards differ by."""
    if not len(rewards):
        return False
    sizes = np.abs(rewards - np.median(rewards))
    return bool(sizes.mean() ** 2 < _RARE * np.square(sizes).mean())


def has_signal(experience: Experience, endings: Endings) -> bool:
    """Whether the rewards are more than costs for time and actions, which only teach an agent to keep still or die."""
    rewards = experience.reward
    if not rewards_matter(rewards, experience.terminated):
        return False
    if endings.goals(rewards, experience.terminated).any():
        return True
    # Either it pays to live, or to choose well.
    if rewards.max() > 0 and (experience.terminated.any() or _is_one_hot(experience.action)):
        return True
    return rewards.min() < rewards.max() and not _is_control_cost(experience)


def _is_one_hot(actions: np.ndarray) -> bool:
    """So that no action is larger than another."""
    return bool(((actions == 0) | (actions == 1)).all())


@worked_out_once
def _is_control_cost(experience: Experience) -> bool:
    """Whether the size of the actions alone explains the rewards."""
    actions = experience.action
    rewards = experience.reward
    if len(rewards) < 4 * (actions.shape[1] + 1):  # too few to tell
        return False
    allowed = _UNEXPLAINED * rewards.var() * len(rewards)
    # The errors of all the steps are at least those of some.
    if len(rewards) > 2 * _SAMPLE and _squared_errors(actions[:_SAMPLE], rewards[:_SAMPLE]) >= allowed:
        return False
    if rewards.max() > 0 and np.cov(np.linalg.norm(actions.astype(np.float64), axis=1), rewards)[0, 1] > 0:
        return False  # it grows with the action
    return _squared_errors(actions, rewards) < allowed


def _squared_errors(actions: np.ndarray, rewards: np.ndarray) -> float:
    """Their sum, in the best fit of the rewards by the actions' sizes."""
    actions = actions.astype(np.float64)
    terms = np.column_stack([np.ones(len(actions)), actions**2, np.abs(actions), np.linalg.norm(actions, axis=1)])
    coefficients = np.linalg.lstsq(terms, rewards, rcond=None)[0]
    return float(np.square(terms @ coefficients - rewards).sum())
