"""Normalizers turn raw scores, whose scale is arbitrary and drifts, into bonuses of a steady size."""

import math
from typing import Annotated, Any

import numpy as np

from ..options import NonNegative, Positive, SmallCount, about
from ..storage.attributes import SavedAttributes

Window = Annotated[SmallCount, about("blocks of transitions that the statistics span")]


class Normalizer(SavedAttributes):
    """Maps scores to bonuses, by statistics of earlier blocks of transitions.

    Options are the constructor's typed keyword arguments. Attributes are saved, so they should be
    numbers, NumPy arrays, or lists and dicts of these.
    """

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        """Map float64 scores one by one, in a new array of the same shape. It must change nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define normalize(scores)")

    def update(self, scores: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        """Take in a finished block: its scores, and the task's rewards and endings, each shaped (n,)."""

    def metrics(self) -> dict[str, float]:
        """Numbers to log after an update."""
        return {}


class Identity(Normalizer):
    """The raw score."""

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        return scores


class Median(Normalizer):
    """The score over the mean of recent blocks' medians, as in VIME (Houthooft et al. 2016)."""

    def __init__(self, *, window: Window = 10) -> None:
        self.window = window
        self.medians: list[float] = []
        self.gain = 0.0

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        return scores * self.gain

    def update(self, scores: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        sizes = np.abs(scores)
        # Where most scores are 0, so is the median; the mean still gives the others a scale.
        self.gain = _inverse(recent_mean(self.medians, np.median(sizes) or sizes.mean(), self.window))


class LogMedian(Median):
    """log(1 + median-normalised score), less its recent mean.

    The logarithm tames scores of a million times the median. Centring stops the bonus from paying the
    agent to avoid a goal that ends the episode. ``fade`` is for the explorer's fixed weight to read.
    """

    def __init__(
        self,
        *,
        window: Window = 10,
        fade: Annotated[
            NonNegative | None, about("a fixed weight halves when the task pays 1/fade per step; None is 50")
        ] = None,
    ) -> None:
        super().__init__(window=window)
        self.fade = fade
        self.means: list[float] = []
        self.centre = 0.0

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        return self._compress(scores) - self.centre

    def update(self, scores: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        super().update(scores, rewards, terminated)
        self.centre = recent_mean(self.means, self._compress(scores).mean(), self.window)

    def _compress(self, scores: np.ndarray) -> np.ndarray:
        return np.copysign(np.log1p(np.abs(scores) * self.gain), scores)


class MaxDecay(Normalizer):
    """The score over the largest so far, and over C times the transitions seen (Stadie et al. 2015)."""

    def __init__(self, *, decay: Annotated[Positive, about("C")] = 1e-4) -> None:
        self.decay = decay
        self.largest = 0.0
        self.seen = 0

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        largest = np.maximum(np.abs(scores), self.largest or np.finfo(float).tiny)
        return scores / largest * _inverse(self.seen * self.decay)

    def update(self, scores: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        self.largest = max(self.largest, float(np.abs(scores).max()))
        self.seen += len(scores)


class Std(Normalizer):
    """The score over the standard deviation of recent scores."""

    def __init__(self, *, window: Window = 10) -> None:
        self.window = window
        self.means: list[float] = []
        self.variances: list[float] = []
        self.gain = 0.0

    def normalize(self, scores: np.ndarray) -> np.ndarray:
        return scores * self.gain

    def update(self, scores: np.ndarray, rewards: np.ndarray, terminated: np.ndarray) -> None:
        mean = recent_mean(self.means, scores.mean(), self.window)
        sd = math.sqrt(recent_mean(self.variances, scores.var(), self.window) + np.var(self.means))
        self.gain = _inverse(sd) if sd > 1e-6 * abs(mean) else 0.0  # below that, it is rounding


def recent_mean(history: list[float], value: Any, window: int) -> float:
    """Append a value, forget what falls out of the window, and average the rest."""
    history.append(float(value))
    del history[:-window]
    return sum(history) / len(history)


def _inverse(scale: float) -> float:
    """With no scale to go by, there is no bonus."""
    return 1 / scale if scale > 0 else 0.0
