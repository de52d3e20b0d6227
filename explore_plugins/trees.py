"""Arrays or tensors, nested in dicts and tuples as their space is."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces

Array = Any  # a NumPy array or a tensor


def map_arrays(function: Callable[[Any], Any], tree: Any) -> Any:
    """Apply a function to every array in nested dicts and tuples."""
    if type(tree) is np.ndarray:
        return function(tree)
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


def keys_of(tree: Any) -> Sequence[Any]:
    """Those of a dict or a tuple, or of such a space. Anything else has none."""
    if isinstance(tree, dict | spaces.Dict):
        return list(tree)
    if isinstance(tree, tuple | spaces.Tuple):
        return range(len(tree))
    return ()


def arrays_in(tree: Any) -> list[Array]:
    if type(tree) is np.ndarray:
        return [tree]
    found: list[Array] = []
    map_arrays(found.append, tree)
    return found


def device_of(tree: Any) -> torch.device | None:
    """Where the first tensor lies; None if there are only NumPy arrays."""
    if type(tree) is np.ndarray:
        return None
    return next((array.device for array in arrays_in(tree) if isinstance(array, torch.Tensor)), None)


def copied(tree: Any) -> Any:
    """A copy of an observation or action, since envs and algorithms reuse their arrays.

    :param tree: an array or tensor, or dicts and tuples of them
    """
    return map_arrays(copied_array, tree)


def copied_array(array: Any) -> Array:
    if type(array) is not np.ndarray and isinstance(array, torch.Tensor):  # the first test is several times quicker
        return array.detach().clone()
    return np.array(array)


def to_numpy(tree: Any) -> Any:
    return map_arrays(_as_numpy, tree)


def _as_numpy(array: Array) -> Array:
    if not isinstance(array, torch.Tensor):
        return array
    if array.dtype is torch.bfloat16:  # which NumPy lacks
        array = array.float()
    return array.numpy(force=True)


def fetched(*arrays: Any) -> list[Any]:
    """The same with NumPy arrays in place of tensors. Those on one accelerator come in one copy, and so one wait."""
    found = list(arrays)
    waiting: dict[torch.device, list[int]] = {}
    for index, array in enumerate(arrays):
        if type(array) is np.ndarray or array is None or not isinstance(array, torch.Tensor):
            continue
        if array.is_cpu:
            found[index] = _as_numpy(array)
        else:
            waiting.setdefault(array.device, []).append(index)
    for indices in waiting.values():
        tensors = [arrays[index].detach() for index in indices]
        as_bytes = [
            tensor.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8) for tensor in tensors
        ]
        parts = torch.cat(as_bytes).cpu().split([len(part) for part in as_bytes])
        for index, tensor, part in zip(indices, tensors, parts, strict=True):
            found[index] = _as_numpy(part.clone().view(tensor.dtype).view(tensor.shape))
    return found


def to_device(array: Array, device: torch.device) -> torch.Tensor:
    """Without waiting for CUDA's earlier work to end."""
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(array)
    if array.device == device:
        return array
    return array.to(device, non_blocking=device.type == "cuda")


def as_tensor(array: Array) -> torch.Tensor:
    """A tensor stays where it is, whatever torch's default device."""
    return array if isinstance(array, torch.Tensor) else torch.as_tensor(array)


def where(chosen: np.ndarray, tree: Any, others: Any) -> Any:
    """The entries of ``tree`` that are chosen along the leading axes, and elsewhere those of ``others``."""

    def select(pair: Sequence[Array]) -> Array:
        array, other = pair
        mask = chosen.reshape(chosen.shape + (1,) * (other.ndim - chosen.ndim))
        if not isinstance(other, torch.Tensor):
            return np.where(mask, to_numpy(array), other)
        return torch.as_tensor(array, device=other.device).where(to_device(mask, other.device), other)

    return join_arrays(select, [tree, others])


def concatenate(arrays: Sequence[Array], axis: int = 0) -> Array:
    """A tensor if any of them is one, on the device of the last such."""
    tensors = [array for array in arrays if type(array) is not np.ndarray and isinstance(array, torch.Tensor)]
    if not tensors:
        return np.concatenate(arrays, axis)
    return torch.cat([torch.as_tensor(array, device=tensors[-1].device) for array in arrays], axis)


def all_finite(*arrays: Array) -> bool:
    """A wrapper asks this several times at each step, so each case takes its quickest way. Tensors share one wait."""
    tensors = []
    for array in arrays:
        if not isinstance(array, np.ndarray):
            tensors.append(array)
        elif array.dtype.kind not in "biu" and np.count_nonzero(np.isfinite(array)) != array.size:
            return False
    if not tensors or math.isfinite(sum(tensor.sum() for tensor in tensors)):
        return True
    return all(tensor.isfinite().all() for tensor in tensors)  # since a sum may overflow


def shape_or_type(value: Any) -> Any:
    """What an error says that a plugin gave, in place of a tensor of the right shape."""
    if isinstance(value, torch.Tensor):
        return tuple(value.shape)
    return type(value).__name__
