"""Steps that have been observed, and whose scores nobody has needed yet."""

from typing import Any

import numpy as np

from ..plugins.context import Context
from .batch import Batch


class Backlog:
    """Checked batches of one set of envs. To score them together takes far less time than one by one."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.count = 0  # of their valid transitions

    def takes(self, batch: Batch) -> bool:
        return not self.batches or self.batches[0].shape[1] == batch.shape[1]

    def add(self, batch: Batch) -> int:
        """Returns its number of valid transitions."""
        count = int(np.count_nonzero(batch.given.valid))
        if count:
            self.batches.append(batch)
            self.count += count
        return count

    def joined(self) -> Batch:
        return Batch.concatenate(self.batches)

    def state_dict(self) -> dict[str, Any] | None:
        return self.joined().to_plain() if self.batches else None

    @classmethod
    def loaded(cls, state: dict[str, Any] | None, context: Context) -> "Backlog":
        backlog = cls()
        if state is not None:
            backlog.add(Batch.from_plain(state, context))
        return backlog
