"""Does the default weight need each of its constants? It needs the suite extra.

Each row of CHANGES takes one away, on the first draws of a kind on which it can act. Each run adds a row to
runs/ablation.csv, and a run that has a row is not done again. CHANGES in the environment names those to run.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple
from unittest.mock import patch

from common import FIRST_SEED, header, main, row
from families import settings_of
from records import Record, chosen
from suite import figures

from explore_plugins.integrations.runs.agent_run import Run
from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.studies.suite.families import FAMILIES
from explore_plugins.integrations.studies.suite.tasks import SuiteTask

RECORD = Record("ablation")
DEFAULT = "the default"
DRAWS = 6
SAME = 0.05  # of the default's final return, within which another is no different


class Kind(NamedTuple):
    title: str
    family: str
    algos: tuple[str, ...]
    suits: Callable[[dict[str, Any]], bool] = lambda _: True  # by the env's options
    longer: int = 1  # times the family's budget

    def draws(self) -> list[SuiteTask]:
        tasks = map(FAMILIES[self.family].draw, count(FIRST_SEED))
        fitting = (task for task in tasks if task.algo in self.algos and self.suits(task.env_options))
        return [replace(task, steps=self.longer * task.steps) for task in islice(fitting, DRAWS)]


def _has(name: str, value: Any) -> Callable[[dict[str, Any]], bool]:
    return lambda options: options["task_options"].get(name) == value


def _is_soon_learned(options: dict[str, Any]) -> bool:
    return options["task"] in ("Reacher-v5", "Pendulum-v1", "CartPole-v1")


DEADLY = Kind("deadly mazes, PPO", "mazes", ("ppo",), _has("deadly", True))
DEADLY_REPLAYED = Kind("deadly mazes, DQN and SAC", "mazes", ("dqn", "sac"), _has("deadly", True))
RESTING = Kind("a reward for resting, PPO", "two-rewards", ("ppo",), _has("easy_for", "resting"))
LEARNED = Kind("dense, PPO, four budgets", "dense", ("ppo",), _is_soon_learned, longer=4)
REPLAYED = Kind("rare rewards, DQN", "rare-rewards", ("dqn",))


class Change(NamedTuple):
    constants: dict[str, Any]  # in explore_plugins.weights
    kind: Kind


CHANGES = {
    "rounds of any size": Change({"rounds.ROUND_EPISODES": 2, "rounds.ROUND_STEPS": 0}, LEARNED),
    "no test against chance": Change({"stalls.STANDARD_ERRORS": 0}, LEARNED),
    "no tolerance": Change({"stalls.TOLERANCE": 0}, RESTING),
    "rests of one round": Change({"stalls.REST": 1}, LEARNED),
    "no worse rounds": Change({"stalls.COSTLY_ROUNDS": 0}, RESTING),
    "no end of the bonus": Change({"auto.BUDGET_SHARE": math.inf}, LEARNED),
    "no cost of dying": Change({"auto.DEATH_COST": 0}, DEADLY),
    "no cost of dying off-policy": Change({"auto.DEATH_COST": 0}, DEADLY_REPLAYED),
    "the rewards' whole spread": Change({"auto.REWARD_SHARE": 1}, REPLAYED),
}


class Changed(Probe):
    """Sets the constants for one run."""

    def __init__(self, run: Run, constants: dict[str, Any]) -> None:
        super().__init__(run)
        for name, value in constants.items():
            patch(f"explore_plugins.weights.{name}", value).start()

    def after_training(self) -> None:
        patch.stopall()


def changes() -> None:
    """auto, as it is and with each change"""
    jobs = {}
    for name in chosen("CHANGES", CHANGES):
        constants, kind = CHANGES[name]
        for task in kind.draws():
            settings = settings_of(task, "auto")
            jobs[task.family, DEFAULT, task.draw] = Job(settings)
            jobs[task.family, name, task.draw] = Job(settings, partial(Changed, constants=constants))
    RECORD.fill(jobs, figures)


def table() -> None:
    """beside the default, on the same draws"""
    header("change", "draws", "ends lower", "ends higher", "solved, and by the default")
    finals = {(each["family"], each["strategy"], int(each["seed"])): each["final_return"] for each in RECORD.rows()}
    for name, (_, kind) in CHANGES.items():
        tasks = [task for task in kind.draws() if (task.family, name, task.draw) in finals]
        changed, default = ([float(finals[task.family, arm, task.draw]) for task in tasks] for arm in (name, DEFAULT))
        lower = sum(own < usual - SAME * abs(usual) for own, usual in zip(changed, default, strict=True))
        higher = sum(own > usual + SAME * abs(usual) for own, usual in zip(changed, default, strict=True))
        solved = "" if kind is LEARNED else f"{_solved(tasks, changed)} and {_solved(tasks, default)}"
        row(name, f"{len(tasks)}: {kind.title}", lower, higher, solved)


def _solved(tasks: list[SuiteTask], finals: list[float]) -> int:
    return sum(final >= task.solved_at for task, final in zip(tasks, finals, strict=True))


if __name__ == "__main__":
    main(changes, table)
