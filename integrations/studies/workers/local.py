"""Jobs on this machine's cores."""

import ctypes
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any

import loky
import psutil
from tqdm import tqdm

from explore_plugins.storage.files import replacing

from ..plain_warnings import show_warnings_plainly
from ..results import Result
from .jobs import Failure, Job, Stopped
from .worker import work

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_GRACE = 5.0  # seconds in which a stopped run may write its checkpoint
_PR_SET_PDEATHSIG = 1
_reports: Any = None  # a worker's queue to the command
_stop_requests: Any = None  # its pipe from the command


class _Slot:
    """One worker in a pool of its own, so that a crash takes down no other run."""

    def __init__(self) -> None:
        self.reports = loky.backend.get_context().SimpleQueue()
        requests, self.stop_requests = loky.backend.get_context().Pipe(duplex=False)
        self.steps = 0
        self.pool = loky.ProcessPoolExecutor(
            1, initializer=_start, initargs=(self.reports, requests, os.getpid()), env=_ONE_THREAD
        )

    def latest_steps(self) -> int:
        while not self.reports.empty():
            self.steps = self.reports.get()
        return self.steps

    def stop(self) -> None:
        self.pool.shutdown(kill_workers=True)


class _Link:
    def __init__(self, job: Job) -> None:
        self.path: Any = job.checkpoint

    def report(self, steps: int) -> None:
        if _stop_requests.poll():
            raise Stopped
        _reports.put(steps)

    def load_checkpoint(self) -> bytes | None:
        return self.path.read_bytes() if self.path.exists() else None

    def save_checkpoint(self, content: bytes) -> None:
        with replacing(self.path) as scratch:
            scratch.write_bytes(content)


def run_locally(
    jobs: Sequence[Job], workers: int | None, show: Callable[[int], None]
) -> Generator[tuple[Job, Result | Failure], None, None]:
    """Each outcome as it comes. ``show`` is told the steps of the runs under way."""
    waiting = list(reversed(jobs))
    running = dict[Future, tuple[Job, _Slot]]()
    slots = [_Slot() for _ in range(min(workers or loky.cpu_count(), len(jobs)))]
    try:
        while waiting or running:
            for slot in set(slots) - {slot for _, slot in running.values()}:
                if waiting:
                    slot.latest_steps()  # of the last job
                    job = waiting.pop()
                    slot.steps = 0
                    running[slot.pool.submit(work, job, _Link(job))] = job, slot
            for future in wait(running, 0.5, FIRST_COMPLETED).done:
                job, slot = running.pop(future)
                if isinstance(future.exception(), loky.BrokenProcessPool):
                    slot.stop()
                    slots[slots.index(slot)] = _Slot()
                    yield job, Failure(f"the worker died: {future.exception()}")
                else:
                    yield job, future.result()
            show(sum(slot.latest_steps() for _, slot in running.values()))
    except KeyboardInterrupt:
        for slot in slots:
            slot.stop_requests.send(True)
        wait([future for future, (job, _) in running.items() if job.checkpoint], _GRACE)
        raise
    finally:
        for slot in slots:
            slot.stop()


def _start(reports: Any, stop_requests: Any, parent: int) -> None:
    global _reports, _stop_requests
    _reports = reports
    _stop_requests = stop_requests
    show_warnings_plainly()
    for stop in (signal.SIGINT, signal.SIGTERM):  # which reach the whole process group; the command stops us
        signal.signal(stop, lambda *_: None)
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a killed worker would leak
    if sys.platform == "linux":  # the kernel can end a worker whose env hangs while it holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()


def _die_with(parent: int) -> None:
    """Even if it is killed, and can tell us nothing."""
    try:
        command = psutil.Process(parent)
        while command.is_running() and command.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    finally:
        os._exit(1)
