"""VIME's information gain."""

from typing import Annotated, Any

import numpy as np
import torch

from ..batch import Batch
from ..context import Context
from ..models.bnn import BNN
from ..nn.stats import LIMIT
from ..options import Positive, SmallCount, about
from .base import Model, ModelBonus, ModelOptions

Array = Any  # a NumPy array or a tensor: the formulas use only what the two share
_NUMPY_ROWS = 256  # up to here, torch's cost a call outweighs the arithmetic
_CHUNK_ELEMENTS = 2**21


class Vime(ModelBonus):
    """Information gain about a Bayesian dynamics model (Houthooft et al. 2016).

    The score is ½ λ² gᵀH⁻¹g: the KL divergence by which one Newton step on a transition would move the
    posterior, where g is the gradient of its log-likelihood and H is the Hessian of the KL.
    """

    model: BNN
    noise: torch.Tensor

    def __init__(
        self,
        context: Context,
        *,
        samples: Annotated[SmallCount, about("draws over which a gradient is averaged")] = 1,
        step_size: Annotated[Positive, about("λ; most normalizers cancel it")] = 0.01,
        model: Model = "bnn",
        model_options: ModelOptions = None,
    ) -> None:
        super().__init__(context, model, model_options)
        if not isinstance(self.model, BNN):
            raise ValueError(f"vime needs a posterior over weights: use model='bnn', not {model!r}")
        self.step_size = step_size
        self.register_buffer("noise", context.randn(samples, 1, sum(self.model.network.widths)))
        self._gains: dict[Any, _InformationGain] = {}  # by array library, until the posterior moves

    def score(self, batch: Batch) -> torch.Tensor:
        features = batch.features.reshape(-1, batch.features.shape[-1])
        if len(features) <= _NUMPY_ROWS and self.context.device.type == "cpu":
            return torch.from_numpy(self._gain(np)(features).reshape(batch.features.shape[:2]))
        rows = torch.from_numpy(features).to(self.context.device)
        return self._gain(torch)(rows).view(batch.features.shape[:2])

    def update(self, batch: Batch) -> dict[str, float]:
        metrics = self.model.update(batch)
        self.noise.copy_(self.context.randn(*self.noise.shape))
        self._gains = {}
        return metrics

    def _gain(self, library: Any) -> "_InformationGain":
        if library.__name__ not in self._gains:
            self._gains[library.__name__] = _InformationGain(self, library is np)
        return self._gains[library.__name__]

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self._gains = {}


class _InformationGain:
    """The gain under one fixed posterior, by one forward and one hand-derived backward pass.

    A layer with input a samples z = a μ + √v ε, where v = a² σ². With δ = ∂NLL/∂z and κ = δ ε / √v, its
    gradients are a δᵀ in μ and σ · (a² κᵀ) in σ, and H is 1/σ² in μ and 2/σ² in σ.
    """

    def __init__(self, bonus: Vime, use_numpy: bool) -> None:
        model, network = bonus.model, bonus.model.network

        def fixed(tensor: torch.Tensor) -> Array:
            # Double precision keeps a ReLU's side from depending on how rows are batched.
            tensor = tensor.detach().to(tensor.dtype if tensor.is_mps else torch.float64, copy=True)
            return tensor.numpy() if use_numpy else tensor

        self.use_numpy = use_numpy
        self.samples = len(bonus.noise)
        self.factor = 0.5 * (bonus.step_size / self.samples) ** 2
        self.x_dim, self.y_dim = model.x_dim, model.y_dim
        self.likelihood_sd, self.min_sd = model.likelihood_sd, model.min_sd
        self.shift, self.scale = fixed(model.units.mean), fixed(model.units.scale)
        noise = bonus.noise if self.samples > 1 else bonus.noise[0]
        self.layers = []
        for mu, sigma, epsilon in zip(
            network.layers(network.mu), network.layers(network.sigma), noise.split(network.widths, -1), strict=True
        ):
            variance = [fixed(part) ** 2 for part in sigma]
            half_fourth = [0.5 * part**2 for part in variance]
            self.layers.append((*map(fixed, mu), *variance, *half_fourth, fixed(epsilon)))
        largest = max(m * n if self.samples > 1 else m + n for m, n in network.shapes)
        self.chunk = max(1, _CHUNK_ELEMENTS // max(largest, self.samples * sum(network.widths)))

    def __call__(self, features: Array) -> Array:
        """A batch's features (n, ...) -> (n,)"""
        xp: Any = np if self.use_numpy else torch
        if len(features) > self.chunk:
            return xp.concatenate([self(features[i : i + self.chunk]) for i in range(0, len(features), self.chunk)])
        rows = features[:, :-1] - self.shift
        rows[:, self.x_dim :] -= features[:, : self.y_dim]
        rows /= self.scale
        if xp.count_nonzero(abs(rows) > LIMIT):
            rows = rows.clip(-LIMIT, LIMIT)
        z, y = rows[:, : self.x_dim], rows[:, self.x_dim :]

        tape: list[tuple[Array, ...]] = []  # arrays are (n, width), or (samples, n, width) given several
        for weight, bias, weight_variance, bias_variance, _, _, epsilon in self.layers:
            a = z * (z > 0) if tape else z
            a2 = a * a
            v = a2 @ weight_variance + bias_variance
            slope = epsilon / xp.sqrt(v)
            z = a @ weight + bias + slope * v
            tape.append((a, a2, v, slope))

        delta = self._output_gradient(xp, z, y)
        gain: Array = 0
        for weight, _, variance, bias_variance, half_fourth, bias_half_fourth, _ in self.layers[::-1]:
            a, a2, v, slope = tape.pop()
            kappa = delta * slope
            if self.samples == 1:
                terms = delta * delta * v + kappa * kappa * ((a2 * a2) @ half_fourth + bias_half_fourth)
                gain = gain + terms.sum(-1)
            else:
                gain = gain + _summed_norm(xp, a, delta, variance, bias_variance)
                gain = gain + _summed_norm(xp, a2, kappa, half_fourth, bias_half_fourth)
            if tape:
                delta = (delta @ weight.T) * (a > 0) + a * (kappa @ variance.T)
        return gain * self.factor

    def _output_gradient(self, xp: Any, z: Array, y: Array) -> Array:
        """∂NLL/∂z, for the likelihood of ``BNN.likelihood``."""
        if self.likelihood_sd:
            return (z - y) / self.likelihood_sd**2
        mean, raw_sd = z[..., : self.y_dim], z[..., self.y_dim :]
        soft = xp.logaddexp(raw_sd, raw_sd * 0)
        sd = soft + self.min_sd
        error = (mean - y) / sd
        sigmoid = xp.exp(raw_sd - soft)
        return xp.concatenate([error / sd, (1 - error * error) * sigmoid / sd], -1)


def _summed_norm(xp: Any, inputs: Array, deltas: Array, weight_metric: Array, bias_metric: Array) -> Array:
    """The weighted squared norm of each row's gradient Σ_s inputs_s deltas_sᵀ, with 1 as the bias's input."""
    total = deltas.sum(0)  # (n, outputs)
    if inputs.ndim == 2:  # the first layer's input is the same in every sample
        return (total**2 * (inputs**2 @ weight_metric + bias_metric)).sum(-1)
    gradients = xp.moveaxis(inputs, 0, 2) @ xp.moveaxis(deltas, 0, 1)  # (n, inputs, outputs)
    return (gradients**2).reshape(len(total), -1) @ weight_metric.reshape(-1) + total**2 @ bias_metric
