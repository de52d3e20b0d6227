"""Jobs on Dask Distributed. Progress, checkpoints and results all travel through the scheduler."""

import threading
import time
import uuid
import warnings
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Any

from explore_plugins.storage.files import replacing

from ..results import Result
from .jobs import Failure, Job
from .worker import work

try:
    import distributed
except ModuleNotFoundError:
    raise ModuleNotFoundError('a scheduler needs the dask extra: pip install ".[dask]"') from None

_PATIENCE = 60.0  # seconds without a sign of the command, after which a run gives up
_TRIES = 3  # starts of a run whose worker dies
_ONE_RUN = threading.Lock()  # SB3 seeds global generators, so two runs cannot share a process


class Abandoned(BaseException):
    """No fault of the run's, so it passes through ``work``."""


class _Link:
    """A job's corner of the scheduler's metadata."""

    def __init__(self, study: str, name: str) -> None:
        self.study = study
        self.name = name
        self.pulse = (None, 0.0)
        self.patience = _PATIENCE

    def count_start(self) -> None:
        client = self._client()
        key = [self.study, "starts", self.name]
        client.set_metadata(key, client.get_metadata(key, 0) + 1)

    def report(self, steps: int) -> None:
        client = self._client()
        client.set_metadata([self.study, "steps", self.name], steps)

    def load_checkpoint(self) -> bytes | None:
        return self._client().get_metadata([self.study, "checkpoints", self.name], None)

    def save_checkpoint(self, content: bytes) -> None:
        client = self._client()
        client.set_metadata([self.study, "checkpoints", self.name], content)
        client.set_metadata([self.study, "stamps", self.name], uuid.uuid4().hex)

    def _client(self) -> Any:
        """Dask cannot stop a running task, so the task stops itself once the command has gone."""
        client = distributed.get_client()
        beat = client.get_metadata([self.study, "beat"], None)
        if beat != self.pulse[0]:
            self.pulse = beat, time.monotonic()
        if beat is None or time.monotonic() > self.pulse[1] + self.patience:
            raise Abandoned
        return client


def _work_alone(job: Job, link: _Link) -> Result | Failure | None:
    """None if the command was silent for too long. Should it wake, it asks again."""
    with _ONE_RUN, suppress(Abandoned):
        link.count_start()
        return work(job, link)
    return None


def run_on_cluster(
    jobs: Sequence[Job], address: str, show: Callable[[int], None]
) -> Generator[tuple[Job, Result | Failure], None, None]:
    """As ``run_locally``. If a worker dies, Dask gives its job to another, which finds the latest checkpoint."""
    study = f"explore-plugins-{uuid.uuid4().hex}"
    stamps = dict[str, str]()
    spare_deaths = repeat(True, _TRIES * len(jobs) ** 2)  # which end a job that kills its worker before it starts
    with distributed.Client(address, timeout=10, set_as_default=False) as client:
        threads = client.nthreads().values()
        if not threads or max(threads) > 1:
            warnings.warn(
                "runs wait for workers, and each does one at a time: use `dask worker --nthreads 1`", stacklevel=2
            )

        def submit(name: str, job: Job) -> tuple[Job, Any]:
            return job, client.submit(_work_alone, job, _Link(study, name), pure=False)

        try:
            running = {}
            for index, job in enumerate(jobs):
                client.set_metadata([study, "beat"], time.time())
                if job.checkpoint and job.checkpoint.exists():
                    client.set_metadata([study, "checkpoints", str(index)], job.checkpoint.read_bytes())
                running[str(index)] = submit(str(index), job)
            while running:
                time.sleep(0.25)
                client.set_metadata([study, "beat"], time.time())
                for name, stamp in client.get_metadata([study, "stamps"], {}).items():
                    if name in running and stamps.get(name) != stamp:
                        stamps[name] = stamp
                        with replacing(running[name][0].checkpoint) as scratch:  # type: ignore[arg-type]
                            scratch.write_bytes(client.get_metadata([study, "checkpoints", name]))
                for name in [name for name, (_, future) in running.items() if future.done()]:
                    job, future = running.pop(name)
                    error = future.exception()
                    outcome = Failure(f"{type(error).__name__}: {error}") if error else future.result()
                    # Dask blames a worker's death on every task that was queued there, started or not.
                    starts = client.get_metadata([study, "starts", name], 0)
                    blameless = isinstance(error, distributed.KilledWorker) and starts < _TRIES
                    if outcome is None or (blameless and next(spare_deaths, None)):
                        running[name] = submit(name, job)
                        continue
                    yield job, outcome
                    client.set_metadata([study, "checkpoints", name], None)
                steps = client.get_metadata([study, "steps"], {})
                show(sum(steps.get(name, 0) for name in running))
        finally:
            with suppress(OSError):  # the scheduler itself may be what has gone
                client.set_metadata([study], {})
