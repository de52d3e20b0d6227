"""The seed runner: many runs on the local cores, one thread each."""

import multiprocessing
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from stable_baselines3.common.callbacks import BaseCallback

from .episodes import Episode
from .run import Run, make_run
from .settings import RunSettings


class Probe(BaseCallback):
    """Watches a run, may stop it by returning False from ``_on_step``, and leaves what it saw in ``findings``."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.findings: dict[str, Any] = {}

    def _on_step(self) -> bool:
        return True


@dataclass(frozen=True)
class Result:
    settings: RunSettings
    episodes: list[Episode]
    cpu_seconds: float
    findings: dict[str, Any]


def run_one(settings: RunSettings, probe: Callable[[Run], Probe] = Probe) -> Result:
    run = make_run(settings)
    watcher = probe(run)
    run.learn([watcher])
    return Result(settings, run.log.episodes, run.cpu_seconds, watcher.findings)


def run_all(
    runs: Sequence[RunSettings], probe: Callable[[Run], Probe] = Probe, workers: int | None = None
) -> Iterator[Result]:
    """Each run's result, in order. By default there is one worker a core."""
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), torch.set_num_threads, (1,))
    try:
        yield from pool.map(partial(run_one, probe=probe), runs)
    finally:
        pool.shutdown(cancel_futures=True)
