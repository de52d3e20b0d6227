"""Pictures of runs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .episodes import Episode
from .settings import RunSettings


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
