"""A first-in, first-out store of training rows."""

from typing import Any

import torch

from .journal import Journaled

MAX_BYTES = 64 * 2**20
MAX_KEPT_BYTES = 2**30


class Pool(Journaled):
    """The latest rows, within 64 MiB. Rows given to ``keep`` stay beside those.

    :param capacity: the most rows
    :param width: the numbers in each
    :param dtype: theirs
    """

    storage: torch.Tensor  # the kept rows, and then a ring of the latest

    def __init__(self, capacity: int, width: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.ring_size = min(capacity, MAX_BYTES // (dtype.itemsize * max(width, 1)))
        self.kept = 0
        self.added = 0
        self.register_buffer("storage", torch.zeros(self.ring_size, width, dtype=dtype), persistent=False)

    @property
    def capacity(self) -> int:
        return self.kept + self.ring_size

    @property
    def rows(self) -> torch.Tensor:
        """Everything held, in no particular order."""
        return self.storage[: self.added]

    def add(self, rows: torch.Tensor) -> torch.Tensor:
        """Store rows in place of the oldest, and return the slots that they took.

        :param rows: (n, width)
        """
        latest = rows[-self.ring_size :]
        self.added += len(rows)
        slots = self.latest_slots(len(latest))
        self._write(slots, latest)
        return slots

    def keep(self, rows: torch.Tensor) -> None:
        """Store rows that no later ones replace, up to 1 GiB in all. The capacity grows, and rows change slots."""
        if not len(rows):
            return
        kept = self.storage[: self.kept]
        if kept.nbytes + rows.nbytes > MAX_KEPT_BYTES:
            raise ValueError(
                f"{self.kept + len(rows):,} transitions would take over 1 GiB: fit the model to "
                f"{MAX_KEPT_BYTES // rows[0].nbytes:,} of them at most"
            )
        latest = self.storage[self.latest_slots(len(self.rows) - self.kept)]
        held = torch.cat([kept, rows, latest])
        self.reserve(self.kept + len(rows))
        self.added = len(held)
        self.rows.copy_(held)

    def reserve(self, kept: int) -> None:
        """Make room for this many kept rows. If that changes the capacity, what was held is gone."""
        if kept != self.kept:
            self.kept = kept
            self.storage = self.storage.new_zeros(self.capacity, self.storage.shape[1])

    def latest_slots(self, n: int) -> torch.Tensor:
        """Where the latest n rows of ``add`` lie, oldest first.

        :param n: how many
        """
        end = self.added - self.kept
        return self.kept + torch.arange(end - n, end, device=self.storage.device) % self.ring_size

    def clear(self) -> None:
        self.reserve(0)
        self.added = 0

    def get_extra_state(self) -> dict[str, Any]:
        return {"rows": self.rows, "added": self.added, "kept": self.kept}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.reserve(state["kept"])
        self.added = state["added"]
        self.rows.copy_(state["rows"])
