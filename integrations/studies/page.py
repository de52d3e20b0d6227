"""A study's page: one HTML file that needs nothing else."""

import base64
import io
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
from matplotlib.figure import Figure

from explore_plugins.checkpoint import replacing

from .plots import Runs, bonus_curves, learning_curves, visitation_maps
from .store import Study


class Section(NamedTuple):
    title: str
    rows: list[list[str]]
    runs: Runs


def write_page(
    study: Study, columns: Sequence[str], sections: list[Section], notes: list[str], failures: dict[str, str]
) -> None:
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    page = jinja2.Template(source, autoescape=True, undefined=jinja2.StrictUndefined).render(
        name=study.folder.resolve().name,
        conditions={key: json.dumps(value) for key, value in vars(study.conditions).items() if value != {}},
        columns=columns,
        sections=[(section, _pictures(section.runs)) for section in sections],
        notes=notes,
        failures=failures,
    )
    with replacing(study.folder / "report.html") as path:
        path.write_text(page, encoding="utf-8")


def _pictures(runs: Runs) -> dict[str, str]:
    figures = {"returns": learning_curves(runs), "bonus": bonus_curves(runs), "places": visitation_maps(runs)}
    return {name: _inline(figure) for name, figure in figures.items() if figure}


def _inline(figure: Figure) -> str:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
