"""The seed runner, behind studies and benchmarks alike."""

from collections.abc import Callable, Sequence
from contextlib import closing

from tqdm.auto import tqdm

from ..results import Result
from .jobs import Failure, Job
from .local import run_locally


def run_all(
    jobs: Sequence[Job],
    keep: Callable[[Job, Result | Failure], object],
    workers: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> None:
    """Hand ``keep`` each job's outcome as it comes. However this ends, the workers stop."""
    if not jobs:
        return
    done: list[int] = []
    total = sum(job.settings.steps for job in jobs)
    with tqdm(total=total, unit="step", unit_scale=True, disable=not progress, mininterval=1) as bar:

        def show(under_way: int) -> None:
            bar.set_postfix_str(f"{len(done)} of {len(jobs)} runs", refresh=False)
            bar.update(min(sum(done) + under_way, total) - bar.n)

        if scheduler:
            from .cluster import run_on_cluster  # which needs the extra

            outcomes = run_on_cluster(jobs, scheduler, show)
        else:
            outcomes = run_locally(jobs, workers, show)
        with closing(outcomes):
            for job, outcome in outcomes:
                keep(job, outcome)
                done.append(job.settings.steps)
