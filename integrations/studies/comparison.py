"""Which strategy helps on a task?"""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field

from explore_plugins.options import Count, NonNegative, Seed, SmallCount, checked

from .json_values import as_stored
from .plan import Arm, Conditions, arms_of
from .reporting.reports import Report, report
from .results import Result
from .settings import BASELINE, RunSettings
from .study import Study
from .training.agent_run import make_run
from .training.definition import Definition
from .workers.dispatch import run_all
from .workers.jobs import Failure, Job, Probe

Keywords = Mapping[str, Any] | None
MapFeatures = Annotated[list[Seed], Field(min_length=2, max_length=2)] | None


def compare(
    envs: str | Sequence[str],
    out: str | os.PathLike[str],
    *,
    algos: str | Sequence[str] = "ppo",
    strategies: str | Sequence[str] = ("none", "vime"),
    seeds: int = 5,
    first_seed: int = 0,
    steps: int = RunSettings.steps,
    n_envs: int = 1,
    normalize: bool = True,
    normalize_reward: bool = False,
    map_features: Sequence[int] | None = None,
    agent: Keywords = None,
    options: Keywords = None,
    vary: Keywords = None,
    env_options: Keywords = None,
    workers: int | None = None,
    scheduler: str | None = None,
    checkpoint_every: float = 300.0,
    progress: bool = True,
) -> Report:
    """Run whatever ``out`` lacks of tasks × algorithms × strategies × option values × seeds, and report on it all.

    The report's ``failures`` are those of the runs that were asked for here.

    :param envs: Gymnasium ids, or ``module:Id``
    :param strategies: names of plugins; ``"none"`` is the baseline
    :param normalize_reward: whether ``VecNormalize`` scales the learner's rewards
    :param map_features: the two features of the observation that the maps show
    :param agent: the algorithms' keywords; under an algorithm's name, those for it alone
    :param options: the strategies' keywords; under a strategy's name, those for it alone
    :param vary: like ``options``, with a list of values for each
    :param workers: local processes; by default one a core
    :param scheduler: the address of a Dask scheduler, to run there instead
    :param checkpoint_every: seconds between a run's checkpoints
    """
    pool = Workers.checked(workers, scheduler, checkpoint_every, progress)
    seed_list = checked_seeds(first_seed, seeds)
    conditions = Conditions(
        checked("steps", Annotated[int, Field(gt=0)], steps),
        checked("n_envs", Count, n_envs),
        checked("normalize", bool, normalize),
        as_stored("agent", agent),
        as_stored("options", options),
        as_stored("env_options", env_options),
        checked("normalize_reward", bool, normalize_reward),
        checked("map_features", MapFeatures, map_features),
    )
    axes = checked_names("envs", envs), checked_names("algos", algos), checked_names("strategies", strategies)
    arms = arms_of(*axes, as_stored("vary", vary))
    asked = Study(Path(out), conditions, [(arm, seed_list) for arm in arms])
    if vary and all(arm.strategy == BASELINE for arm in arms):
        raise ValueError(f"the strategy {BASELINE!r} has no options to vary: name another strategy")
    if conditions.options and all(arm.strategy == BASELINE for arm in asked.extended().arms):
        raise ValueError(f"the strategy {BASELINE!r} takes no options: drop {', '.join(conditions.options)}")
    failures = run_studies([tried_out(asked)], pool)
    return replace(report(out), failures=failures)


@dataclass(frozen=True)
class Workers:
    """Where and how runs are done."""

    count: int | None
    scheduler: str | None
    checkpoint_every: float
    progress: bool

    @classmethod
    def checked(cls, count: int | None, scheduler: str | None, checkpoint_every: float, progress: bool) -> "Workers":
        if count is not None and scheduler:
            raise ValueError("a scheduler has workers of its own: drop workers")
        count = checked("workers", SmallCount | None, count)
        return cls(count, scheduler, checked("checkpoint_every", NonNegative, checkpoint_every), progress)


def tried_out(asked: Study) -> Study:
    """Build each arm that has runs to do, so that a mistake shows before anything is stored. Note its definitions."""
    joined = asked.extended()
    asked = asked.in_the_terms_of(joined)
    definitions: dict[str, Definition] = {}
    with _callers_random_state():
        for arm, seeds in asked.plan:
            if joined.missing([arm], seeds):
                with closing(make_run(joined.settings(arm, seeds[0]))) as run:
                    definitions |= dict(zip(arm.definition_names, run.definitions(), strict=True))
    asked = replace(asked, definitions=definitions)
    asked.extended()
    return asked


def run_studies(asked: Sequence[Study], workers: Workers) -> dict[str, str]:
    """Do the runs that the studies' folders lack, seed by seed, and return the tracebacks of those that fail."""
    cells: dict[Job, tuple[Study, Arm]] = {}
    failures = {}

    def keep(job: Job, outcome: Result | Failure) -> None:
        study, arm = cells[job]
        study.keep(arm, job.settings.seed, outcome)
        if isinstance(outcome, Failure):
            failures[arm.run_name(job.settings.seed)] = outcome.traceback

    with ExitStack() as stack:
        for each in asked:
            study = stack.enter_context(each.opened())
            for arm, seed in study.missing(each.arms, each.plan[0][1]):
                checkpoint = study.path(arm, seed, ".checkpoint.zip")
                spec = gym.registry.get(arm.env)
                cells[Job(study.settings(arm, seed), Probe, checkpoint, workers.checkpoint_every, spec)] = study, arm
        jobs = sorted(cells, key=lambda job: job.settings.seed)
        run_all(jobs, keep, workers.count, workers.scheduler, workers.progress)
    return failures


def checked_seeds(first_seed: int, seeds: int) -> list[int]:
    first_seed = checked("first_seed", Annotated[Seed, Field(lt=2**31)], first_seed)
    return list(range(first_seed, first_seed + checked("seeds", SmallCount, seeds)))


@contextmanager
def _callers_random_state() -> Iterator[None]:
    """Building an SB3 algorithm seeds the global generators."""
    python = random.getstate()
    numpy = np.random.get_state()
    try:
        with torch.random.fork_rng():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def checked_names(what: str, names: str | Sequence[str]) -> list[str]:
    return checked(what, Annotated[list[str], Field(min_length=1)], [names] if isinstance(names, str) else names)
