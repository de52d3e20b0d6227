"""The run folder: what ``explore-plugins train`` leaves behind."""

import csv
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from explore_plugins.storage.files import replacing

from ..folders import LOCK, read_json, write_json
from ..json_values import as_version_1
from ..reporting.plots import plot_diagnostics, plot_learning_curve
from ..results import versions
from ..settings import VERSION_1, RunSettings
from .agent_run import Run
from .checkpoints import packed, resume
from .definition import Definition, first_change
from .episodes import Episode

FORMAT_VERSION = 2
CHECKPOINT = "checkpoint.zip"


@dataclass(frozen=True)
class StoredRun:
    settings: RunSettings
    versions: dict[str, str]
    finished: bool
    episodes: list[Episode]


def usable_settings(folder: Path, settings: RunSettings) -> RunSettings:
    """A folder must be new or empty, or hold this very run, short of these steps.

    A run that goes on keeps the defaults that it began with.
    """
    if not folder.exists() or (folder.is_dir() and all(path.name == LOCK for path in folder.iterdir())):
        return settings
    taken = f"{folder} already exists, and a run is never overwritten: choose another --out"
    if not (folder / "run.json").is_file():
        raise FileExistsError(taken)
    manifest = _read_manifest(folder)
    stored = RunSettings(**VERSION_1 | manifest["settings"])
    if manifest["finished"] and settings.steps <= manifest["steps_done"]:
        raise FileExistsError(f"{taken}, or go on from its {manifest['steps_done']:,} steps with a larger --steps")
    if not manifest["finished"] and manifest["steps_done"] and not (folder / CHECKPOINT).exists():
        raise FileExistsError(f"{taken}. It is unfinished, but has no {CHECKPOINT} to go on from")
    if stored.defaults_version == 1:
        settings = RunSettings(**as_version_1(asdict(settings)) | VERSION_1)
    if settings.steps > manifest["steps_done"]:
        stored = replace(stored, steps=settings.steps)
    for name, value in vars(stored).items():
        if (wanted := getattr(settings, name)) != value:
            raise FileExistsError(f"{taken}. To go on with it, keep {name} = {value!r}, not {wanted!r}")
    return settings


def start(folder: Path, run: Run) -> None:
    """Begin a run in a folder whose lock is held, or take up the one that is there."""
    usable_settings(folder, run.settings)
    definitions = dict(zip(("the env", "the algorithm", "the strategy"), run.definitions(), strict=True))
    checkpoint = folder / CHECKPOINT
    if not (checkpoint.exists() or (folder / "episodes.csv").exists()):
        _write_manifest(folder, run, finished=False, definitions=definitions)
        return
    if changed := first_change(_definitions(folder), definitions):
        raise ValueError(f"in the run in {folder}, {changed}. To go on, restore that; or choose another --out")
    if checkpoint.exists():
        resume(run, checkpoint.read_bytes(), checkpoint)
    else:
        _resume_finished(folder, run)


def _resume_finished(folder: Path, run: Run) -> None:
    manifest = _read_manifest(folder)
    run.resume(folder)
    run.cpu_seconds = manifest.get("cpu_seconds", 0.0)
    run.log.steps = manifest["steps_done"]
    run.log.episodes = read(folder).episodes
    run.log.first_reward = manifest.get("first_reward")
    run.log.diagnostics = manifest.get("diagnostics", {})


def store(folder: Path, run: Run) -> None:
    """A finished run, in a new folder."""
    _write_manifest(folder, run, finished=False, definitions={})
    finish(folder, run, finished=True, with_replay=False)


def save_checkpoint(folder: Path, content: bytes) -> None:
    with replacing(folder / CHECKPOINT) as path:
        path.write_bytes(content)


def finish(folder: Path, run: Run, finished: bool, with_replay: bool = True) -> None:
    """Store all that the run has reached, with what matters most first, since whatever stopped it may not wait."""
    if not finished:
        save_checkpoint(folder, packed(run, run.cpu_seconds))
    with replacing(folder / "episodes.csv") as path, path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([Episode._fields, *run.log.episodes])
    if finished and with_replay:
        run.save_finished(folder)
    else:
        run.save(folder)
    _write_manifest(folder, run, finished, _definitions(folder))
    if finished:
        (folder / CHECKPOINT).unlink(missing_ok=True)
    with replacing(folder / "curve.png") as path:
        plot_learning_curve(run.settings, run.log.episodes, path)
    if run.log.bonus:
        with replacing(folder / "diagnostics.png") as path:
            plot_diagnostics(run.log, path)


def read(folder: Path) -> StoredRun:
    if not (folder / "run.json").exists():
        raise FileNotFoundError(f"{folder} holds no stored run: `train` makes one, and so does `compare --keep-agents`")
    manifest = _read_manifest(folder)
    with (folder / "episodes.csv").open(newline="", encoding="utf-8") as file:
        episodes = [
            Episode(int(row["step"]), float(row["reward"]), int(row["length"]), row["terminated"] == "True")
            for row in csv.DictReader(file)
        ]
    settings = RunSettings(**VERSION_1 | manifest["settings"])
    return StoredRun(settings, manifest["versions"], manifest["finished"], episodes)


def _read_manifest(folder: Path) -> dict[str, Any]:
    return read_json(folder / "run.json", "run", FORMAT_VERSION)


def _definitions(folder: Path) -> dict[str, Definition]:
    return _read_manifest(folder).get("definitions", {})


def _write_manifest(folder: Path, run: Run, finished: bool, definitions: dict[str, Definition]) -> None:
    manifest = {
        "settings": asdict(run.settings),
        "versions": versions(),
        "finished": finished,
        "steps_done": run.log.steps,
        "cpu_seconds": round(run.cpu_seconds, 2),
        "first_reward": run.log.first_reward,
        "bonus": run.log.bonus,
        "advice": run.log.advice,
        "diagnostics": run.log.diagnostics,
        "definitions": definitions,
    }
    write_json(folder / "run.json", "run", FORMAT_VERSION, manifest, indent=2)
