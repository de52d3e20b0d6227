"""A suite as two tables, a CSV file and a page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..reporting.page import inline, render_page
from ..reporting.plots import Runs, suite_curves
from ..reporting.reports import Report, finished_runs, study_report
from ..reporting.tables import shown, tabulate, write_csv
from ..study import MANIFEST as STUDY_MANIFEST
from ..study import Study
from .folder import read_tasks
from .scores import SuiteScore, TaskScore, suite_scores, task_scores
from .tasks import TASKS, SuiteTask

OVERALL_COLUMNS = "strategy", "exploration tasks solved", "P(beats none)", "95% interval", "harmed"
TASK_COLUMNS = "task", "agent", "strategy", "seeds", "final return", "solved", "gain kept", "P(beats none)", "harmed"
_ENOUGH_SEEDS = 5
_CSV_COLUMNS = "task", "strategy", "seed", "final_return", "cpu_seconds", "warnings"


@dataclass(frozen=True)
class SuiteReport:
    """``print`` shows its tables."""

    tasks: list[SuiteTask]
    rows: list[TaskScore]
    overall: list[SuiteScore]
    notes: list[str]
    failures: dict[str, str]  # a run's name -> its traceback

    def tables(self) -> dict[str, tuple[Sequence[str], list[list[str]]]]:
        tasks = {task.name: task for task in self.tasks}
        return {
            "By task": (TASK_COLUMNS, [_task_cells(tasks[row.task], row) for row in self.rows]),
            "Over the suite": (OVERALL_COLUMNS, [_overall_cells(score) for score in self.overall]),
        }

    def __str__(self) -> str:
        return "\n".join([*(tabulate(title, *table) for title, table in self.tables().items()), *self.notes])


def suite_report(folder: Path) -> SuiteReport:
    """Summarise a suite as far as it has got, and write its files, and those of each task's study."""
    tasks = [task for task in read_tasks(folder) if (folder / task.name / STUDY_MANIFEST).exists()]
    studies = {task.name: Study.read(folder / task.name) for task in tasks}
    reports = {name: study_report(study) for name, study in studies.items()}
    runs = {name: finished_runs(study) for name, study in studies.items()}
    returns = {name: _final_returns(arms) for name, arms in runs.items()}
    rows = task_scores(tasks, returns)
    failures = {f"{name}: {run}": text for name, found in reports.items() for run, text in found.failures.items()}
    failed = [(name, row.strategy) for name, found in reports.items() for row in found.rows for _ in range(row.failed)]
    found = SuiteReport(tasks, rows, suite_scores(rows, returns, failed), _notes(tasks, rows, reports), failures)

    csv_rows = [
        [name, label, run.settings.seed, run.final_mean(), round(run.cpu_seconds, 2), len(run.log.advice)]
        for name, arms in runs.items()
        for label, results in arms.items()
        for run in results
    ]
    write_csv(folder / "results.csv", _CSV_COLUMNS, csv_rows)
    curves = suite_curves(runs)
    render_page(
        "suite.html",
        folder,
        tables=found.tables(),
        tasks=list(studies),
        curves=curves and inline(curves),
        notes=found.notes,
        failures=failures,
    )
    return found


def _final_returns(arms: Runs) -> dict[str, list[float]]:
    finals = {label: [run.final_mean() for run in results] for label, results in arms.items()}
    return {label: [value for value in values if math.isfinite(value)] for label, values in finals.items()}


def _task_cells(task: SuiteTask, row: TaskScore) -> list[str]:
    return [
        task.name + " *" * task.held_out,
        task.algo + ", norm_reward" * task.normalize_reward,
        row.strategy,
        str(row.seeds),
        shown(row.mean_return, ".4g"),
        shown(row.solved, ".0f"),
        shown(row.gain_kept, ".0%"),
        shown(row.beats_baseline, ".2f"),
        "yes" * row.harmed,
    ]


def _overall_cells(score: SuiteScore) -> list[str]:
    compared = not math.isnan(score.beats_baseline)
    return [
        score.strategy,
        f"{score.solved} of {score.exploration_tasks}",
        shown(score.beats_baseline, ".2f"),
        "" if math.isnan(score.low) else f"{score.low:.2f} to {score.high:.2f}",
        (", ".join(score.harmed) or f"none of {score.tasks}") * compared,
    ]


def _notes(tasks: list[SuiteTask], rows: list[TaskScore], reports: dict[str, Report]) -> list[str]:
    notes = ["* No default was tuned on this task."] if any(task.held_out for task in tasks) else []
    if left_out := [task.name for task in TASKS if task.name not in reports]:
        notes.append(f"This is a part of the suite. It leaves out {', '.join(left_out)}.")
    if rows and (fewest := min(row.seeds for row in rows)) < _ENOUGH_SEEDS:
        notes.append(f"Some rows rest on {fewest} seed(s). Under {_ENOUGH_SEEDS}, solved and harmed are often luck.")
    return notes + [f"{name}: {note}" for name, found in reports.items() for note in found.cautions]
