"""A study as a table, a CSV file and a page."""

import csv
import math
import os
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from explore_plugins.checkpoint import replacing

from .design import Arm
from .jobs import Failure
from .page import Section, write_page
from .results import Result
from .settings import BASELINE
from .store import Study
from .summary import ENOUGH_SEEDS, Summary, first_rewards, only_costs, summarise

COLUMNS = "strategy", "seeds", "final return", "95% interval", "P(beats none)", "verdict", "first reward", "CPU s"
_CSV_COLUMNS = (
    "env",
    "algo",
    "strategy",
    "seed",
    "final_return",
    "mean_return",
    "first_reward",
    "cpu_seconds",
    "resumed",
)


@dataclass(frozen=True)
class Report:
    """``print`` shows its tables."""

    rows: list[Summary]
    notes: list[str]
    failures: dict[str, str]  # a run's name -> its traceback

    def __str__(self) -> str:
        console = Console(width=1_000, color_system=None, force_jupyter=False)
        with console.capture() as capture:
            for (env, algo), rows in _by_task(self.rows).items():
                table = Table(*COLUMNS, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
                for row in rows:
                    table.add_row(*map(Text, _cells(row)))
                console.print(Text(f"{env}, {algo}"), table)
        return "\n".join([*(line.rstrip() for line in capture.get().splitlines()), *self.notes])


def report(folder: str | os.PathLike[str]) -> Report:
    """Summarise a study as far as it has got, and write ``results.csv`` and ``report.html`` into its folder."""
    study = Study.read(Path(folder))
    outcomes = [(arm, seed, study.outcome(arm, seed)) for arm, seeds in study.plan for seed in seeds]
    finished = [(arm, outcome) for arm, _, outcome in outcomes if isinstance(outcome, Result)]
    failures = {arm.run_name(seed): found.traceback for arm, seed, found in outcomes if isinstance(found, Failure)}
    firsts: dict[int, float] = {}  # by id of the result
    remarks = []
    for env in dict.fromkeys(arm.env for arm in study.arms):
        task = [result for arm, result in finished if arm.env == env]
        firsts.update(zip(map(id, task), first_rewards(task), strict=True))
        if only_costs(task):
            remarks.append(f"{env} only ever costs, so its first reward is the first ending before a time limit.")

    def results_of(wanted: Arm) -> list[Result]:
        return [result for arm, result in finished if arm == wanted]

    rows, sections = [], []
    for (env, algo), arms in _by_task(study.arms).items():
        baseline, runs = results_of(Arm(env, algo, BASELINE)), {arm.label: results_of(arm) for arm in arms}
        own = []
        for arm in arms:
            results, failed = runs[arm.label], sum(a == arm and isinstance(found, Failure) for a, _, found in outcomes)
            own.append(summarise(arm, results, baseline, [firsts[id(run)] for run in results], failed))
        rows += own
        sections.append(Section(f"{env}, {algo}", list(map(_cells, own)), runs))
    notes = _notes(rows, [result for _, result in finished], len(failures), len(outcomes)) + remarks
    with replacing(study.folder / "results.csv") as path, path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([_CSV_COLUMNS, *(_csv_row(arm, run, firsts[id(run)]) for arm, run in finished)])
    write_page(study, COLUMNS, sections, notes, failures)
    return Report(rows, notes, failures)


def _by_task(items: list[Any]) -> dict[tuple[str, str], list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[item.env, item.algo].append(item)
    return groups


def _cells(row: Summary) -> list[str]:
    def shown(value: float, form: str) -> str:
        return "" if math.isnan(value) else "never" if math.isinf(value) else format(value, form)

    bounds = "" if math.isnan(row.low) else f"{row.low:.4g} to {row.high:.4g}"
    figures = shown(row.iqm, ".4g"), bounds, shown(row.beats_baseline, ".2f"), row.verdict
    seeds = f"{row.seeds} ({row.failed} failed)" if row.failed else str(row.seeds)
    return [row.strategy, seeds, *figures, shown(row.first_reward, ",.0f"), shown(row.cpu_seconds, ",.1f")]


def _csv_row(arm: Arm, result: Result, first_reward: float) -> list[Any]:
    returns = [episode.reward for episode in result.episodes]
    mean = sum(returns) / len(returns) if returns else math.nan
    figures = [value if math.isfinite(value) else "" for value in (result.final_mean(), mean, first_reward)]
    texts = ["'" * (text[0] in "=+-@\t\r") + text for text in (arm.env, arm.algo, arm.label)]  # never a formula
    return [*texts, result.settings.seed, *figures, round(result.cpu_seconds, 2), result.resumed]


def _notes(rows: list[Summary], results: list[Result], failed: int, planned: int) -> list[str]:
    silent = sum(not math.isfinite(result.final_mean()) for result in results)
    resumed = sum(result.resumed for result in results)
    beyond = sum(result.log.steps > 1.1 * result.settings.steps for result in results)
    missing = planned - failed - len(results)
    notes = {
        f"There are too few seeds to tell: run at least {ENOUGH_SEEDS} an arm, and better 10.": any(
            row.seeds + row.failed < ENOUGH_SEEDS for row in rows
        ),
        "'cannot tell' means that chance could explain the difference: more seeds may settle it.": any(
            row.verdict == "cannot tell" for row in rows
        ),
        f"{failed} of {planned} runs failed, and are left out. A command that asks for them tries again.": failed,
        f"{missing} of {planned} runs are not done yet.": missing,
        f"{silent} of {planned} runs finished no episode, or have no finite return, and are left out.": silent,
        f"{beyond} of {planned} runs went over a tenth past the budget, to end a rollout: shorten n_steps.": beyond,
        f"{resumed} of {planned} runs went on from a checkpoint, so a rerun would differ in detail.": resumed,
        "The runs used different versions of some packages.": any(r.versions != results[0].versions for r in results),
    }
    return [note for note, applies in notes.items() if applies]
