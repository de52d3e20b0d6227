"""One run as a worker does it: resumed if it can be, reported on, and checkpointed."""

import time
import traceback
from collections.abc import Callable

import gymnasium as gym
import torch
from stable_baselines3.common.callbacks import BaseCallback

from ..results import Result, versions
from ..settings import RunSettings
from ..training.agent_run import Run, make_run
from ..training.checkpoints import Checkpointer, packed, resume
from .jobs import Failure, Job, Link, Probe, Stopped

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
    watchers: list[BaseCallback] = [probe]
    if link:
        watchers.append(_Reporter(run, link))
    if link and job.checkpoint:
        watchers.append(Checkpointer(run, link.save_checkpoint, job.checkpoint_every))
    try:
        run.learn(watchers)
    except Stopped:
        if link and job.checkpoint:
            link.save_checkpoint(packed(run, run.cpu_seconds))
        raise
    probe.after_training()
    return Result(job.settings, run.log, run.cpu_seconds, probe.findings, versions(), bool(saved))


class _Reporter(Probe):
    def __init__(self, run: Run, link: Link) -> None:
        super().__init__(run)
        self.link = link
        self.reported_at = time.monotonic()

    def _on_step(self) -> bool:
        if time.monotonic() > self.reported_at + _REPORT_EVERY:
            self.link.report(self.run.log.steps)
            self.reported_at = time.monotonic()
        return True
