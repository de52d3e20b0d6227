"""The record of times and memory, runs/costs.csv.

A script measures and prints its figures whenever it is run. It records only those that have no row yet.
"""

import json
from typing import Any

from common import row
from records import Record

RECORD = Record("costs")


def report(part: str, arm: str, settings: dict[str, Any], **figures: float) -> None:
    rounded = {name: float(f"{value:.4g}") for name, value in figures.items()}
    row(arm, *(f"{name} {value:g}" for name, value in rounded.items()))
    if not RECORD.has(key := (part, arm, 0)):
        RECORD.add(key, [json.dumps(rounded)], settings)


def recorded(part: str) -> dict[str, dict[str, float]]:
    """Each arm's figures."""
    return {each["arm"]: json.loads(each["figures"]) for each in RECORD.rows() if each["part"] == part}
