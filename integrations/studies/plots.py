"""Pictures of runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .episodes import Episode
from .results import Result
from .settings import RunSettings
from .summary import interval, iqm

Runs = dict[str, list[Result]]  # by an arm's label
_BINS = 40


def plot_learning_curve(settings: RunSettings, episodes: Sequence[Episode], path: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    title = f"{settings.env}: {settings.algo} with {settings.strategy}, seed {settings.seed}"
    axes.set_title(title, parse_math=False)
    axes.set(xlabel="environment steps", ylabel="the task's return")
    if episodes:
        steps, returns = np.array([(episode.step, episode.reward) for episode in episodes]).T
        window = max(1, len(returns) // 20)
        axes.plot(steps, returns, ".", alpha=0.3, markersize=3, label="episode")
        smooth = np.convolve(returns, np.full(window, 1 / window), "valid")
        axes.plot(steps[window - 1 :], smooth, color="C0", label=f"mean of the last {window}")
        axes.legend()
    else:
        axes.text(0.5, 0.5, "no episode ended", ha="center", transform=axes.transAxes)
    figure.savefig(path, dpi=120)


def learning_curves(runs: Runs) -> Figure | None:
    figure, axes = _over_time("the task's return")
    for index, (label, results) in enumerate(runs.items()):
        if curves := [_binned_returns(result) for result in results if result.episodes]:
            steps, values = np.linspace(0, results[0].settings.steps, _BINS + 1)[1:], np.array(curves).T
            known = np.isfinite(values).all(1)
            axes.plot(steps[known], iqm(values[known]), marker=".", label=label, **_style(index))
            axes.fill_between(steps[known], *interval(values[known], 500), color=f"C{index}", alpha=0.15, linewidth=0)
    return _with_legend(figure, axes)


def bonus_curves(runs: Runs) -> Figure | None:
    figure, axes = _over_time("the bonus's standard deviation")
    for index, (label, results) in enumerate(runs.items()):
        for seed, trace in enumerate(result.log.bonuses for result in results if result.log.bonuses):
            axes.plot(*np.array(trace).T, linewidth=1, alpha=0.7, label=None if seed else label, **_style(index))
    axes.set_ylim(bottom=0)
    return _with_legend(figure, axes)


def visitation_maps(runs: Runs) -> Figure | None:
    places = {label: [point for result in results for point in result.log.places] for label, results in runs.items()}
    if not (points := {label: np.array(each) for label, each in places.items() if each}):
        return None
    edges = [_edges(column) for column in np.concatenate(list(points.values())).T]
    shares = {label: np.histogramdd(each, edges)[0].T / len(each) for label, each in points.items()}
    norm = LogNorm(1 / (2 * max(map(len, points.values()))), max(share.max() for share in shares.values()))
    columns, rows = min(3, len(points)), -(-len(points) // 3)
    figure = Figure(figsize=(9, 0.3 + 2.7 * rows), layout="constrained")
    for index, (label, share) in enumerate(shares.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        mesh = axes.pcolormesh(*edges, share, norm=norm)
        axes.set_title(label, parse_math=False, fontsize=10)
    figure.colorbar(mesh, ax=figure.axes, label="share of steps")
    return figure


def _binned_returns(result: Result) -> np.ndarray:
    """A bin in which no episode ended repeats the one before, and is NaN before the first."""
    steps, returns = np.array([(episode.step, episode.reward) for episode in result.episodes]).T
    bins = np.minimum((steps - 1) * _BINS // result.settings.steps, _BINS - 1).astype(int)
    counts = np.bincount(bins, minlength=_BINS)
    means = np.bincount(bins, returns, _BINS) / np.where(counts, counts, np.nan)
    return means[np.maximum.accumulate(np.where(counts, np.arange(_BINS), 0))]


def _edges(values: np.ndarray) -> np.ndarray:
    if (values == values.round()).all() and np.ptp(values) < 100:  # a cell for each whole number
        return np.arange(values.min() - 0.5, values.max() + 1)
    return np.histogram_bin_edges(values, _BINS)


def _over_time(quantity: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    return figure, figure.add_subplot(xlabel="environment steps", ylabel=quantity)


def _style(index: int) -> dict[str, Any]:
    return {"color": f"C{index}", "linestyle": ("-", "--", ":")[index // 10 % 3]}


def _with_legend(figure: Figure, axes: Axes) -> Figure | None:
    if not axes.lines:
        return None
    for text in figure.legend(loc="outside right upper", frameon=False).get_texts():
        text.set_parse_math(False)
    return figure
