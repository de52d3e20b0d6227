"""An unfinished run in one file, from which it can go on."""

import copy
import io
import json
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from explore_plugins.data.trees import arrays_in, map_arrays
from explore_plugins.storage.files import check_header, header

from .episodes import Log

if TYPE_CHECKING:
    from .agent_run import Run

FORMAT_VERSION = 2


def packed(run: "Run", cpu_seconds: float) -> bytes:
    content = io.BytesIO()
    progress = {**header("run-checkpoint", FORMAT_VERSION), "log": vars(run.log), "cpu_seconds": cpu_seconds}
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        run.save_to_resume(Path(folder))
        archive.writestr("progress.json", json.dumps(progress))
        for path in Path(folder).iterdir():
            archive.write(path, path.name)
    return content.getvalue()


class Checkpointer(BaseCallback):
    """Hands a checkpoint to ``save`` every so many seconds."""

    def __init__(self, run: "Run", save: Callable[[bytes], None], every: float) -> None:
        super().__init__()
        self.run = run
        self.save = save
        self.every = every
        self.saved_at = time.monotonic()
        self.saved_steps = run.log.steps
        self.cpu_at_start = time.process_time()

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        """Here the agent has learned from all that the log holds."""
        if time.monotonic() > self.saved_at + self.every and self.run.log.steps > self.saved_steps:
            start = time.process_time()
            self.save(packed(self.run, self.run.cpu_seconds + start - self.cpu_at_start))
            self.run.cpu_seconds -= time.process_time() - start  # which is no cost of the strategy's
            self.saved_at = time.monotonic()
            self.saved_steps = self.run.log.steps


def resume(run: "Run", content: bytes, path: Path | None) -> None:
    """``path`` is where the checkpoint lies, for errors to name."""
    try:
        with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(io.BytesIO(content)) as archive:
            progress = json.loads(archive.read("progress.json"))
            check_header(path or "the checkpoint", progress, "run-checkpoint", FORMAT_VERSION)
            archive.extractall(folder)
            run.resume(Path(folder))
    except (OSError, MemoryError) as error:
        raise RuntimeError(
            f"unpacking {path} failed, with {type(error).__name__}: {error}. Keep it: make room in memory and in "
            f"{tempfile.gettempdir()}, and give the same command"
        ) from error
    except Exception as error:
        raise ValueError(f"cannot go on from {path}: delete it to start this run again ({error})") from error
    vars(run.log).update(vars(Log.from_plain(progress["log"])))
    run.cpu_seconds = progress["cpu_seconds"]


def filled_bytes(buffer: Any) -> int:
    """About what a replay buffer's transitions take."""
    return 2 * sum(array[: buffer.size()].nbytes for array in arrays_in(buffer.observations))


def trimmed(buffer: Any) -> Any:
    """A replay buffer without the slots that it has yet to fill."""
    twin = copy.copy(buffer)
    if not buffer.full:
        _map_slots(twin, buffer.buffer_size, lambda array: array[: buffer.pos + 1])
    return twin


def untrim(buffer: Any) -> None:
    """Fresh zeros take no memory until they are written."""

    def padded(array: np.ndarray) -> np.ndarray:
        whole = np.zeros((buffer.buffer_size, *array.shape[1:]), array.dtype)
        whole[: len(array)] = array
        return whole

    if len(buffer.dones) < buffer.buffer_size:
        _map_slots(buffer, len(buffer.dones), padded)


def _map_slots(buffer: Any, slots: int, change: Any) -> None:
    def changed(value: Any) -> Any:
        return change(value) if isinstance(value, np.ndarray) and value.shape[:2] == (slots, buffer.n_envs) else value

    for name, value in vars(buffer).items():
        if isinstance(value, np.ndarray | dict):
            setattr(buffer, name, map_arrays(changed, value))
