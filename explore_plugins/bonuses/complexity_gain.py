"""Variational complexity gain."""

from typing import Annotated, ClassVar

import torch

from ..data.batch import Batch
from ..models.base import gaussian_nll
from ..options import SmallCount, about
from ..plugins.context import Context
from ..plugins.registry import plugin_class
from .model_bonus import Model, ModelBonus, ModelOptions


class ComplexityGain(ModelBonus):
    """How much a step of learning on a transition would raise KL(posterior ‖ prior) (Graves et al. 2017).

    To first order that is −∇KLᵀ F⁻¹ ∇NLL, which can be negative. F is the posterior's Fisher information, so the step
    is Bayes' rule for one more transition, and moves the weights that are still uncertain. A plain gradient step moves
    those that are best known, whose gain has a random sign. One forward-mode pass along F⁻¹∇KL scores a batch.
    """

    purpose = "research on learning progress"
    former_defaults: ClassVar = {"natural": False}
    seeks_novelty = False  # it rewards what the model can learn from, which is often what it has begun to learn
    noise: torch.Tensor
    direction: torch.Tensor

    def __init__(
        self,
        context: Context,
        *,
        samples: Annotated[SmallCount, about("weight samples over which a gradient is averaged")] = 4,
        natural: Annotated[bool, about("take a natural-gradient step, with each sample and its mirror image")] = True,
        model: Model = "bnn",
        model_options: ModelOptions = None,
    ) -> None:
        super().__init__(context, model, model_options)
        self.require_model(isinstance(self.model, plugin_class("model", "bnn")), "a posterior over weights", "bnn")
        self.samples = samples
        self.natural = natural
        self.register_buffer("noise", self._draw())
        self.register_buffer("direction", torch.zeros_like(self.noise))  # how each sample's weights move along ∇KL

    def score(self, batch: Batch) -> torch.Tensor:
        x, y = self.model.examples(batch)
        network = self.model.network

        def nll(weights: torch.Tensor) -> torch.Tensor:
            return gaussian_nll(y, *self.model.likelihood(network.forward_with(weights, x))).sum(-1).mean(0)

        return -torch.func.jvp(nll, (network.weights(self.noise),), (self.direction,))[1].view(batch.shape)

    def update(self, batch: Batch) -> dict[str, float]:
        metrics = self.model.update(batch)
        network = self.model.network
        self.noise.copy_(self._draw())
        in_mu, in_rho = torch.autograd.grad(self.model.kl(network.sigma**2, self.noise), (network.mu, network.rho))
        slope = network.rho.detach().sigmoid()  # dσ/dρ
        in_sigma = in_rho * slope
        if self.natural:  # F⁻¹ is σ² for μ, and σ²/2 for σ
            variance = network.sigma.detach().square()
            in_mu = variance * in_mu
            in_sigma = variance / 2 * in_rho / slope
        self.direction.copy_(in_mu + in_sigma * self.noise)
        return metrics

    def _draw(self) -> torch.Tensor:
        noise = self.model.draw(self.samples)
        if self.natural:  # in mirror images, a term cancels whose mean is 0 and which would swamp the rest
            return torch.cat([noise, -noise])
        return noise
