"""When to search, and when to teach."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..call_stack import warn_user
from .demonstrations import Demonstration
from .lesson import Lesson, Outcome, Restart, restart_at
from .returns import Returns
from .scout import CHUNK, Order, Report
from .trails import Trajectory

WATCHING = "watching"
SEARCHING = "searching"
TRYING = "trying the same start"
TEACHING = "teaching"

_SEARCH_SCALE = 200_000  # steps. A search in vain takes the geometric mean of this and the agent's steps
_BEHIND_SHARE = 0.25  # of that, while it has nothing as good as the agent's usual return
_TRUE_START_SHARE = 0.15  # of a lesson's episodes
_TRIALS = 8  # episodes from the start of what was found
_KEPT_EPISODES = 40  # of the agent's successes
_KEPT_BYTES = 2**26  # of those, and again of the user's other demonstrations
_PLAIN = (
    *("phase", "agent_steps", "own_steps", "steps_in_vain", "times_spent", "to_beat", "needs_new_start", "trials"),
    *("lessons", "cells", "best_score", "search", "has_used_given", "taught_in_vain"),
)


class Teacher:
    """Leaves the agent alone while its return may be rising. At a stall, it looks for an episode that is clearly better
    than the agent's, and teaches that until the agent matches it from true starts.

    :param searches: whether episodes come from a search. Otherwise they are the agent's own rare successes
    :param restarts: whether practice may begin at saved states
    :param given: the user's demonstrations, which are taught first
    """

    def __init__(self, envs: int, seed: int, searches: bool, restarts: bool, given: Sequence[Demonstration]) -> None:
        self.searches = searches
        self.restarts = restarts
        self.given = given
        self.rng = np.random.default_rng([seed, 2])
        self.returns = Returns(envs)
        self.phase = WATCHING
        self.agent_steps = 0
        self.own_steps = 0  # of the search, with tests and replays
        self.steps_in_vain = 0  # of those, since the last lesson that was learned
        self.taught_in_vain = 0  # the agent's steps in the lessons that got stuck since then
        self.times_spent = 0
        self.to_beat = -math.inf  # a score from the search's start that there is no use in teaching
        self.needs_new_start = False
        self.trials: list[float] = []
        self.lessons = 0
        self.cells = 0
        self.best_score = -math.inf
        self.search: dict[str, Any] | None = None  # its state
        self.has_used_given = False
        self.simulator: str | None = None  # once it has passed its test
        self.lesson: Lesson | None = None
        self.demonstration: Demonstration | None = None
        self.needs_replay = False  # for the demonstration's saved states
        self.examples: list[Demonstration] = []  # the user's other good ones, during their lesson
        self.successes: list[Demonstration] = []  # the agent's latest episodes that matched a lesson
        self.learned: tuple[Lesson, Demonstration] | None = None  # the latest lesson that was learned

    @property
    def keep_from(self) -> float:
        """The score from which an episode from a true start is worth keeping."""
        if self.lesson:
            return self.lesson.pass_score
        if lesson := self.shaky_lesson:
            return min(lesson.pass_score, self._rare_success)
        return self._rare_success

    @property
    def shaky_lesson(self) -> Lesson | None:
        """The last one that was learned, for as long as the agent may lose it without imitation."""
        if self.lesson or not self.learned:
            return None
        lesson, _ = self.learned
        if lesson.is_shaky and not lesson.is_weaned:
            return lesson
        return None

    @property
    def _rare_success(self) -> float:
        """The score from which an episode of the agent's own becomes a lesson."""
        if self.phase == SEARCHING and not self.searches:
            return math.nextafter(self.returns.bar(self.returns.latest), math.inf)
        return math.inf

    def add_outcome(self, env: int, outcome: Outcome) -> None:
        if not math.isfinite(outcome.score):
            raise ValueError(f"an episode of env {env} has the return {outcome.score}, after {outcome.length} steps")
        self.agent_steps += outcome.length
        is_practice = outcome.lesson is not None
        if is_practice and outcome.lesson != self.lessons:
            return
        if self.learned and not is_practice:
            self.learned[0].review(outcome.score)
            if self.shaky_lesson and outcome.score >= self.shaky_lesson.pass_score:
                self._keep_success(outcome)  # or imitation would hold the agent at its former level
        if self.lesson:
            if self.lesson.add(outcome):
                self._keep_success(outcome)
            self._judge(self.lesson)
        elif self.phase == TRYING:
            if is_practice:
                self._add_trial(outcome.score)
        elif self.learned and self.learned[0].is_forgotten:
            self._teach_again(*self.learned)
        elif not is_practice:
            self._add_return(env, outcome)

    def order(self, steps_left: int, may_go_on: bool = False) -> Order | None:
        """What the scout is to do, if anything.

        :param may_go_on: whether more steps may follow those that are left
        """
        if self.needs_replay:
            shown: Any = self.demonstration
            return Order(replay=Trajectory(shown.seed, shown.actions, shown.rewards))
        if not self.searches:
            return None
        if self.phase != SEARCHING:
            was_tested = self.simulator or self.own_steps  # after loading, the test waits for a use of the simulator
            return None if was_tested else Order()
        returns = self.returns
        allowed = math.sqrt(_SEARCH_SCALE * self.agent_steps)
        most_steps = steps_left // 2  # so that there is time to teach
        # A few steps after each short episode would lead nowhere, and each report copies the archive.
        if allowed - self.steps_in_vain < CHUNK or most_steps <= 0:
            return None
        return Order(
            steps=min(math.ceil(allowed) - self.steps_in_vain, most_steps),
            most_steps=most_steps,
            may_go_on=may_go_on,
            bar=max(self.to_beat + returns.margin(self.to_beat), returns.bar(returns.latest)),
            level=float(np.median(returns.latest)) - returns.margin(returns.latest.max()),
            steps_if_behind=int(_BEHIND_SHARE * allowed) - self.steps_in_vain,
            from_new_start=self.needs_new_start,
        )

    def add_report(self, report: Report) -> None:
        self.own_steps += report.steps
        self.steps_in_vain += report.steps
        self.simulator = report.simulator
        if report.order.replay and report.demonstration and self.needs_replay:
            self._take_snapshots(report.demonstration)
        if report.search is None:
            return
        self.search = report.search
        self.needs_new_start = False
        if report.interruption:
            return
        self.cells = report.cells
        self.best_score = report.best_score
        if self.phase != SEARCHING:
            return
        if report.demonstration:
            self._consider(report.demonstration)
        elif report.is_spent and not self.taught_in_vain:  # or else a better episode is known to exist
            self.times_spent += 1
            self._watch(in_vain=self.times_spent > 1)

    def restart(self, env: int) -> Restart | None:
        """Where an env's next episode begins, or None for a true start."""
        if self.demonstration is None or not self.demonstration.snapshots:
            return None
        if self.lesson is None:
            return restart_at(0, self.lessons, self.demonstration, time_limit=math.inf, pass_score=math.inf)
        if not self.restarts or self.rng.random() < self._true_start_chance(env):
            return None
        return self.lesson.restart(self.demonstration, self.rng)

    def metrics(self) -> dict[str, float | str]:
        metrics: dict[str, float | str] = {"phase": self.phase, "lessons": self.lessons}
        if self.searches:
            metrics["search_steps"] = self.own_steps
        if self.cells:
            metrics |= {"cells": self.cells, "best_score": self.best_score}
        if self.lesson:
            metrics |= {"restart_step": round(self.lesson.start), "match_rate": self.lesson.success_rate}
        return metrics

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PLAIN} | {
            "returns": self.returns.state_dict(),
            "lesson": self.lesson.state_dict() if self.lesson else None,
            "demonstration": self.demonstration.plain() if self.demonstration else None,
            "examples": [episode.plain() for episode in self.examples],
            "successes": [episode.plain() for episode in self.successes],
            "mastered": (self.learned[0].state_dict(), self.learned[1].plain()) if self.learned else None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in _PLAIN if name in state})
        self.rng = np.random.default_rng([int(self.rng.integers(2**31)), self.agent_steps])
        self.returns.load_state_dict(state["returns"] | {"envs": self.returns.envs})
        self.examples = [Demonstration(**episode) for episode in state["examples"]]
        self.successes = [Demonstration(**episode) for episode in state["successes"]]
        if state["demonstration"]:
            self.demonstration = Demonstration(**state["demonstration"])
            self.needs_replay = self.demonstration.seed is not None and (self.restarts or self.phase == TRYING)
        if self.demonstration and state["lesson"]:
            self.lesson = _saved_lesson(state["lesson"], self.demonstration)
        if state["mastered"]:
            lesson, episode = state["mastered"]
            demonstration = Demonstration(**episode)
            self.learned = _saved_lesson(lesson, demonstration), demonstration

    def _true_start_chance(self, env: int) -> float:
        """Half of the envs only practise. A whole episode may be very long, and such episodes would hold them all."""
        envs = self.returns.envs
        practising = envs // 2
        if env < practising:
            return 0.0
        return _TRUE_START_SHARE * envs / (envs - practising)

    def _keep_success(self, outcome: Outcome) -> None:
        if outcome.episode:
            self.successes = _last_that_fit([*self.successes, outcome.episode][-_KEPT_EPISODES:])

    def _add_return(self, env: int, outcome: Outcome) -> None:
        """From a true start, between lessons."""
        if outcome.episode and outcome.score >= self._rare_success:
            self._teach(outcome.episode, self.returns.latest)
            return
        has_ended_round = self.returns.add(env, outcome.score, outcome.length)
        if not has_ended_round:
            return
        self.phase = SEARCHING if self.returns.has_stalled else WATCHING
        if self.given and not self.has_used_given:
            self._use_given()

    def _use_given(self) -> None:
        """The lesson is the middle one of those that beat the agent, since the best may have had a lucky start."""
        self.has_used_given = True
        usual = float(np.quantile(self.returns.latest, 0.75))
        good = [episode for episode in self.given if episode.score > usual + self.returns.margin(usual)]
        if not good:
            warn_user(f"no demonstration scores more than the agent's {usual:.4g}, so none is taught")
            return
        good.sort(key=lambda episode: (episode.score, -len(episode)))
        middle = good.pop(len(good) // 2)
        self._teach(middle, self.returns.latest)
        self.examples = _last_that_fit(good)
        self.needs_replay = self.restarts and middle.seed is not None

    def _take_snapshots(self, replay: Demonstration) -> None:
        assert self.demonstration
        self.needs_replay = False
        if replay.repeats(self.demonstration):
            self.demonstration = replace(self.demonstration, snapshots=replay.snapshots)
            return
        warn_user("the demonstration's seed and actions give another episode in this env, so it has no restarts")
        if self.phase == TRYING:
            self._watch(in_vain=False)

    def _consider(self, demonstration: Demonstration) -> None:
        """With random starts, the best episode may only have had a lucky one."""
        self.to_beat = max(demonstration.score, self.best_score)
        if self.returns.is_beyond_luck(demonstration.score):
            self._teach(demonstration, self.returns.latest)
            return
        self.phase = TRYING
        self.lessons += 1
        self.demonstration = demonstration
        self.trials = []

    def _add_trial(self, score: float) -> None:
        assert self.demonstration
        self.trials.append(score)
        if len(self.trials) < _TRIALS:
            return
        trials = np.array(self.trials)
        if self.demonstration.score > self.returns.bar(trials):
            self._teach(self.demonstration, trials)
        else:
            self.to_beat = self.returns.bar(trials)
            self._watch(in_vain=True)

    def _teach(self, demonstration: Demonstration, returns: np.ndarray) -> None:
        if self.phase != TRYING:
            self.lessons += 1
        if self.learned:  # whose successes fall short of this lesson
            self.successes = []
        self.phase = TEACHING
        self.demonstration = demonstration
        self.lesson = Lesson(self.lessons, demonstration, float(np.median(returns)), self.taught_in_vain)

    def _teach_again(self, forgotten: Lesson, demonstration: Demonstration) -> None:
        """Imitation can master a lesson before the critic knows its worth, and the algorithm may then undo it."""
        self.learned = None
        self._teach(demonstration, self.returns.latest)
        assert self.lesson
        self.lesson.pass_score = forgotten.pass_score
        self.lesson.was_forgotten = True
        self.lesson.relapses = forgotten.relapses
        self.needs_replay = self.restarts and demonstration.seed is not None

    def _judge(self, lesson: Lesson) -> None:
        assert self.demonstration
        if lesson.is_learned:
            self.learned = lesson, replace(self.demonstration, snapshots=[])
            self.steps_in_vain = 0
            self.taught_in_vain = 0
            self.times_spent = 0
        elif lesson.is_learned_by_heart or lesson.is_stuck:
            if lesson.is_stuck:
                self.taught_in_vain += lesson.steps
            # If practice has not got far, the same start may yet give a better path.
            self.needs_new_start = not self.restarts or lesson.furthest_start < lesson.length / 2
        else:
            return
        self.to_beat = -math.inf  # so that it is taught again, should the agent lose it
        self._watch(in_vain=False)
        if lesson.is_mastered and lesson.is_a_stage:  # so no rise is under way, which would take long to rule out
            self.returns.latest = np.array(lesson.returns)
        elif lesson.is_learned:
            return
        self.returns.stall()
        self.phase = SEARCHING

    def _watch(self, in_vain: bool) -> None:
        self.phase = WATCHING
        self.lesson = None
        self.demonstration = None
        self.needs_replay = False
        self.examples = []
        self.returns.wait(in_vain)


def _saved_lesson(state: dict[str, Any], demonstration: Demonstration) -> Lesson:
    lesson = Lesson(0, demonstration, level=0.0)
    lesson.load_state_dict(state)
    return lesson


def _last_that_fit(episodes: list[Demonstration]) -> list[Demonstration]:
    """Within the cap on bytes, and at least one."""
    totals = np.cumsum([episode.nbytes for episode in reversed(episodes)])
    count = max(int((totals <= _KEPT_BYTES).sum()), 1)
    return episodes[-count:]
