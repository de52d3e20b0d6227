"""Stores that undo their own writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn


class Journaled(nn.Module):
    """A module whose ``storage`` is too large to copy before each update. It notes the rows that it overwrites."""

    storage: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self._journals: list[list[tuple[torch.Tensor, Any, torch.Tensor]]] = []  # a storage, an index, the old rows

    def uncopied_tensors(self) -> list[torch.Tensor]:
        return [self.storage]

    @contextmanager
    def undoing_on_error(self) -> Iterator[None]:
        self._journals.append([])
        try:
            yield
        except BaseException:
            for storage, index, rows in reversed(self._journals[-1]):
                storage[index] = rows
            raise
        finally:
            self._journals.pop()

    def _write(self, index: Any, rows: torch.Tensor) -> None:
        storage = self.storage
        for journal in self._journals:
            journal.append((storage, index, storage[index].clone()))
        storage[index] = rows
