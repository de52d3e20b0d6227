"""Experience as a plugin sees it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch

from ..plugins.context import Context
from ..transitions import Transitions
from ..trees import arrays_in, as_tensor, map_arrays, to_numpy


@dataclass(eq=False)
class Batch:
    """Tensors on the context's device, with leading axes ``(steps, envs)``. Treat them as read-only.

    ``obs``, ``action`` and ``next_obs`` are flat float32 features, and 0 where ``valid`` is false.
    """

    context: Context
    obs: torch.Tensor
    action: torch.Tensor
    next_obs: torch.Tensor
    given: Transitions  # observations and actions where the caller had them; rewards and flags in NumPy
    frozen: bool = False
    """Whether the explorer is frozen, so that no update will follow from this batch."""
    source: "Batch | None" = None  # what an encoder made it from
    env: torch.Tensor | None = None
    """In ``update``, the env that each row came from. The rows of one env are in order."""
    n_envs: int = 1
    """In ``update``, how many envs there are."""

    @property
    def shape(self) -> tuple[int, int]:
        """(steps, envs)"""
        return self.given.valid.shape

    @property
    def unencoded(self) -> "Batch":
        """The batch with the space's own features, as it was before the bonus's encoder."""
        return self.source or self

    @property
    def reward(self) -> torch.Tensor:
        return self._on_device(np.where(self.given.valid, self.given.reward, 0).astype(np.float32))

    @property
    def terminated(self) -> torch.Tensor:
        return self._on_device(self.given.terminated)

    @property
    def truncated(self) -> torch.Tensor:
        return self._on_device(self.given.truncated)

    @property
    def valid(self) -> torch.Tensor:
        return self._on_device(self.given.valid)

    @property
    def episode_start(self) -> torch.Tensor:
        return self._on_device(self.given.episode_start)

    @property
    def raw_obs(self) -> Any:
        """The observations as tensors of the env's own shape and dtype, on whichever device they came."""
        return map_arrays(as_tensor, self.given.obs)

    @property
    def raw_next_obs(self) -> Any:
        """The same for the next observations."""
        return map_arrays(as_tensor, self.given.next_obs)

    @cached_property
    def raw(self) -> Transitions:
        """The original values as NumPy arrays. For tensors on a GPU, that takes a copy."""
        return Transitions(**to_numpy(vars(self.given)))

    @property
    def nbytes(self) -> int:
        features = self.obs.nbytes + self.action.nbytes + self.next_obs.nbytes + 4 * self.given.reward.size
        return features + sum(array.nbytes for array in arrays_in(vars(self.given)))

    def __getitem__(self, index: Any) -> "Batch":
        return replace(
            self,
            obs=self.obs[index],
            action=self.action[index],
            next_obs=self.next_obs[index],
            given=self.given[index],
            source=self.source and self.source[index],
            env=None if self.env is None else self.env[index],
        )

    def swapped(self) -> "Batch":
        """With ``obs`` and ``next_obs`` exchanged in every form, to score the states that the steps began in."""
        given = replace(self.given, obs=self.given.next_obs, next_obs=self.given.obs)
        return replace(
            self, obs=self.next_obs, next_obs=self.obs, given=given, source=self.source and self.source.swapped()
        )

    def column(self) -> "Batch":
        """The valid transitions alone, step by step and env by env, shaped ``(n, 1)``."""
        valid = self.given.valid
        if not valid.all():
            return self[valid_rows(valid)]

        def as_column(array: Any) -> Any:
            return array.reshape(valid.size, 1, *array.shape[2:])

        return replace(
            self,
            obs=as_column(self.obs),
            action=as_column(self.action),
            next_obs=as_column(self.next_obs),
            given=Transitions(**map_arrays(as_column, vars(self.given))),
            source=self.source and self.source.column(),
        )

    def packed(self) -> torch.Tensor:
        """obs | action | next_obs | reward, as files and pools hold them."""
        return torch.cat([self.obs, self.action, self.next_obs, self.reward[..., None]], -1)

    def to_plain(self) -> dict[str, Any]:
        return {"features": self.packed().numpy(force=True), "raw": vars(self.raw)}

    @staticmethod
    def from_plain(plain: dict[str, Any], context: Context) -> "Batch":
        features = torch.as_tensor(plain["features"], device=context.device)
        obs, action, next_obs, _ = features.split([context.obs_dim, context.action_dim, context.obs_dim, 1], -1)
        return Batch(context, obs, action, next_obs, Transitions(**plain["raw"]))

    def without_observations(self) -> "Batch":
        """With the features kept, and the images let go."""
        return replace(self, given=replace(self.given, obs=None, next_obs=None))

    @staticmethod
    def concatenate(parts: Sequence["Batch"]) -> "Batch":
        if len(parts) == 1:
            return parts[0]
        return replace(
            parts[0],
            obs=torch.cat([part.obs for part in parts]),
            action=torch.cat([part.action for part in parts]),
            next_obs=torch.cat([part.next_obs for part in parts]),
            given=Transitions.concatenate([part.given for part in parts]),
        )

    def _on_device(self, array: np.ndarray) -> torch.Tensor:
        return self.context.tensor(array)


def valid_rows(valid: np.ndarray) -> Any:
    """An index of the valid entries of (steps, envs). Unless that is all of them, they become one column."""
    if valid.all():
        return slice(None)
    steps, envs = np.nonzero(valid)
    return steps[:, None], envs[:, None]
