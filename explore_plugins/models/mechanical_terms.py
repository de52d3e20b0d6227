"""The terms of which a rigid mechanism's equations of motion are made."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn
from torch.nn.functional import pad

_MOST_HARMONICS = 5
_AFFORDABLE_WEIGHTS = 20_000  # above this, there are fewer harmonics
_MAX_WEIGHTS = 2**17


class Terms(NamedTuple):
    """Each wave times each product is a term."""

    waves: torch.Tensor  # (n, waves): cos k·θ for each whole vector k, then sin k·θ
    products: torch.Tensor  # (n, products): of two among 1, the other features and the actions


class Basis(nn.Module):
    """The terms for ``width`` inputs, of which ``angles`` are angles."""

    multiples: torch.Tensor  # (waves / 2, angles)
    degrees: torch.Tensor  # (products,)
    matrix: torch.Tensor
    shift: torch.Tensor
    angles: torch.Tensor

    def __init__(self, width: int, angles: list[int], outputs: int) -> None:
        super().__init__()
        eye = torch.eye(width)
        factors = pad(eye[:, [column for column in range(width) if column not in angles]], (1, 0))  # the first is 1
        pairs = torch.triu_indices(factors.shape[1], factors.shape[1])
        multiples = _multiples(len(angles), weights_per_wave=outputs * pairs.shape[1])
        frequencies = eye[:, angles] @ multiples.T
        phases = torch.tensor([math.pi / 2, 0]).repeat_interleave(len(multiples))
        self.n_waves = len(phases)
        self.n_products = pairs.shape[1]
        buffers = {
            "multiples": multiples,
            "degrees": pairs.count_nonzero(0),
            # Inputs go to [the waves' phases | each product's first factor | its second] by one affine map.
            "matrix": torch.cat([frequencies, frequencies, factors[:, pairs.flatten()]], 1),
            "shift": torch.cat([phases, pairs.flatten() == 0]),
            "angles": torch.tensor(angles, dtype=torch.int64),
        }
        for name, value in buffers.items():
            self.register_buffer(name, value, persistent=False)

    def in_units(self, scale: torch.Tensor) -> Callable[[torch.Tensor], Terms]:
        """The function from raw inputs to terms. Factors are divided by their scale, and keep their zero."""
        matrix = self.matrix / scale.index_fill(0, self.angles, 1)[:, None]
        sizes = [self.n_waves, self.n_products, self.n_products]

        def terms(inputs: torch.Tensor) -> Terms:
            phases, first, second = torch.addmm(self.shift, inputs, matrix).split(sizes, 1)
            return Terms(phases.sin(), first * second)

        return terms


def _multiples(angles: int, weights_per_wave: int) -> torch.Tensor:
    """The vectors k, with one of each pair k and −k, up to the highest harmonic that is affordable."""
    if weights_per_wave * 3**angles > _MAX_WEIGHTS:
        raise ValueError("model 'mechanical' would have too many terms for these features and angles: use 'ensemble'")
    affordable = (
        harmonics
        for harmonics in range(_MOST_HARMONICS, 1, -1)
        if weights_per_wave * (2 * harmonics + 1) ** angles <= _AFFORDABLE_WEIGHTS
    )
    harmonics = next(affordable, 1)
    every = list(itertools.product(range(-harmonics, harmonics + 1), repeat=angles))
    return torch.tensor(every[len(every) // 2 :], dtype=torch.float32)
