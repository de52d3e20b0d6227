"""Exact counts of discrete states."""

import hashlib
import math
import warnings
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
import torch
from pydantic import Field

from ..data.batch import Batch
from ..data.spaces import leaves
from ..options import about
from ..plugins.context import Context
from ..trees import to_numpy
from .base import Bonus

_ENTRY_BYTES = 16  # a key and a count
_DOUBTFUL = 10_000  # transitions without one repeat


class Counts(Bonus):
    """1 / √(visits to a state, or to a pair of state and action), counted exactly (Strehl and Littman 2008).

    The count includes this visit, and those up to the last update. A state is known by a 64-bit digest of the
    observation, so only those that were visited take memory.
    """

    purpose = "discrete states that come again, as on a grid or a board"
    default_normalizer = "log-median"
    keys: np.ndarray  # in ascending order
    counts: np.ndarray

    def __init__(
        self,
        context: Context,
        *,
        actions: Annotated[bool, about("count pairs of state and action, in place of next states")] = False,
        max_bytes: Annotated[
            int, Field(ge=1_024, le=2**32), about("the table's size, at 16 bytes for each state or pair")
        ] = 2**24,
    ) -> None:
        super().__init__(context)
        self.actions = actions
        self.capacity = max_bytes // _ENTRY_BYTES
        self.forget_features()

    def score(self, batch: Batch) -> torch.Tensor:
        visits = self._visits(self._keys(batch)).reshape(batch.shape)
        return self.context.tensor((1 / np.sqrt(visits + 1)).astype(np.float32))

    def update(self, batch: Batch) -> dict[str, float]:
        keys, visits = np.unique(self._keys(batch), return_counts=True)
        is_new = self._visits(keys) == 0
        slots = np.searchsorted(self.keys, keys[is_new])
        self.keys = np.insert(self.keys, slots, keys[is_new])
        self.counts = np.insert(self.counts, slots, 0)
        self.counts[np.searchsorted(self.keys, keys)] += visits
        self._warn_if_nothing_repeats(added=int(is_new.sum()))
        if len(self.keys) > self.capacity:
            self._forget_the_rarest()
        return {"counted": len(self.keys)}

    def forget_features(self) -> None:
        self.keys = np.zeros(0, np.int64)
        self.counts = np.zeros(0, np.int64)

    def get_extra_state(self) -> dict[str, np.ndarray]:
        return {"keys": self.keys, "counts": self.counts}

    def set_extra_state(self, state: dict[str, np.ndarray]) -> None:
        self.keys = state["keys"]
        self.counts = state["counts"]

    def _visits(self, keys: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return np.zeros_like(keys)
        slots = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[slots] == keys, self.counts[slots], 0)

    def _keys(self, batch: Batch) -> np.ndarray:
        """One for each transition, flat."""
        given = batch.given
        obs, features = (given.obs, batch.obs) if self.actions else (given.next_obs, batch.next_obs)
        if batch.source is None:  # the observation itself, since an image's features are only a summary
            parts = _arrays(self.context.observation_space, obs)
        else:
            parts = [to_numpy(features)]
        if self.actions:
            parts += _arrays(self.context.action_space, given.action)
        n = math.prod(batch.shape)
        rows = np.concatenate([_as_bytes(part.reshape(n, -1)) for part in parts], 1)
        # Discrete states come again, so each is digested once.
        distinct, inverse = np.unique(rows.view(f"V{rows.shape[1]}")[:, 0], return_inverse=True)
        digests = b"".join(hashlib.blake2b(row, digest_size=8).digest() for row in distinct.tolist())
        return np.frombuffer(digests, "<i8")[inverse]

    def _warn_if_nothing_repeats(self, added: int) -> None:
        if len(self.keys) - added < _DOUBTFUL <= len(self.keys) and self.counts.max() == 1:
            warnings.warn(
                f"nothing came twice in {len(self.keys):,} transitions, so 'counts' scores them all alike: for "
                "continuous or noisy values, use 'hash-counts' or 'rnd'",
                stacklevel=2,
            )

    def _forget_the_rarest(self) -> None:
        """Down to half the table, so that new states have the time to gather visits."""
        warnings.warn("the table of 'counts' is full, so it forgets its rarest states: raise max_bytes", stacklevel=2)
        kept = np.sort(np.argsort(-self.counts, kind="stable")[: self.capacity // 2])
        self.keys = self.keys[kept]
        self.counts = self.counts[kept]


def _arrays(space: gym.Space, values: Any) -> list[np.ndarray]:
    """In the space's own dtypes, whichever an env or a replay buffer gave them."""
    return [np.asarray(array, part.dtype) for part, array in leaves(space, to_numpy(values))]


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    if rows.dtype.kind == "f":
        rows = rows + 0.0  # which turns −0.0 into 0.0
    return np.ascontiguousarray(rows).view(np.uint8)
