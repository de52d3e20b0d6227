"""One run, shown as it goes and stored in a folder."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
from tqdm import tqdm

from explore_plugins.options import NonNegative, checked

from . import folder
from .agent_run import Run, make_run
from .driver import Link, drive
from .episodes import Episode
from .folders import dumps, locked_for_a_run
from .jobs import Job
from .settings import RunSettings

_RECENT = 20  # episodes in the return that is shown


def train(settings: RunSettings, out: Path, progress: bool = True, checkpoint_every: float = 300.0) -> str:
    """Train, store the run in ``out``, and return a summary. A run that stops early can go on."""
    checkpoint_every = checked("checkpoint_every", NonNegative, checkpoint_every)
    dumps(asdict(settings))  # so that a setting which cannot be stored fails now
    run = make_run(folder.usable_settings(out, settings))
    with locked_for_a_run(out):
        folder.usable_settings(out, run.settings)  # again, now that no other command can change the folder
        if folder.is_complete(out, run.settings):
            where = f"already saved in {out}"
            if not settings.dataset:
                where += ". To train on, give a larger --steps"
        else:
            where = f"saved in {out}"
            with tqdm(total=settings.steps, unit="step", disable=not progress, delay=0.5) as bar:
                job = Job(run.settings, checkpoint=out, checkpoint_every=checkpoint_every)
                drive(run, job, _FolderLink(out, run, bar))
        stored = folder.read(out)
    if settings.dataset:
        return f"{settings.strategy}: fitted to the {stored.steps:,} steps of {settings.dataset}; {where}"
    return f"{settings.strategy}: {_recent_return(stored.episodes)} after {stored.steps:,} steps; {where}"


def _recent_return(episodes: list[Episode]) -> str:
    recent = [episode.reward for episode in episodes[-_RECENT:]]
    if not recent:
        return "no episode ended"
    return f"mean return {np.mean(recent):.4g} in the last {len(recent)} episodes"


class _FolderLink(Link):
    saves_after_error = True

    def __init__(self, out: Path, run: Run, bar: tqdm) -> None:
        self.out = out
        self.log = run.log
        self.bar = bar

    def restore(self, run: Run) -> None:
        self.beginning = folder.take_up(self.out, run)

    def report(self, steps: int) -> None:
        self.bar.set_postfix_str(_recent_return(self.log.episodes), refresh=False)
        self.bar.update(min(steps, self.bar.total) - self.bar.n)

    def save(self, run: Run) -> None:
        folder.store(self.out, run, self.beginning, finished=False)

    def finish(self, run: Run) -> None:
        folder.store(self.out, run, self.beginning, finished=True)
        self.report(run.log.steps)
