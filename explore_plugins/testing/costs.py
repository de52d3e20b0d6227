"""Checks of a ``Cost``."""

import torch

from ..plugins.signatures import is_current
from .harness import Checks, require, require_private_randomness, same

_SAMPLES = 20_000
_SD = 0.2  # of the Gaussians whose mean cost is checked


class CostChecks(Checks):
    def rows(self, n: int) -> list[torch.Tensor]:
        """obs, action and next_obs"""
        features = self.recipe.build().obs_dim or 3
        generator = torch.Generator().manual_seed(0)
        return [torch.randn(n, width, generator=generator) for width in (features, 1, features)]

    def check_shapes_and_finiteness(self) -> None:
        costs = self.recipe.build()(*self.rows(7))
        require(torch.is_tensor(costs) and costs.shape == (7,), "It must return a tensor (n,) for n rows.")
        require(costs.isfinite().all(), "A cost is NaN or infinite.")

    def check_gradients(self) -> None:
        costs = self.recipe.build()(*(part.requires_grad_() for part in self.rows(7)))
        require(costs.requires_grad, "It has no gradient. Compute it with torch, from next_obs or action.")

    def check_purity(self) -> None:
        cost = self.recipe.build()
        rows = self.rows(7)
        require_private_randomness(lambda: cost(*rows))
        require(same(rows, self.rows(7)), "It writes into its input. Use out-of-place operations.")
        require(same(cost(*rows)[:2], cost(*(part[:2] for part in rows)), 1e-5), "A cost depends on other rows.")

    def check_the_expected_cost(self) -> None:
        cost = self.recipe.build()
        if not is_current(type(cost), "expected", "__call__"):
            return
        obs, action, noise = self.rows(_SAMPLES)
        means = noise[:3].double()
        covariances = _SD**2 * torch.eye(means.shape[1]).double().expand(3, -1, -1)
        sampled = torch.stack([cost(obs, action, mean.float() + _SD * noise) for mean in means])
        expected = cost.expected(means, covariances)
        require(expected.shape == (3,), "expected() must return a tensor (n,) for n Gaussians.")
        require(
            ((expected - sampled.mean(1)).abs() <= 0.1 * sampled.std(1) + 1e-4).all(),
            f"expected() gives {expected.tolist()}, where samples give {sampled.mean(1).tolist()}.",
        )
