"""The search, as it serves a teacher. It lives beside the env, which may be in another process."""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..simulators.rewindable import Rewindable
from .demonstrations import Demonstration, noise_spreads, replayed
from .search import GoExplore
from .smoothing import smoothed, steps_to_smooth
from .trails import Trajectory

CHUNK = 250  # steps, between two looks at what the search has found
_POLISH = 0.5  # of the steps that it took to find a good episode, for which it looks on for a better one
_LEAST_POLISH = 3_000
_POLISH_ROUNDS = 3  # at most, while that episode reaches no goal, or leaves an agent no time for a slip
_DETOUR_POLISH = 3  # times the steps that it took to reach a goal, in which to cut the detours that smoothing follows
_CHEAP = 0.1  # of the steps that a search may take, beyond which those detours are left in
_SPARE = 0.1  # of an episode's lead, which a smoother one may lose
_AT_RISK = 0.1  # of a search's steps, whose progress Ctrl-C may lose


@dataclass(frozen=True)
class Order:
    """What the scout is to do when its env is next between episodes. By default, it only tests the simulator."""

    steps: int = 0  # of search, at most
    most_steps: int = 0  # with those that improve on a find
    may_go_on: bool = False  # whether the run may be longer than those allow for, so that improving can go on later
    bar: float = math.inf  # the score beyond which an episode is worth teaching
    level: float = -math.inf  # the agent's usual return
    steps_if_behind: int = 0  # while the search has nothing as good as that
    from_new_start: bool = False  # whether to drop the archive, and take another seed
    replay: Trajectory | None = None  # to play, in place of a search


@dataclass(frozen=True)
class Report:
    """What came of an order."""

    steps: int
    order: Order
    simulator: str
    demonstration: Demonstration | None = None
    cells: int = 0
    best_score: float = -math.inf
    is_spent: bool = False  # whether it stopped early, with its cells used up or far behind the agent
    search: dict[str, Any] | None = None  # its state, for the model's file
    is_instant: bool = True  # whether the simulator returns to a state with no steps
    interruption: KeyboardInterrupt | None = None  # that stopped it, to be raised once the report is taken in


class Scout:
    """Carries out orders.

    :param options: the keywords of ``GoExplore``
    :param saved: the state of an earlier search to go on with
    """

    def __init__(self, env: Rewindable, options: dict[str, Any], seed: int, saved: dict[str, Any] | None) -> None:
        self.env = env
        self.options = options
        self.seed = seed
        self._saved = saved  # the search's latest sound state
        self._search: GoExplore | None = None
        self._found_at: int | None = None  # the search's steps at a find that it is still improving

    def carry_out(self, order: Order) -> Report:
        """The report's steps are the caller's to fill in."""
        report = Report(0, order, self.env.method, is_instant=self.env.is_instant)
        if order.replay:
            return replace(report, demonstration=replayed(self.env, order.replay))
        if not order.steps:
            self._new_search()  # so that a bad option fails now, and not at the first stall
            return report
        search = self._search_for(order)
        try:
            is_spent, demonstration = self._run(search, order)
        except KeyboardInterrupt as interruption:
            self._search = None  # whose archive may be half changed
            return replace(report, search=self._saved, interruption=interruption)
        self._save(search)
        return replace(
            report,
            demonstration=demonstration,
            cells=len(search.archive),
            best_score=search.records.best.score,
            is_spent=is_spent,
            search=self._saved,
        )

    def _new_search(self) -> GoExplore:
        return GoExplore(self.env, seed=self.seed, **self.options)

    def _search_for(self, order: Order) -> GoExplore:
        if self._saved:
            self.seed = self._saved["seed"]
        if order.from_new_start:
            self.seed = int(np.random.default_rng(self.seed).integers(2**31))
            self._search = self._saved = None
        if self._search is None:
            search = self._new_search()
            self._found_at = None
            if self._saved:
                search.load_state_dict(self._saved)
                self._found_at = self._saved.get("found_at")
            self._search = search
        return self._search

    def _save(self, search: GoExplore) -> None:
        self._saved = copy.deepcopy(search.state_dict())  # which shares arrays with the search
        if self._found_at is not None:
            self._saved["found_at"] = self._found_at

    def _run(self, search: GoExplore, order: Order) -> tuple[bool, Demonstration | None]:
        """Returns whether the search gave up early, and the episode to teach if it has one."""
        end = search.steps + order.most_steps
        is_spent = self._look(search, order)
        if not _has_found(search, order):
            self._found_at = None
            return is_spent, None
        if self._found_at is None:
            self._found_at = search.steps
            self._save(search)
            if search.records.has_terminated:
                search.run(min(_DETOUR_POLISH * search.steps, int(_CHEAP * order.most_steps)))
                first = self._demonstrate(search, order, end)
                if first.corrections:  # so smoothing has shortened it more than further polishing would
                    self._found_at = None
                    return False, first
        is_polished = _polish(search, self._found_at, end - self._kept_back(search, order, end))
        if order.may_go_on and not is_polished:
            return False, None
        self._found_at = None
        return False, self._demonstrate(search, order, end)

    def _kept_back(self, search: GoExplore, order: Order, end: int) -> int:
        """The steps that polishing must leave for smoothing. A way to a goal has had that already."""
        if order.may_go_on or search.records.has_terminated:
            return 0
        steps = steps_to_smooth(self.env, search.records.best.length)
        if search.steps + steps > end:
            return 0
        return steps

    def _look(self, search: GoExplore, order: Order) -> bool:
        """Search until an episode passes the bar. Returns whether it gave up early."""
        begun = saved_at = search.steps
        times_used_up = search.discoveries.times_used_up
        while search.steps - begun < order.steps and not _has_found(search, order):
            taken = search.steps - begun
            is_behind = search.records.best.score < order.level and taken >= order.steps_if_behind
            if is_behind or search.discoveries.times_used_up > times_used_up:
                return True
            if search.steps - saved_at > _AT_RISK * search.steps:
                self._save(search)
                saved_at = search.steps
            chunk = max(CHUNK, 10 * search.records.best.length)  # which a replay from the seed needs room for
            search.run(min(chunk, order.steps - taken))
        return False

    def _demonstrate(self, search: GoExplore, order: Order, end: int) -> Demonstration:
        best = search.best
        demonstration = replayed(self.env, best)
        if not np.array_equal(demonstration.rewards, best.rewards):
            raise ValueError(
                f"the search found a score of {best.score:g}, and its actions give {demonstration.score:g} from the "
                f"seed, so the simulator {self.env.method!r} misses some of the env's state: pass simulator='replay'"
            )
        demonstration = replace(demonstration, is_random=True, noise=noise_spreads(self.env, demonstration, search.rng))
        least_score = best.score - _SPARE * (best.score - order.bar)
        return smoothed(self.env, demonstration, least_score, end - search.steps, search.rng)


def _polish(search: GoExplore, found_at: int, end: int) -> bool:
    """Short paths teach far better than the first one found. Returns whether it was done by the step ``end``."""
    steps = max(_LEAST_POLISH, int(_POLISH * found_at))
    for rounds in range(1, _POLISH_ROUNDS + 1):
        round_end = found_at + rounds * steps
        search.run(max(0, min(round_end, end) - search.steps))
        if search.steps < round_end:
            return False
        if search.records.has_terminated and not search.records.is_pressed_for_time:
            break
    return True


def _has_found(search: GoExplore, order: Order) -> bool:
    best = search.records.best
    return best.length > 0 and best.score > order.bar
