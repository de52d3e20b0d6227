"""The run folder: what ``explore-plugins train`` leaves behind."""

import csv
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from explore_plugins.checkpoint import check_header, header, replacing

from .episodes import Episode
from .plots import plot_learning_curve
from .results import versions
from .run import Run
from .settings import RunSettings

FORMAT_VERSION = 1


@dataclass(frozen=True)
class StoredRun:
    settings: RunSettings
    versions: dict[str, str]
    finished: bool
    episodes: list[Episode]


def require_free(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise FileExistsError(f"{folder} already exists, and a run is never overwritten: choose another --out")


def start(folder: Path, run: Run) -> None:
    """Claim a folder for a run. Of two commands that race for it, one fails."""
    manifest = _manifest(run, finished=False)
    require_free(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "run.json").open("x", encoding="utf-8") as file:
        file.write(manifest)


def finish(folder: Path, run: Run, finished: bool) -> None:
    """Store all that the run has reached."""
    with replacing(folder / "episodes.csv") as path, path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([Episode._fields, *run.log.episodes])
    run.save(folder)
    with replacing(folder / "curve.png") as path:
        plot_learning_curve(run.settings, run.log.episodes, path)
    with replacing(folder / "run.json") as path:
        path.write_text(_manifest(run, finished), encoding="utf-8")


def read(folder: Path) -> StoredRun:
    manifest = json.loads((folder / "run.json").read_text(encoding="utf-8"))
    check_header(folder / "run.json", manifest, "run", FORMAT_VERSION)
    with (folder / "episodes.csv").open(newline="", encoding="utf-8") as file:
        episodes = [
            Episode(int(row["step"]), float(row["reward"]), int(row["length"]), row["terminated"] == "True")
            for row in csv.DictReader(file)
        ]
    return StoredRun(RunSettings(**manifest["settings"]), manifest["versions"], manifest["finished"], episodes)


def _manifest(run: Run, finished: bool) -> str:
    manifest = {
        **header("run", FORMAT_VERSION),
        "settings": asdict(run.settings),
        "versions": versions(),
        "finished": finished,
        "steps_done": run.log.steps,
        "cpu_seconds": round(run.cpu_seconds, 2),
    }
    return json.dumps(manifest, indent=2) + "\n"
