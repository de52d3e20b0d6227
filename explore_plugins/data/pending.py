"""The transitions that wait for the next update."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from ..plugins.context import Context
from ..transitions import Transitions
from .batch import Batch
from .trees import map_arrays

MAX_BYTES = 256 * 2**20


class Block:
    """Collects scored batches until it holds ``size`` valid transitions, or 256 MiB.

    It fills by whole steps, so that every env of a step is scored by the same model.
    """

    def __init__(self, size: int) -> None:
        self.size = size
        self.count = 0
        self.parts: list[tuple[Batch, np.ndarray, np.ndarray]] = []  # with their scores and bonuses
        self.loaded_envs = np.zeros(0, np.int64)  # of a loaded part, which is one column

    def room(self, batch: Batch) -> int:
        """How many more transitions like these it takes to fill the block."""
        if not self.parts and batch.raw.valid.size:
            sizes = [batch.features.nbytes]
            map_arrays(lambda array: sizes.append(array.nbytes), vars(batch.raw))
            self.size = min(self.size, max(1, MAX_BYTES * batch.raw.valid.size // sum(sizes)))
        return self.size - self.count

    def cut(self, batch: Batch) -> Iterator[Batch]:
        """Split a batch after each step that fills the block. Add each piece before asking for the next."""
        counts = batch.raw.valid.sum(1)
        start = 0
        while start < len(counts):
            stop = start + 1 + int(np.searchsorted(counts[start:].cumsum(), self.room(batch)))
            yield batch[start:stop]
            start = stop

    def add(self, batch: Batch, scores: np.ndarray, bonuses: np.ndarray, count: int) -> None:
        if count:
            self.parts.append((batch, scores, bonuses))
            self.count += count

    def clear(self) -> None:
        self.parts, self.count = [], 0
        self.loaded_envs = np.zeros(0, np.int64)

    def copy(self) -> "Block":
        """A block that later additions to this one leave alone."""
        twin = Block(self.size)
        twin.parts, twin.count = list(self.parts), self.count
        twin.loaded_envs = self.loaded_envs
        return twin

    def envs(self) -> np.ndarray:
        """The env of each row of ``contents``."""
        envs = np.concatenate([np.nonzero(batch.raw.valid)[1] for batch, _, _ in self.parts])
        envs[: len(self.loaded_envs)] = self.loaded_envs
        return envs

    def contents(self) -> tuple[Batch, np.ndarray, np.ndarray]:
        """The valid transitions, shaped (n, 1), with their scores and bonuses."""
        columns = []
        for _, run in groupby(self.parts, key=lambda part: part[1].shape[1]):  # the envs may change in number
            batch, scores, bonuses = _join(list(run))
            columns.append((batch._column(), scores[batch.raw.valid, None], bonuses[batch.raw.valid, None]))
        return _join(columns)

    def state_dict(self) -> dict[str, Any]:
        if not self.parts:
            return {"size": self.size}
        batch, scores, bonuses = self.contents()
        arrays = {"features": batch.features, "raw": vars(batch.raw), "scores": scores, "bonuses": bonuses}
        return {"size": self.size, "envs": self.envs(), **arrays}

    def load_state_dict(self, state: dict[str, Any], context: Context) -> None:
        self.clear()
        self.size = state["size"]
        if "features" in state:
            batch = Batch(context, state["features"], Transitions(**state["raw"]))
            self.add(batch, state["scores"], state["bonuses"], len(state["scores"]))
            self.loaded_envs = state.get("envs", self.loaded_envs)  # which version 1 lacks


def _join(parts: list[tuple[Batch, np.ndarray, np.ndarray]]) -> tuple[Batch, np.ndarray, np.ndarray]:
    batches, scores, bonuses = zip(*parts, strict=True)
    return Batch._concatenate(batches), np.concatenate(scores), np.concatenate(bonuses)
