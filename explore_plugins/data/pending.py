"""The transitions that wait for the next update."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..nn.scaling import crowding
from ..plugins.context import Context
from .batch import Batch

UPDATE_EVERY = 512  # transitions, unless the user says or the envs are many
MAX_BYTES = 256 * 2**20
_MANY_ENVS = 4_096  # beyond which that limit grows with the envs


class Scored(NamedTuple):
    """A batch with its bonuses at each stage, which are shaped as it is."""

    batch: Batch
    scores: np.ndarray
    normalized: np.ndarray
    bonuses: np.ndarray

    @staticmethod
    def zeros(batch: Batch) -> "Scored":
        shape = batch.shape
        return Scored(batch, np.zeros(shape), np.zeros(shape), np.zeros(shape, np.float32))

    @staticmethod
    def concatenate(parts: Sequence["Scored"]) -> "Scored":
        batches, *stages = zip(*parts, strict=True)
        return Scored(Batch.concatenate(batches), *map(np.concatenate, stages))

    def column(self) -> "Scored":
        batch, *stages = self
        return Scored(batch.column(), *(stage[batch.given.valid][:, None] for stage in stages))

    def without_observations(self) -> "Scored":
        return self._replace(batch=self.batch.without_observations())


class Pending:
    """Collects scored batches until it holds ``size`` valid transitions, or 256 MiB for each 4,096 envs.

    It fills by whole steps, so that every env of a step is scored by the same model.
    """

    def __init__(self, update_every: int | None) -> None:
        self.update_every = update_every
        self.size = update_every or UPDATE_EVERY
        self.clear()

    def clear(self) -> None:
        self.parts: list[Scored] = []
        self.count = 0
        self._loaded_envs = np.zeros(0, np.int64)  # of a loaded part, which is one column

    @property
    def room(self) -> int:
        return self.size - self.count

    def begin(self, batch: Batch, seen: int) -> None:
        """If it is empty, take the size for transitions like these. ``seen`` counts those of the run."""
        entries = batch.given.valid.size
        if not self.parts and entries:
            envs = batch.shape[1]
            # With many envs it doubles up to its full size, since there is no bonus before the first updates.
            size = self.update_every or min(max(UPDATE_EVERY, seen), round(UPDATE_EVERY * crowding(envs)))
            max_bytes = MAX_BYTES * max(envs, _MANY_ENVS) // _MANY_ENVS
            self.size = min(size, max(1, max_bytes * entries // batch.nbytes))

    def cut(self, batch: Batch, seen: int) -> Iterator[Batch]:
        """Split a batch after each step at which an update falls due. Add each piece before asking for the next."""
        counts = batch.given.valid.sum(1)
        start = 0
        while start < len(counts):
            self.begin(batch, seen)
            stop = start + 1 + int(np.searchsorted(counts[start:].cumsum(), self.room))
            yield batch[start:stop]
            seen += int(counts[start:stop].sum())
            start = stop

    def add(self, scored: Scored, count: int) -> None:
        if count:
            self.parts.append(scored)
            self.count += count

    @contextmanager
    def undoing_on_error(self) -> Iterator[None]:
        before = list(self.parts), self.count, self.size, self._loaded_envs
        try:
            yield
        except BaseException:
            self.parts, self.count, self.size, self._loaded_envs = before
            raise

    def contents(self) -> Scored:
        """The valid transitions, shaped (n, 1)."""
        runs = groupby(self.parts, key=lambda part: part.scores.shape[1])  # the envs may change in number
        return Scored.concatenate([Scored.concatenate(list(run)).column() for _, run in runs])

    def envs(self) -> np.ndarray:
        """The env of each row of ``contents``."""
        envs = np.concatenate([part.batch.given.valid.nonzero()[1] for part in self.parts])
        envs[: len(self._loaded_envs)] = self._loaded_envs
        return envs

    def state_dict(self) -> dict[str, Any]:
        if not self.parts:
            return {"size": self.size}
        batch, scores, _, bonuses = self.contents()
        return {
            "size": self.size,
            "envs": self.envs(),
            **batch.to_plain(),
            "scores": scores,
            "bonuses": bonuses,
        }

    def load_state_dict(self, state: dict[str, Any], context: Context) -> None:
        self.clear()
        self.size = state["size"]
        if "features" not in state:
            return
        batch = Batch.from_plain(state, context)
        unused = np.zeros_like(state["scores"])  # an update normalises the scores again
        self.add(Scored(batch, state["scores"], unused, state["bonuses"]), len(state["scores"]))
        self._loaded_envs = state["envs"]
