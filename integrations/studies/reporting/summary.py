"""The statistics of an arm, after Agarwal et al. (2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import stats

from ..plan import Arm
from ..results import Result
from ..settings import BASELINE

_MAP_SIDE = 40  # cells
ENOUGH_SEEDS = 4  # with fewer an arm, even a clean sweep could be luck: the rank test cannot go below 5%


@dataclass(frozen=True)
class Summary:
    """One row of a report. A figure that cannot be had is NaN."""

    env: str
    algo: str
    strategy: str  # with its varied options
    seeds: int  # that have a finite return
    failed: int
    iqm: float  # of the final returns, with its 95% interval
    low: float
    high: float
    beats_baseline: float  # the probability that a run ends above one of the baseline's; ties count half
    verdict: str
    first_reward: float  # the median step; infinite if half of the runs had none
    cpu_seconds: float  # the median
    coverage: float = np.nan  # the median share of the map's visited cells that a run visited


def iqm(values: Any, axis: int = -1) -> Any:
    return stats.trim_mean(values, 0.25, axis)


def interval(values: np.ndarray, resamples: int = 5_000) -> tuple[Any, Any]:
    """A 95% percentile bootstrap of the interquartile mean, over the last axis."""
    if values.shape[-1] < 2:
        return values.sum(-1) * np.nan, values.sum(-1) * np.nan
    found = stats.bootstrap((values,), iqm, n_resamples=resamples, axis=-1, method="percentile", rng=0)
    return found.confidence_interval.low, found.confidence_interval.high


def only_costs(task: Sequence[Result]) -> bool:
    """Whether, in all runs of one task, the only thing to gain is an episode's end, as in MountainCar."""
    episodes = [episode for result in task for episode in result.episodes]
    unpaid = all(result.log.first_reward is None for result in task) and all(each.reward < 0 for each in episodes)
    # A task whose episodes all end by themselves, as DeepSea's do, has no goal in that.
    return unpaid and not all(episode.terminated for episode in episodes)


def first_rewards(task: Sequence[Result]) -> list[float]:
    endings = only_costs(task)
    return [(result.first_ending if endings else result.log.first_reward) or np.inf for result in task]


def map_edges(points: np.ndarray) -> list[np.ndarray]:
    """The cells of a map of these (n, 2) points."""
    return [_edges(column) for column in points.T]


def _edges(values: np.ndarray) -> np.ndarray:
    low, high = values.min(), values.max()
    if (values == values.round()).all() and high - low < 100 and max(-low, high) < 1e9:  # a cell for each number
        return np.arange(low - 0.5, high + 1)
    margin = 0.0 if high - low > 1e-9 * abs(high) else max(0.5, 1e-6 * abs(high))
    return np.linspace(low - margin, high + margin, _MAP_SIDE + 1)


def coverages(task: Sequence[Result]) -> list[float]:
    """For each of one task's runs, its share of the map's cells that any of them visited."""
    points = [np.reshape(result.log.places, (-1, 2)) for result in task]
    if not sum(map(len, points)):
        return [np.nan] * len(task)
    edges = map_edges(np.concatenate(points))
    visited = np.array([np.histogramdd(each, edges)[0] > 0 for each in points])
    return (visited.sum((1, 2)) / visited.any(0).sum()).tolist()


def summarise(
    arm: Arm, results: Sequence[Result], baseline: Sequence[Result], firsts: Sequence[float], failed: int = 0
) -> Summary:
    ours, theirs = _final_returns(results), _final_returns(baseline)
    chance, verdict = np.nan, "baseline" if arm.strategy == BASELINE else "no baseline" if len(ours) else "no result"
    if arm.strategy != BASELINE and len(ours) and len(theirs):
        enough = min(len(ours), len(theirs)) >= ENOUGH_SEEDS
        # Sparse rewards make ties, under which SciPy's default approximation finds differences too easily.
        test = stats.mannwhitneyu(ours, theirs, method=stats.PermutationMethod(rng=0) if enough else "auto")
        chance = test.statistic / (len(ours) * len(theirs))
        verdict = "cannot tell" if not test.pvalue < 0.05 else "better" if chance > 0.5 else "worse"
        if not enough:
            verdict = "too few seeds"
    centre, (low, high) = iqm(ours) if len(ours) else np.nan, interval(ours)
    medians = (np.median(values or np.nan) for values in (list(firsts), [result.cpu_seconds for result in results]))
    figures = map(float, (centre, low, high, chance))
    return Summary(arm.env, arm.algo, arm.label, len(ours), failed, *figures, verdict, *map(float, medians))  # type: ignore[call-arg, arg-type]


def _final_returns(results: Sequence[Result]) -> np.ndarray:
    finals = np.array([result.final_mean() for result in results])
    return finals[np.isfinite(finals)]
