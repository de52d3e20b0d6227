"""A benchmark's results, as a committed CSV file with a row for each run."""

import csv
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from common import WORKERS

from explore_plugins.integrations.studies.results import Result
from explore_plugins.integrations.studies.workers.dispatch import run_all
from explore_plugins.integrations.studies.workers.jobs import Failure, Job

Key = tuple[str, str, int]  # the first three columns: a task, an arm and a seed


@dataclass(frozen=True)
class Record:
    path: Path

    def rows(self) -> list[dict[str, str]]:
        with self.path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def fill(self, jobs: dict[Key, Job], figures: Callable[[Result], Iterable[object]]) -> None:
        """Do the runs that have no row, and add each one's as it finishes."""
        done = {tuple(each.values())[:3] for each in self.rows()}
        keys = {job: key for key, job in jobs.items() if tuple(map(str, key)) not in done}

        def keep(job: Job, outcome: Result | Failure) -> None:
            if isinstance(outcome, Failure):
                sys.exit(outcome.traceback)
            with self.path.open("a", newline="", encoding="utf-8") as file:
                csv.writer(file, lineterminator="\n").writerow([*keys[job], *figures(outcome)])

        run_all(list(keys), keep, WORKERS)
