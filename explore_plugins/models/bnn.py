"""VIME's Bayesian network."""

from typing import Annotated

import torch
from torch.nn.functional import softplus

from ..context import Context
from ..nn.bayes import BayesianMLP
from ..options import Positive, Widths, about
from .base import PoolSize
from .network import BatchSize, LearningRate, NetworkModel, TrainSteps, gaussian_nll

_DRAWS = 16  # weight samples behind a prediction


class BNN(NetworkModel):
    """A network with a factorised Gaussian posterior, fitted by the ELBO (Blundell et al. 2015)."""

    draws: torch.Tensor

    def __init__(
        self,
        context: Context,
        *,
        hidden: Widths = (32,),
        likelihood_sd: Annotated[Positive | None, about("a fixed noise level; None learns it")] = None,
        min_sd: Annotated[Positive, about("the least noise level that can be learned")] = 0.1,
        prior_sd: Annotated[Positive, about("spread of the weights' prior")] = 0.5,
        initial_sd: Annotated[Positive, about("spread of the weights' posterior at the start")] = 0.05,
        learning_rate: LearningRate = 1e-2,
        batch_size: BatchSize = 256,
        train_steps: TrainSteps = 6,
        pool_size: PoolSize = 100_000,
    ) -> None:
        super().__init__(context, pool_size, batch_size, train_steps)
        self.likelihood_sd = likelihood_sd
        self.min_sd = min_sd
        self.prior_sd = prior_sd
        outputs = self.y_dim if likelihood_sd else 2 * self.y_dim
        self.network = BayesianMLP([self.x_dim, *hidden, outputs], initial_sd)
        self.register_buffer("draws", context.randn(_DRAWS, len(self.network.mu)))
        self.start_optimizer(learning_rate)

    def likelihood(self, output: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean and standard deviation of y that the network's output stands for."""
        if self.likelihood_sd:
            return output, torch.full_like(output, self.likelihood_sd)
        mean, raw_sd = output.chunk(2, -1)
        return mean, self.min_sd + softplus(raw_sd.contiguous())

    def loss(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        """The negative ELBO of the pool, per transition."""
        variance = self.network.sigma.square()
        output = self.network(x, self.context.randn(len(x), sum(self.network.widths)), variance)
        nll = gaussian_nll(y, *self.likelihood(output)).sum() / len(x)
        return nll + self.network.kl(variance, self.prior_sd) / len(self.pool.rows)

    def moments(self, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        weights = self.network.weights(self.draws)
        means, sds = self.likelihood(self.network.forward_with(weights, x))  # (draws, n, y_dim)
        return means.mean(0), means.var(0), sds.square().mean(0)
