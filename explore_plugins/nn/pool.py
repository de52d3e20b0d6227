"""A first-in, first-out store of training rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

MAX_BYTES = 64 * 2**20


class Pool(nn.Module):
    """The latest rows: at most ``capacity`` of them, and at most 64 MiB."""

    storage: torch.Tensor

    def __init__(self, capacity: int, width: int, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.capacity = min(capacity, MAX_BYTES // (dtype.itemsize * max(width, 1)))
        self.added = 0
        self._journals: list[list[tuple[torch.Tensor, torch.Tensor]]] = []  # of slots, and the rows that they held
        self.register_buffer("storage", torch.zeros(self.capacity, width, dtype=dtype), persistent=False)

    @property
    def rows(self) -> torch.Tensor:
        """Everything held, in no particular order."""
        return self.storage[: self.added]

    def add(self, rows: torch.Tensor) -> torch.Tensor:
        """Store rows, and return the slots that they took."""
        kept = rows[-self.capacity :]
        self.added += len(rows)
        slots = self.latest_slots(len(kept))
        for journal in self._journals:
            journal.append((slots, self.storage[slots]))
        self.storage[slots] = kept
        return slots

    def latest_slots(self, n: int) -> torch.Tensor:
        """Where the latest n rows lie, oldest first."""
        return torch.arange(self.added - n, self.added, device=self.storage.device) % self.capacity

    def clear(self) -> None:
        self.added = 0

    @contextmanager
    def undoing_on_error(self) -> Iterator[None]:
        self._journals.append([])
        try:
            yield
        except BaseException:
            for slots, rows in reversed(self._journals[-1]):
                self.storage[slots] = rows
            raise
        finally:
            self._journals.pop()

    def get_extra_state(self) -> dict[str, Any]:
        return {"rows": self.rows, "added": self.added}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        self.rows.copy_(state["rows"])
