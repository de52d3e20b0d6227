"""Experience as a plugin sees it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..plugins.context import Context
from ..transitions import Transitions


class Batch:
    """Tensors on the context's device, with leading axes ``(steps, envs)``. Treat them as read-only.

    ``obs``, ``action`` and ``next_obs`` are flat float32 features, and 0 where ``valid`` is false.
    ``raw`` holds the original arrays. Tensors are made when asked for, since a wrapper builds a batch
    at every step.
    """

    _teaches = True  # false under a frozen explorer

    def __init__(self, context: Context, features: np.ndarray, raw: Transitions, source: "Batch | None" = None) -> None:
        self.context = context
        self.features = features  # (steps, envs, obs | action | next_obs | reward)
        self.raw = raw
        self._source = source

    @property
    def _plain(self) -> "Batch":
        """The batch as it was before a bonus's encoder."""
        return self._source or self

    @property
    def obs(self) -> torch.Tensor:
        return self._tensor(self.features[..., : self.context.obs_dim])

    @property
    def action(self) -> torch.Tensor:
        return self._tensor(self.features[..., self.context.obs_dim : -1 - self.context.obs_dim])

    @property
    def next_obs(self) -> torch.Tensor:
        return self._tensor(self.features[..., -1 - self.context.obs_dim : -1])

    @property
    def reward(self) -> torch.Tensor:
        return self._tensor(self.features[..., -1])

    @property
    def terminated(self) -> torch.Tensor:
        return self._tensor(self.raw.terminated)

    @property
    def truncated(self) -> torch.Tensor:
        return self._tensor(self.raw.truncated)

    @property
    def valid(self) -> torch.Tensor:
        return self._tensor(self.raw.valid)

    @property
    def episode_start(self) -> torch.Tensor:
        return self._tensor(self.raw.episode_start)

    def __getitem__(self, index: Any) -> "Batch":
        return Batch(self.context, self.features[index], self.raw[index], self._source and self._source[index])

    def _column(self) -> "Batch":
        """The valid transitions alone, step by step and env by env, shaped ``(n, 1)``."""
        steps, envs = np.nonzero(self.raw.valid)
        return self[steps[:, None], envs[:, None]]

    @staticmethod
    def _concatenate(parts: Sequence["Batch"]) -> "Batch":
        features = np.concatenate([part.features for part in parts])
        return Batch(parts[0].context, features, Transitions.concatenate([part.raw for part in parts]))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.context.device)
