"""Which strategy helps on a task?"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import gymnasium as gym
from pydantic import Field

from explore_plugins.options import Count, NonNegative, Seed, SmallCount, checked

from .design import Conditions, arms_of, as_stored
from .jobs import Job, Probe
from .reporting import Report, report
from .run import make_run
from .seeds import run_all
from .settings import RunSettings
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
    asked = Study(Path(out), conditions, arms, seed_list)
    every_arm = asked.extended().arms
    for arm in arms:
        if asked.missing([arm], seed_list):
            make_run(
                conditions.settings(arm, first_seed, every_arm)
            ).close()  # a mistake shows before anything is stored

    with asked.opened() as study:
        cells = {}
        for arm, seed in study.missing(arms, seed_list):
            settings, checkpoint = conditions.settings(arm, seed, every_arm), study.path(arm, seed, ".checkpoint.zip")
            cells[Job(settings, Probe, checkpoint, checkpoint_every, gym.registry.get(arm.env))] = arm, seed
        run_all(list(cells), lambda job, outcome: study.keep(*cells[job], outcome), workers, scheduler, progress)
        return report(out)


def _names(what: str, names: str | Sequence[str]) -> list[str]:
    return checked(what, Annotated[list[str], Field(min_length=1)], [names] if isinstance(names, str) else names)
