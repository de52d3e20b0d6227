"""When to explore: from the moment that the return stalls, until it rises or has been too low for too long."""

import math

import numpy as np

from ..storage.attributes import SavedAttributes

STANDARD_ERRORS = 2.0  # by which two samples of returns differ clearly
TOLERANCE = 0.05  # a smaller share of the returns' range is no difference
REST = 3  # rounds at least, and so many times more after each return of the bonus that was in vain
COSTLY_ROUNDS = 8  # in which the return may be clearly lower, if the agent has nothing to lose but its luck
_KEPT_RETURNS = 20_000  # which is enough to rule out a rise, however widely returns differ


class Stalls(SavedAttributes):
    """Alternates between exploring and resting, by each round's returns. It begins by exploring."""

    def __init__(self) -> None:
        self.exploring = True
        self.plateau = np.zeros(0)  # the returns at which exploring began
        self.exploring_rounds = 0  # since then
        self.costly_rounds = 0  # of those
        self.has_rested = False
        self.least_rest = 1  # rounds
        self.rising_rounds = 0  # of this rest, up to its latest rise
        self.flat_rounds = 0  # since that rise
        self.rounds: list[np.ndarray] = []  # the returns of those
        self.lowest_median = math.inf  # of any round, so that one very bad episode does not count
        self.best_decile = -math.inf
        self.best_return = -math.inf
        self.any_goal = False
        self.beginners_luck: float | None = None  # the best return of the first round
        self.luck_spread = 0.0  # of that return over the round's median

    @property
    def level(self) -> float:
        """0 at rest. After a rest it climbs to 1, as slowly as that rest was long, so that harm shows while small."""
        if not self.exploring:
            return 0.0
        if self.has_only_luck:
            return 1.0
        return min((self.exploring_rounds + 1) / self.least_rest, 1.0)

    @property
    def has_only_luck(self) -> bool:
        """Whether the plateau is at no goal, and as high as the untrained agent's best return.

        No return may have beaten that by more than it beat the untrained agent's usual one.
        """
        if self.beginners_luck is None or not len(self.plateau) or self.any_goal or not self.has_rested:
            return False
        margin = self._margin(self.best_return)
        is_mastered = np.median(self.plateau) >= self.beginners_luck - margin
        was_beaten = self.best_return > self.beginners_luck + self.luck_spread + margin
        return bool(is_mastered and not was_beaten)

    def explore(self, plateau: np.ndarray) -> None:
        self.exploring = True
        self.plateau = plateau
        self.exploring_rounds = 0
        self.costly_rounds = 0

    def rest(self, in_vain: bool = False) -> None:
        self.exploring = False
        self.has_rested = True
        if in_vain:
            self.least_rest *= REST
        else:
            self.least_rest = REST
        self.rising_rounds = 0
        self.flat_rounds = 0
        self.rounds = []

    def add(self, returns: np.ndarray) -> None:
        """Take in a round."""
        self.lowest_median = min(self.lowest_median, float(np.median(returns)))
        self.best_decile = max(self.best_decile, float(np.quantile(returns, 0.9)))
        self.best_return = max(self.best_return, float(returns.max()))
        if self.beginners_luck is None:
            self.beginners_luck = self.best_return
            self.luck_spread = self.best_return - self.lowest_median
        if self.exploring:
            self._judge_exploring(returns)
        if not self.exploring:
            self._judge_resting(returns)

    def _judge_exploring(self, returns: np.ndarray) -> None:
        if not len(self.plateau):
            self.plateau = returns
        self.exploring_rounds += 1
        if self._is_clearly_better(self.plateau, than=returns):
            self.costly_rounds += 1
        # A few lucky episodes are not yet enough for the agent to go on alone.
        most_are_better = np.median(returns) > np.median(self.plateau) + self._margin(self.best_return)
        has_risen = most_are_better and self._is_clearly_better(returns, than=self.plateau)
        allowed = 0
        if self.has_only_luck or not self.has_rested:
            allowed = COSTLY_ROUNDS
        if has_risen or self.costly_rounds > allowed:
            self.rest(in_vain=not has_risen)

    def _judge_resting(self, returns: np.ndarray) -> None:
        self.rounds = [*self.rounds, returns]
        if len(self.rounds) > 2 and sum(map(len, self.rounds)) > _KEPT_RETURNS:
            del self.rounds[len(self.rounds) // 2]  # both ends stay, so that a slow rise still shows
        half = len(self.rounds) // 2
        if not half:
            return
        earlier = np.concatenate(self.rounds[:half])
        later = np.concatenate(self.rounds[-half:])
        self.flat_rounds += 1
        if self._is_clearly_better(later, than=earlier):
            self.rising_rounds += self.flat_rounds
            self.flat_rounds = 0
            self.rounds = self.rounds[-half:]
            return
        has_waited = self.flat_rounds >= max(self.least_rest, self.rising_rounds)
        if has_waited and self._rules_out_a_rise(earlier, later):
            self.explore(later)

    def _is_clearly_better(self, returns: np.ndarray, than: np.ndarray) -> bool:
        """By enough to matter, and by more than chance. The test is Welch's, on ranks, which have no outliers."""
        if abs(returns.mean() - than.mean()) <= self._margin(self.best_return):
            return False
        ranks, other_ranks = _ranks(returns, than)
        standard_error = math.sqrt(ranks.var(ddof=1) / len(ranks) + other_ranks.var(ddof=1) / len(other_ranks))
        return bool(ranks.mean() - other_ranks.mean() > STANDARD_ERRORS * standard_error)

    def _rules_out_a_rise(self, earlier: np.ndarray, later: np.ndarray) -> bool:
        """The more that returns differ, the more episodes this takes. Meanwhile the agent has them to learn from."""
        gain = max(float(np.median(later) - np.median(earlier)), 0.0)
        lower, upper = np.quantile(later, [0.1, 0.9])
        standard_error = (upper - lower) / 2 / math.sqrt(len(later))  # about the gain's, if returns are normal
        return bool(gain + STANDARD_ERRORS * standard_error <= self._margin(self.best_decile))

    def _margin(self, top: float) -> float:
        """The largest difference that is none, in the range of returns up to ``top``."""
        rounding = 1e-6 * abs(top)
        return TOLERANCE * (top - self.lowest_median) + rounding


def _ranks(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Among both samples, with ties at their mean."""
    both = np.concatenate([first, second])
    ordered = np.sort(both)
    ranks = (np.searchsorted(ordered, both, "left") + np.searchsorted(ordered, both, "right")) / 2
    return ranks[: len(first)], ranks[len(first) :]
