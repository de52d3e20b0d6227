"""The parts of an explorer that turn transitions into normalised scores, and learn to do so."""

from collections.abc import Callable
from typing import Any, NoReturn

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from .bonuses.assembly import Assembly
from .bonuses.base import Bonus, StagedArray, scores_on_host, staged
from .data.batch import Batch
from .data.featurizer import Featurizer
from .nn.training import run_update
from .normalizers.base import Normalizer
from .plugins.recipe import Recipe
from .plugins.seeding import private_randomness
from .torch_modes import in_default_modes
from .trees import all_finite, shape_or_type, to_numpy


class Scorer:
    """A bonus with its features and its normalizer, built from a seed.

    Features stay on the device. Scores come to the host, where the normalizer works in NumPy. An error numbers a
    batch's steps from ``first_step``.
    """

    @in_default_modes
    def __init__(
        self,
        assembly: Assembly,
        observation_space: gym.Space,
        action_space: gym.Space,
        seed: int | None,
        device: torch.device,
    ) -> None:
        self.assembly = assembly
        with private_randomness(seed) as generator:
            self.featurizer = Featurizer(observation_space, action_space, device, generator)
            self.featurizer.lets_nan_pass = isinstance(assembly.encoder, nn.Module)
            self.context = self.featurizer.context
            self.bonus: Bonus = assembly.build_bonus(self.context).to(device).eval()
            self.normalizer: Normalizer = assembly.normalizer.build()

    @torch.no_grad()
    def score(self, batch: Batch, first_step: int = 0) -> np.ndarray:
        """The raw scores, whether or not the bonus is ready."""
        if not batch.given.valid.size:
            return np.zeros(batch.shape)
        return self._staged(batch, first_step)[0]

    def staged_scores(self, batch: Batch, first_step: int) -> tuple[np.ndarray, np.ndarray, Callable[[], None]]:
        """The raw scores, the normalised ones, and the call that has the bonus remember the batch."""
        scores, remember = self._staged(batch, first_step)
        normalized = self.normalizer.normalize(scores)
        return scores, masked(normalized, batch.given.valid, self.assembly.normalizer, first_step), remember

    def learn(self, batch: Batch, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, dict[str, float]]:
        """Train on a column of transitions. Returns their scores, those on the new scale, and metrics."""
        has_scores = self.bonus.ready
        metrics = run_update(self.bonus, f"update() of bonus {self.assembly.bonus.name!r}", batch)
        if not has_scores and self.bonus.ready and not self.bonus.is_episodic:
            scores = self.score(batch)  # so that the very next transitions have a scale
            has_scores = True

        steps = batch.given
        if 0 < np.count_nonzero(steps.lacks_next_obs) < len(scores):  # whose scores must not move the scale
            scores = np.where(steps.lacks_next_obs, np.median(scores[~steps.lacks_next_obs]), scores)
        normalized = np.zeros(scores.shape)
        if has_scores:
            self.normalizer.update(scores.ravel(), steps.reward.ravel().astype(np.float64), steps.terminated.ravel())
            normalized = self.normalizer.normalize(scores)
        return scores, normalized, {**metrics, **self.normalizer.metrics(), "score_median": float(np.median(scores))}

    def _staged(self, batch: Batch, first_step: int) -> StagedArray:
        bonus: Any = self.bonus
        if scores_on_host(bonus.__class__):
            scores, remember = bonus.staged_array(batch)
        else:
            tensor, remember = staged(bonus, batch)
            if not isinstance(tensor, torch.Tensor):
                self._refuse_shape(shape_or_type(tensor), batch)
            scores = to_numpy(tensor)
        if scores.shape != batch.shape:
            self._refuse_shape(scores.shape, batch)
        return masked(
            scores.astype(np.float64, order="C"), batch.given.valid, self.assembly.bonus, first_step
        ), remember

    def _refuse_shape(self, found: Any, batch: Batch) -> NoReturn:
        raise ValueError(
            f"score() of bonus {self.assembly.bonus.name!r} must return a tensor of shape "
            f"(steps, envs) = {batch.shape}, not {found}"
        )


def masked(values: np.ndarray, valid: np.ndarray, source: Recipe, first_step: int) -> np.ndarray:
    """Zero the entries that are not valid, and refuse any other that is not finite."""
    if np.count_nonzero(valid) != valid.size:
        values[~valid] = 0
    if not all_finite(values):
        step, env = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"{source.kind} {source.name!r} gave {values[step, env]} for env {env} at step {first_step + step}; "
            "it must be finite"
        )
    return values
