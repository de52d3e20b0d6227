"""Experience as the environment gave it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass
class Transitions:
    """Arrays with leading axes ``(steps, envs)``. A Dict or Tuple space gives a dict or tuple of them.

    ``next_obs`` is the true successor, never a reset. ``valid`` marks the real entries: the others, such
    as an autoreset's dummy step, earn 0 and teach nothing. ``episode_start`` marks the entries whose
    ``obs`` came from a reset that no ``terminated`` or ``truncated`` announced.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any
    valid: Any = None
    episode_start: Any = None

    def __getitem__(self, index: Any) -> "Transitions":
        """Index the leading axes of every array, as in ``transitions[10:20]``."""
        return Transitions(**map_arrays(lambda array: array[index], vars(self)))

    @staticmethod
    def concatenate(parts: Sequence["Transitions"]) -> "Transitions":
        """Join along the steps axis."""
        return Transitions(**join_arrays(np.concatenate, [vars(part) for part in parts]))


def map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function to every array in nested dicts and tuples."""
    if isinstance(tree, dict):
        return {key: map_arrays(function, value) for key, value in tree.items()}
    if isinstance(tree, tuple):
        return tuple(map_arrays(function, value) for value in tree)
    return None if tree is None else function(tree)


def join_arrays(join: Callable[[Any], Any], trees: Sequence[Any]) -> Any:
    """Apply a function to each list of matching arrays in trees of one structure."""
    first = trees[0]
    if isinstance(first, dict):
        return {key: join_arrays(join, [tree[key] for tree in trees]) for key in first}
    if isinstance(first, tuple):
        return tuple(join_arrays(join, parts) for parts in zip(*trees, strict=True))
    return None if first is None else join(trees)
