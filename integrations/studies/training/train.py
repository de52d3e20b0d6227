"""One run, shown as it goes and stored in a folder."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from tqdm import tqdm

from explore_plugins.options import NonNegative, checked

from ..folders import LOCK, locked
from ..settings import RunSettings
from . import folder
from .agent_run import Run, make_run
from .checkpoints import Checkpointer

_RECENT = 20  # episodes in the return that is shown


def train(settings: RunSettings, out: Path, progress: bool = True, checkpoint_every: float = 300.0) -> str:
    """Train, store the run in ``out``, and return a summary. A run that stops early is stored, and can go on."""
    checkpoint_every = checked("checkpoint_every", NonNegative, checkpoint_every)
    run = make_run(folder.usable_settings(out, settings))
    with locked(out):
        try:
            folder.start(out, run)
            _learn(run, out, progress, checkpoint_every)
        finally:
            with suppress(OSError):  # Windows has its own way of removing it
                (out / LOCK).unlink()
    return f"{settings.strategy}: {_recent_return(run)} after {run.log.steps:,} steps; saved in {out}"


def _learn(run: Run, out: Path, progress: bool, checkpoint_every: float) -> None:
    finished = False
    try:
        with tqdm(total=run.settings.steps, unit="step", disable=not progress, delay=0.5, mininterval=0.5) as bar:
            run.learn([_Progress(run, bar), Checkpointer(run, partial(folder.save_checkpoint, out), checkpoint_every)])
        finished = True
    finally:
        if run.log.steps:
            _store(run, out, finished)
        else:  # nothing to keep, and the corrected command can have the same --out
            (out / "run.json").unlink()


def _store(run: Run, out: Path, finished: bool) -> None:
    try:
        folder.finish(out, run, finished)
    except KeyboardInterrupt:  # the run is over, so all that a stop could do now is lose it
        folder.finish(out, run, finished)


def _recent_return(run: Run) -> str:
    recent = [episode.reward for episode in run.log.episodes[-_RECENT:]]
    return f"mean return {np.mean(recent):.4g} in the last {len(recent)} episodes" if recent else "no episode ended"


class _Progress(BaseCallback):
    def __init__(self, run: Run, bar: tqdm) -> None:
        super().__init__()
        self.run = run
        self.bar = bar
        self.shown = 0

    def _on_step(self) -> bool:
        if len(self.run.log.episodes) != self.shown:
            self.shown = len(self.run.log.episodes)
            self.bar.set_postfix_str(_recent_return(self.run), refresh=False)
        self.bar.update(min(self.run.log.steps, self.bar.total) - self.bar.n)
        return True
