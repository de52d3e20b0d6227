"""Is SAC better off with a bonus that steers its actor, or with one in its rewards? It needs the suite extra.

It runs the families' SAC draws. Each run adds a row to runs/steering.csv, and a run that has a row is not done again.
The plain agent and `auto` are those of families.py. FAMILIES in the environment names those to run.
"""

from dataclasses import replace

import families
from common import header, main, row
from records import Record, chosen
from suite import figures

from explore_plugins.integrations.runs.jobs import Job

RECORD = Record("steering")
FAMILIES = ("mazes", "rare-rewards", "two-rewards", "dense")
ARMS = {
    "auto, critic=True": ("auto", {"critic": True}),
    "max-info": ("max-info", {}),
    "max-info, critic=False": ("max-info", {"critic": False}),
    "ensemble": ("ensemble", {}),
}


def steer() -> None:
    """each bonus on each SAC draw"""
    run(chosen("FAMILIES", FAMILIES), [label for label in ARMS if label != "ensemble"])


def rollouts() -> None:
    """imagined rollouts on the dense SAC draws"""
    run(["dense"], ["ensemble"])


def run(names: list[str], labels: list[str]) -> None:
    jobs = {}
    for task in families.draws(*names):
        if task.algo == "sac":
            for label in labels:
                strategy, options = ARMS[label]
                settings = replace(families.settings_of(task, strategy), options=options)
                jobs[task.family, label, task.draw] = Job(settings)
    RECORD.fill(jobs, figures)


def table() -> None:
    """on the draws that have been steered"""
    own = RECORD.rows()
    draws = {(each["family"], each["seed"]) for each in own}
    others = [each for each in families.RECORD.rows() if (each["family"], each["seed"]) in draws]
    scores = families.scores_of(own + others)
    names = [name for name in FAMILIES if any(family == name for family, _ in draws)]
    header("strategy", *names)
    for strategy in ("none", "auto", *ARMS):
        cells = [families.cell(scores.get((family, strategy))) for family in names]
        if any(cells):
            row(f"`{strategy}`", *cells)


if __name__ == "__main__":
    main(steer, rollouts, table)
