"""The covariance matrix adaptation evolution strategy, as in Hansen's tutorial (2016)."""

import math
from collections.abc import Callable

import torch

_HASTE = 4.0  # on the covariance's learning rates, whose usual values are for thousands of generations
_FASTEST = 0.2  # the most of the covariance that each of its two updates replaces


def evolve(
    costs: Callable[[torch.Tensor], torch.Tensor],
    mean: torch.Tensor,
    sd: float,
    population: int,
    generations: int,
    generator: torch.Generator,
) -> torch.Tensor:
    """The last generation's mean. ``costs`` is from rows of candidates to a value each. Only their order counts."""
    d = len(mean)
    parents = population // 2
    weights = math.log(parents + 0.5) - torch.arange(1, parents + 1, dtype=torch.float64).log()
    weights /= weights.sum()
    effective = 1 / float(weights.square().sum())  # number of parents
    sd_rate = (effective + 2) / (d + effective + 5)
    path_rate = (4 + effective / d) / (d + 4 + 2 * effective / d)
    rank_one_rate = min(_FASTEST, _HASTE * 2 / ((d + 1.3) ** 2 + effective))
    rank_mu_rate = min(_FASTEST, _HASTE * 2 * (effective - 2 + 1 / effective) / ((d + 2) ** 2 + effective))

    def extended(path: torch.Tensor, step: torch.Tensor, rate: float) -> torch.Tensor:
        """If parents were chosen at random, a path would be distributed as one candidate's step is."""
        return (1 - rate) * path + math.sqrt(rate * (2 - rate) * effective) * step

    covariance = torch.eye(d, dtype=torch.float64)
    path = torch.zeros(d, dtype=torch.float64)
    white_path = torch.zeros(d, dtype=torch.float64)
    for _ in range(generations):
        noise = torch.randn(population, d, dtype=torch.float64, generator=generator)
        steps = noise @ torch.linalg.cholesky(covariance).T
        best = costs(mean + sd * steps.to(mean)).argsort()[:parents].cpu()
        step = weights @ steps[best]
        mean = mean + sd * step.to(mean)

        path = extended(path, step, path_rate)
        rank_one = path.outer(path)
        rank_mu = (steps[best].T * weights) @ steps[best]
        covariance = covariance + rank_one_rate * (rank_one - covariance) + rank_mu_rate * (rank_mu - covariance)
        covariance += 1e-12 * covariance.diag().diag()  # so that rounding leaves it positive definite

        white_path = extended(white_path, weights @ noise[best], sd_rate)
        excess = float(white_path.norm()) / math.sqrt(d - 0.5) - 1  # over the length of a random path
        sd *= math.exp(excess * sd_rate / (1 + sd_rate))
    return mean
