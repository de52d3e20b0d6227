"""The closed form behind ``vime``, for a whole batch and without autograd."""

from typing import Any, NamedTuple

import numpy as np
import torch

from ..models.bnn import BNN
from ..nn.stats import LIMIT

Array = Any  # a NumPy array or a tensor: the formulas use only what the two share
_CHUNK_ELEMENTS = 2**21


class _Layer(NamedTuple):
    weight: Array
    bias: Array
    weight_variance: Array
    bias_variance: Array
    weight_half_fourth: Array  # σ⁴/2
    bias_half_fourth: Array
    epsilon: Array
    zeros: Array  # this and the next are arrays because NumPy is slow to take a Python number
    factors: Array  # λ²/2


class InformationGain:
    """The gain under one fixed posterior, by one forward and one hand-derived backward pass.

    A layer with input a samples z = a μ + √v ε, where v = a² σ². With δ = ∂NLL/∂z and κ = δ ε / √v, its
    gradients are a δᵀ in μ and σ · (a² κᵀ) in σ, and H is 1/σ² in μ and 2/σ² in σ.
    """

    def __init__(self, model: BNN, noise: torch.Tensor, step_size: float, use_numpy: bool) -> None:
        network = model.network

        def precise(tensor: torch.Tensor) -> torch.Tensor:
            # Double precision keeps a ReLU's side from depending on how rows are batched.
            return tensor.detach().to(tensor.dtype if tensor.is_mps else torch.float64, copy=True)

        def fixed(tensor: torch.Tensor) -> Array:
            return precise(tensor).numpy() if use_numpy else precise(tensor)

        self.use_numpy = use_numpy
        self.samples = len(noise)
        self.x_dim, self.y_dim, self.absolute = model.x_dim, model.y_dim, model.absolute
        self.likelihood_sd, self.min_sd = model.likelihood_sd, model.min_sd
        self.shift, self.scale = fixed(model.units.mean), fixed(model.units.scale)
        self.factor = 0.5 * (step_size / self.samples) ** 2
        epsilons = (noise if self.samples > 1 else noise[0, 0]).split(network.widths, -1)
        sigmas = network.layers(torch.nn.functional.softplus(precise(network.rho)))
        self.layers = []
        for mu, sigma, epsilon in zip(network.layers(network.mu), sigmas, epsilons, strict=True):
            variance = [fixed(part) ** 2 for part in sigma]
            half_fourth = [0.5 * part**2 for part in variance]
            zeros = variance[1] * 0
            arrays = [*map(fixed, mu), *variance, *half_fourth, fixed(epsilon), zeros, zeros + self.factor]
            self.layers.append(_Layer(*arrays))
        largest = max(m * n if self.samples > 1 else m + n for m, n in network.shapes)
        self.chunk = max(1, _CHUNK_ELEMENTS // max(largest, self.samples * sum(network.widths)))

    def __call__(self, features: Array) -> Array:
        """A batch's features (n, width) -> (n,). One row may come as (width,), on which NumPy is quickest."""
        xp: Any = np if self.use_numpy else torch
        dot: Any = np.ndarray.dot if self.use_numpy and self.samples == 1 else xp.matmul
        if features.ndim == 2 and len(features) > self.chunk:
            return xp.concatenate([self(features[i : i + self.chunk]) for i in range(0, len(features), self.chunk)])
        if features.ndim == 1 and self.samples > 1:
            features = features[None]
        rows = features[..., :-1] - self.shift
        y = rows[..., self.x_dim :]
        if not self.absolute:
            y -= features[..., : self.y_dim]
        rows /= self.scale
        if xp.count_nonzero(abs(rows) > LIMIT):
            xp.clip(rows, -LIMIT, LIMIT, out=rows)

        a, active = rows[..., : self.x_dim], None
        tape = []  # arrays gain a leading axis of samples, given several
        for layer in self.layers:
            a2 = a * a
            v = dot(a2, layer.weight_variance) + layer.bias_variance
            slope = layer.epsilon / xp.sqrt(v)
            z = dot(a, layer.weight) + layer.bias + slope * v
            tape.append((layer, a, a2, active, v, slope))
            if layer is not self.layers[-1]:
                a, active = xp.maximum(z, layer.zeros), z > layer.zeros

        delta, gain = self._output_gradient(xp, z, y), 0.0
        for layer, a, a2, active, v, slope in reversed(tape):
            kappa = delta * slope
            if self.samples == 1:
                fourth = dot(a2 * a2, layer.weight_half_fourth) + layer.bias_half_fourth
                gain = gain + dot(delta * delta * v + kappa * kappa * fourth, layer.factors)
            else:
                in_mu = _summed_norm(xp, a, delta, layer.weight_variance, layer.bias_variance)
                in_sigma = _summed_norm(xp, a2, kappa, layer.weight_half_fourth, layer.bias_half_fourth)
                gain = gain + self.factor * (in_mu + in_sigma)
            if active is not None:
                delta = dot(delta, layer.weight.T) * active + a * dot(kappa, layer.weight_variance.T)
        return xp.asarray(gain)

    def _output_gradient(self, xp: Any, z: Array, y: Array) -> Array:
        """∂NLL/∂z, for the likelihood of ``BNN.likelihood``."""
        if self.likelihood_sd:
            return (z - y) / self.likelihood_sd**2
        mean, raw_sd = z[..., : self.y_dim], z[..., self.y_dim :]
        softplus = xp.logaddexp(raw_sd, self.layers[-1].zeros[: self.y_dim])
        sd = softplus + self.min_sd
        error = mean - y
        in_mean = error / (sd * sd)
        sigmoid = xp.exp(raw_sd - softplus)
        return xp.concatenate([in_mean, (sigmoid - sigmoid * error * in_mean) / sd], -1)


def _summed_norm(xp: Any, inputs: Array, deltas: Array, weight_metric: Array, bias_metric: Array) -> Array:
    """The weighted squared norm of each row's gradient Σ_s inputs_s deltas_sᵀ, with 1 as the bias's input."""
    total = deltas.sum(0)  # (n, outputs)
    if inputs.ndim == 2:  # the first layer's input is the same in every sample
        return (total**2 * (inputs**2 @ weight_metric + bias_metric)).sum(-1)
    gradients = xp.moveaxis(inputs, 0, 2) @ xp.moveaxis(deltas, 0, 1)  # (n, inputs, outputs)
    return (gradients**2).reshape(len(total), -1) @ weight_metric.reshape(-1) + total**2 @ bias_metric
