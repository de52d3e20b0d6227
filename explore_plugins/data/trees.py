"""Arrays or tensors, nested in dicts and tuples as their space is."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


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


def copied(tree: Any) -> Any:
    """A copy of an observation or action, since envs and algorithms reuse their arrays."""
    return tree.copy() if type(tree) is np.ndarray else map_arrays(np.array, tree)
