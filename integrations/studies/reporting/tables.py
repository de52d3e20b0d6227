"""Tables, for the terminal and for spreadsheets. Users' text stays text in both."""

import csv
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from explore_plugins.storage.files import replacing


def shown(value: float, form: str) -> str:
    return "" if math.isnan(value) else "never" if math.isinf(value) else format(value, form)


def tabulate(title: str, columns: Sequence[str], rows: list[list[str]]) -> str:
    table = Table(*columns, box=SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in rows:
        table.add_row(*map(Text, row))
    console = Console(width=1_000, color_system=None, force_jupyter=False)
    with console.capture() as capture:
        console.print(Text(title), table)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def write_csv(path: Path, columns: Sequence[str], rows: list[list[Any]]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *(map(_cell, row) for row in rows)])


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return "'" * (value[0] in "=+-@\t\r") + value  # never a formula
    return value if math.isfinite(value) else ""
