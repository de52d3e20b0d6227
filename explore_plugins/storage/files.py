"""Files that are versioned, and written atomically."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` once it is wholly written."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.{uuid.uuid4().hex}{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def header(kind: str, version: int) -> dict[str, Any]:
    return {"format": f"explore-plugins/{kind}", "version": version}


def check_header(path: PathLike, data: Any, kind: str, version: int) -> None:
    """Refuse a file of another kind, or from a later release."""
    if not isinstance(data, dict) or data.get("format") != f"explore-plugins/{kind}":
        raise ValueError(f"{path} is not an explore-plugins {kind} file")
    if data.get("version") not in range(1, version + 1):
        raise ValueError(
            f"{path} has format version {data.get('version')}, and this release reads up to {version}: "
            "upgrade explore-plugins"
        )
