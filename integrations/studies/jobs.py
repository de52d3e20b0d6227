"""One run as a worker does it: resumed if it can be, reported on, and checkpointed."""

import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import gymnasium as gym
import torch
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.callbacks import BaseCallback

from .checkpoints import packed, resume
from .results import Result, versions
from .run import Run, make_run
from .settings import RunSettings

_REPORT_EVERY = 1.0  # seconds


class Probe(BaseCallback):
    """Watches a run, may stop it by returning False from ``_on_step``, and leaves what it saw in ``findings``."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.findings: dict[str, Any] = {}

    def _on_step(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Job:
    settings: RunSettings
    probe: Callable[[Run], Probe] = Probe
    checkpoint: Path | None = None  # on the machine that gave the command
    checkpoint_every: float = 300.0  # seconds
    spec: EnvSpec | None = None  # for an env that only the caller's process has registered


@dataclass(frozen=True)
class Failure:
    traceback: str


class Link(Protocol):
    """A worker's way to the command."""

    def report(self, steps: int) -> None: ...

    def load_checkpoint(self) -> bytes | None: ...

    def save_checkpoint(self, content: bytes) -> None: ...


def run_one(settings: RunSettings, probe: Callable[[Run], Probe] = Probe) -> Result:
    """Here and now."""
    return _run(Job(settings, probe), None)


def work(job: Job, link: Link) -> Result | Failure:
    torch.set_num_threads(1)
    try:
        if job.spec:
            gym.registry[job.spec.id] = job.spec
        return _run(job, link)
    except (Exception, SystemExit):
        return Failure(traceback.format_exc().encode(errors="backslashreplace").decode())  # of undecodable names


def _run(job: Job, link: Link | None) -> Result:
    run = make_run(job.settings)
    saved = link.load_checkpoint() if link and job.checkpoint else None
    if saved:
        resume(run, saved, job.checkpoint)
    probe = job.probe(run)
    run.learn([probe, _Keeper(run, job, link)] if link else [probe])
    return Result(job.settings, run.log, run.cpu_seconds, probe.findings, versions(), bool(saved))


class _Keeper(Probe):
    def __init__(self, run: Run, job: Job, link: Link) -> None:
        super().__init__(run)
        self.job, self.link = job, link
        self.saved_at = self.reported_at = time.monotonic()
        self.cpu_at_start, self.saved_steps = time.process_time(), run.log.steps

    def _on_step(self) -> bool:
        if time.monotonic() > self.reported_at + _REPORT_EVERY:
            self.link.report(self.run.log.steps)
            self.reported_at = time.monotonic()
        return True

    def _on_rollout_start(self) -> None:
        """Here the agent has learned from all that the log holds."""
        due = time.monotonic() > self.saved_at + self.job.checkpoint_every and self.run.log.steps > self.saved_steps
        if due and self.job.checkpoint:
            start = time.process_time()
            self.link.save_checkpoint(packed(self.run, self.run.cpu_seconds + start - self.cpu_at_start))
            self.run.cpu_seconds -= time.process_time() - start  # which is no cost of the strategy's
            self.saved_at, self.saved_steps = time.monotonic(), self.run.log.steps
