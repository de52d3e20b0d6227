"""What the folders of runs, studies and suites share: a lock, and versioned JSON files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from explore_plugins.storage.files import check_header, header, replacing

from .json_values import dumps, loads

LOCK = ".lock"


def holds_other_files(folder: Path, manifest: str, *others: str) -> bool:
    """Beside our lock, and what a killed write of the manifest has left."""
    ours = LOCK, f".{Path(manifest).stem}.", *others
    return folder.exists() and any(not path.name.startswith(ours) for path in folder.iterdir())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(f"another command is at work in {folder}") from None
    with lock:
        yield


def write_json(path: Path, kind: str, version: int, content: dict[str, Any], indent: int | None = None) -> None:
    with replacing(path) as scratch:
        scratch.write_text(dumps(header(kind, version) | content, indent), encoding="utf-8")


def read_json(path: Path, kind: str, version: int) -> dict[str, Any]:
    try:
        plain = loads(path.read_text(encoding="utf-8"))
    except ValueError as error:
        advice = "delete it, and its run is done again" if kind == "study-result" else "restore it"
        raise ValueError(f"{path} is damaged ({error}): {advice}") from None
    check_header(path, plain, kind, version)
    return plain
