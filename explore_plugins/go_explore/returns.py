"""What the agent earns from true starts, and whether that has stalled."""

import math

import numpy as np

from ..storage.attributes import SavedAttributes
from ..weights.rounds import ROUND_EPISODES, ROUND_STEPS
from ..weights.stalls import TOLERANCE, Stalls

_CLEAR_LEAD = 3.0  # interquartile ranges of the agent's returns
_EVEN = 0.1  # of the range of all returns, within which those of a round are all but equal
_SLOW_START = 10  # rounds
_ROUNDING = 1e-6


class Returns(SavedAttributes):
    """Gathers returns into rounds, and tells a stall as the default weight does."""

    def __init__(self, envs: int) -> None:
        self.envs = envs
        self.stalls = Stalls()
        self.latest = np.zeros(0)  # the last whole round
        self.rounds = 0
        self.wait(in_vain=False)

    @property
    def has_stalled(self) -> bool:
        """An agent whose returns differ has something to learn from, and may only be slow to start."""
        lower, upper = np.quantile(self.latest, [0.1, 0.9])
        is_even = upper - lower <= _EVEN * (self.stalls.best_return - self.stalls.lowest_median) + self.margin(upper)
        return self.stalls.exploring and bool(is_even or self.rounds >= _SLOW_START)

    def add(self, env: int, score: float, length: int) -> bool:
        """Returns whether this ends a round. That waits for an episode of each env, since the short ones end first."""
        self.round.append(score)
        self.round_steps += length
        if env not in self.finished:
            self.finished.append(env)
        if len(self.round) < ROUND_EPISODES or self.round_steps < ROUND_STEPS or len(self.finished) < self.envs:
            return False
        self.rounds += 1
        self.latest = np.array(self.round)
        self._begin_round()
        self.stalls.add(self.latest)
        if self.rounds == 1 and np.ptp(self.latest) <= _ROUNDING * np.abs(self.latest).max():
            self.stall()  # since the agent has nothing to learn from
        return True

    def stall(self) -> None:
        self.stalls.explore(self.latest)

    def wait(self, in_vain: bool) -> None:
        """Leave the agent alone for some rounds, and for more of them after each effort in vain."""
        self.stalls.rest(in_vain)
        self._begin_round()

    def bar(self, returns: np.ndarray) -> float:
        """The score beyond which an episode is clearly better than these."""
        lower, upper = np.quantile(returns, [0.25, 0.75]).tolist()
        if upper == returns.max():  # a ceiling, so their spread is that of the failures beneath it
            return upper + self.margin(upper)
        return upper + _CLEAR_LEAD * (upper - lower) + self.margin(upper)

    def is_beyond_luck(self, score: float) -> bool:
        """Whether no lucky start could explain it."""
        return bool(score > self.latest.max() + _CLEAR_LEAD * np.ptp(self.latest))

    def margin(self, score: float) -> float:
        """The largest difference that is none, near this score."""
        if not math.isfinite(score):
            return 0.0
        return TOLERANCE * max(score - self.stalls.lowest_median, 0) + _ROUNDING * abs(score)

    def _begin_round(self) -> None:
        self.round: list[float] = []
        self.round_steps = 0
        self.finished: list[int] = []  # the envs that have ended an episode in it
