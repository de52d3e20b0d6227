"""Work that either ends, or leaves a state as it was."""

import copy
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch

from ..nn.journal import Journaled

_IMMUTABLE = frozenset({bool, int, float, str, type(None)})


@contextmanager
def all_or_nothing(module: torch.nn.Module, state: Any, restore: Callable[[Any], None]) -> Iterator[None]:
    """After any exception, ``restore`` is given ``state`` as it was.

    Pools and episodic memories are too large to copy each time. A part of the module names such tensors in
    ``uncopied_tensors``, and either never writes into them or undoes its own writes.
    """
    parts: list[Any] = [part for part in module.modules() if hasattr(type(part), "uncopied_tensors")]
    before = snapshot(state, uncopied={tensor.data_ptr() for part in parts for tensor in part.uncopied_tensors()})
    try:
        with ExitStack() as stack:
            for part in parts:
                if isinstance(part, Journaled):
                    stack.enter_context(part.undoing_on_error())
            yield
    except BaseException:
        restore(before)
        raise


def snapshot(state: Any, uncopied: Collection[int] = ()) -> Any:
    """A deep copy, apart from the tensors that start at these addresses."""
    if type(state) in _IMMUTABLE:
        return state
    if isinstance(state, torch.Tensor):
        if state.data_ptr() in uncopied:
            return state
        return state.detach().clone()
    if type(state) is dict:
        return {key: snapshot(value, uncopied) for key, value in state.items()}
    if type(state) is list:  # which may hold a number for each of thousands of envs
        return [value if type(value) in _IMMUTABLE else snapshot(value, uncopied) for value in state]
    if type(state) is np.ndarray and state.dtype != object:
        return state.copy()
    if type(state) is tuple:
        return tuple(snapshot(value, uncopied) for value in state)
    return copy.deepcopy(state)
