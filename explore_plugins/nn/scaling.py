"""How work is cut up, so that the number of calls does not grow with the number of envs."""

import math
from collections.abc import Callable

import torch

USUAL_ENVS = 16  # for which the default windows and batches are sized
_CACHED = 2**17  # numbers that stay in a CPU's cache
_LARGEST = 2**24  # numbers in one chunk


def crowding(envs: int) -> float:
    """The factor on a count of transitions at which each env takes as many steps as it would among the usual number."""
    return max(1.0, envs / USUAL_ENVS)


def chunk_size(rows: int, numbers_per_row: int, most_chunks: int = 32) -> int:
    """The rows to work on at a time: as many as fit in a cache, or more if that would take too many calls."""
    numbers_per_row = max(1, numbers_per_row)
    size = max(_CACHED // numbers_per_row, math.ceil(rows / most_chunks))
    return max(1, min(size, _LARGEST // numbers_per_row))


def in_chunks(
    function: Callable[..., torch.Tensor], numbers_per_row: int, *tensors: torch.Tensor, most_chunks: int = 32
) -> torch.Tensor:
    """A function of the tensors' rows, which holds that many numbers for each while it works."""
    rows = tensors[0].shape[0]
    if not tensors[0].is_cpu:  # where each call costs more than a cache saves
        most_chunks = 1
    size = chunk_size(rows, numbers_per_row, most_chunks)
    if size >= rows:
        return function(*tensors)
    return torch.cat(list(map(function, *(tensor.split(size) for tensor in tensors))))
