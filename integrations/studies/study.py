"""Which strategy helps on a task?"""

import os
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field

from explore_plugins.options import Count, NonNegative, Seed, SmallCount, checked

from .design import Conditions, arms_of, as_stored
from .jobs import Job, Probe
from .reporting import Report, report
from .run import make_run
from .seeds import run_all
from .settings import BASELINE, RunSettings
from .store import Study

Keywords = Mapping[str, Any] | None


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
    :param agent: the algorithms' keywords; under an algorithm's name, those for it alone
    :param options: the strategies' keywords; under a strategy's name, those for it alone
    :param vary: like ``options``, with a list of values for each
    :param workers: local processes; by default one a core
    :param scheduler: the address of a Dask scheduler, to run there instead
    :param checkpoint_every: seconds between a run's checkpoints
    """
    if workers is not None and scheduler:
        raise ValueError("a scheduler has workers of its own: drop workers")
    workers = checked("workers", SmallCount | None, workers)
    checkpoint_every = checked("checkpoint_every", NonNegative, checkpoint_every)
    first_seed = checked("first_seed", Annotated[Seed, Field(lt=2**31)], first_seed)
    seed_list = list(range(first_seed, first_seed + checked("seeds", SmallCount, seeds)))
    conditions = Conditions(
        checked("steps", Annotated[int, Field(gt=0)], steps),
        checked("n_envs", Count, n_envs),
        checked("normalize", bool, normalize),
        as_stored("agent", agent),
        as_stored("options", options),
        as_stored("env_options", env_options),
    )
    axes = _names("envs", envs), _names("algos", algos), _names("strategies", strategies)
    arms = arms_of(*axes, as_stored("vary", vary))
    asked = Study(Path(out), conditions, [(arm, seed_list) for arm in arms])
    joined = asked.extended()
    if conditions.options and all(arm.strategy == BASELINE for arm in joined.arms):
        raise ValueError(f"the strategy {BASELINE!r} takes no options: drop {', '.join(conditions.options)}")
    with _callers_random_state():
        for arm in arms:
            if joined.missing([arm], seed_list):
                make_run(joined.settings(arm, first_seed)).close()  # a mistake shows before anything is stored

    with asked.opened() as study:
        cells = {}
        for arm, seed in study.missing(arms, seed_list):
            checkpoint, spec = study.path(arm, seed, ".checkpoint.zip"), gym.registry.get(arm.env)
            cells[Job(study.settings(arm, seed), Probe, checkpoint, checkpoint_every, spec)] = arm, seed
        run_all(list(cells), lambda job, outcome: study.keep(*cells[job], outcome), workers, scheduler, progress)
        found, own = report(out), {arm.run_name(seed) for arm, seed in cells.values()}
        return replace(found, failures={run: text for run, text in found.failures.items() if run in own})


@contextmanager
def _callers_random_state() -> Iterator[None]:
    """Building an SB3 algorithm seeds the global generators."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng():
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def _names(what: str, names: str | Sequence[str]) -> list[str]:
    return checked(what, Annotated[list[str], Field(min_length=1)], [names] if isinstance(names, str) else names)
