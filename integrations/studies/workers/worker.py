"""One run as a worker does it: resumed if it can be, reported on, and checkpointed."""

import time
import traceback
from collections.abc import Callable

import gymnasium as gym
import torch

from ..results import Result, versions
from ..settings import RunSettings
from ..training.agent_run import Run, make_run
from ..training.checkpoints import packed, resume
from .jobs import Failure, Job, Link, Probe

_REPORT_EVERY = 1.0  # seconds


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
        self.job = job
        self.link = link
        self.saved_at = self.reported_at = time.monotonic()
        self.cpu_at_start = time.process_time()
        self.saved_steps = run.log.steps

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
            self.saved_at = time.monotonic()
            self.saved_steps = self.run.log.steps
