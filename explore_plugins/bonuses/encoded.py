"""A bonus behind an encoder."""

from dataclasses import replace
from typing import Any

import torch

from ..data.batch import Batch
from ..encoders.base import Encoder
from ..trees import all_finite, as_tensor, concatenate, join_arrays, map_arrays, shape_or_type
from .base import Bonus, Staged, staged

_WORTH_COMPARING = 32  # rows


class Encoded(Bonus):
    """A bonus that sees an encoder's features. The encoder learns first."""

    def __init__(self, encoder: Encoder, bonus: Bonus) -> None:
        super().__init__(encoder.context)
        self.encoder = encoder
        self.bonus = bonus
        self.is_episodic = bonus.is_episodic

    @property
    def ready(self) -> bool:
        return self.encoder.ready and self.bonus.ready

    @property
    def has_memory(self) -> bool:
        return self.bonus.has_memory

    def staged_score(self, batch: Batch) -> Staged:
        return staged(self.bonus, self.encode(batch))

    def remember(self, batch: Batch) -> None:
        if self.encoder.ready:
            self.bonus.remember(self.encode(batch))

    def update(self, batch: Batch) -> dict[str, float] | Any:
        metrics = self.encoder.update(batch.unencoded) or {}
        if self.encoder.rescaled:
            self.bonus.forget_features()
        if type(self.bonus).update is Bonus.update:
            return metrics
        own = self.bonus.update(self.encode(batch))
        if not isinstance(own, dict | None):  # which the explorer refuses by name
            return own
        return metrics | (own or {})

    @torch.no_grad()
    def encode(self, batch: Batch) -> Batch:
        batch = batch.unencoded
        features = self._embed_both(batch).view(2, *batch.shape, self.encoder.dim)
        if not batch.given.valid.all():
            features = features.where(batch.valid[..., None], 0)
        if not all_finite(features):
            step, env = (~features.isfinite()).any(-1).any(0).nonzero()[0].tolist()
            raise ValueError(f"the encoder gave a NaN or infinite feature for env {env} at step {step} of this batch")
        return replace(batch, context=self.bonus.context, obs=features[0], next_obs=features[1], source=batch)

    def _embed_both(self, batch: Batch) -> torch.Tensor:
        """The features of the observations, and then those of the next ones."""
        if batch.given.valid.size < _WORTH_COMPARING:
            both = batch.obs, batch.next_obs
            raw = join_arrays(concatenate, [batch.given.obs, batch.given.next_obs])
            return self._embed(torch.cat(both).flatten(0, 1), _as_rows(map_arrays(as_tensor, raw))).contiguous()
        next_features = self._embed(batch.next_obs.flatten(0, 1), _as_rows(batch.raw_next_obs))
        return torch.cat([self._embed_obs(batch, next_features), next_features])

    def _embed_obs(self, batch: Batch, next_features: torch.Tensor) -> torch.Tensor:
        """Most observations are the next observation of the row some envs back, whose features are known already."""
        obs = batch.obs.flatten(0, 1)
        raw_obs = _as_rows(batch.raw_obs)
        next_obs = batch.next_obs.flatten(0, 1)
        lag = batch.shape[1]
        if lag == 1:  # which may be the steps of several envs, in one column
            lag += int((obs[1:] - next_obs[0]).abs().sum(1).argmin())
        known = (obs == next_obs.roll(lag, 0)).all(1) & batch.valid.flatten().roll(lag)
        new = (~known).nonzero()[:, 0]
        features = next_features.roll(lag, 0)
        if len(new):
            features[new] = self._embed(obs[new], map_arrays(lambda rows: rows[new.to(rows.device)], raw_obs))
        return features

    def _embed(self, obs: torch.Tensor, raw_obs: Any) -> torch.Tensor:
        features = self.encoder(obs, raw_obs)
        expected = len(obs), self.encoder.dim
        if not isinstance(features, torch.Tensor) or features.shape != expected:
            got = shape_or_type(features)
            raise ValueError(f"{type(self.encoder).__name__} must return a tensor (n, dim) = {expected}, not {got}")
        return features.float()


def _as_rows(tree: Any) -> Any:
    return map_arrays(lambda tensor: tensor.flatten(0, 1), tree)
