"""What a plugin is told about its surroundings, and where it runs."""

from dataclasses import dataclass, fields, replace
from typing import Any

import gymnasium as gym
import torch

from ..trees import Array, to_device


@dataclass(frozen=True)
class Context:
    """The first argument of a plugin's constructor.

    ``obs_dim`` and ``action_dim`` count the flat features. ``generator`` is the plugin's only source of
    randomness. It lives on the CPU, so that a seed and a checkpoint mean the same on every device.
    """

    observation_space: gym.Space
    action_space: gym.Space
    obs_dim: int
    action_dim: int
    device: torch.device
    generator: torch.Generator

    @property
    def unencoded(self) -> "Context":
        """The context of the space's own features, as it was before the bonus's encoder."""
        return self

    def encoded(self, obs_dim: int) -> "Context":
        return replace(_EncodedContext(**self.shared(), source=self.unencoded), obs_dim=obs_dim)

    def shared(self) -> dict[str, Any]:
        """The fields that every kind of context has."""
        return {field.name: getattr(self, field.name) for field in fields(Context)}

    def tensor(self, array: Array) -> torch.Tensor:
        """An array on the device, where it goes without waiting for a GPU.

        :param array: a NumPy array or a tensor, whose memory the result may share
        """
        return to_device(array, self.device)

    def randn(self, *shape: int) -> torch.Tensor:
        """Standard normal noise from the private generator, on the device.

        :param shape: of the tensor
        """
        return self.tensor(torch.randn(shape, generator=self.generator))

    def randint(self, high: int, *shape: int) -> torch.Tensor:
        """Integers from the private generator, on the device.

        :param high: one more than the largest
        :param shape: of the tensor
        """
        return self.tensor(torch.randint(high, shape, generator=self.generator))


@dataclass(frozen=True)
class _EncodedContext(Context):
    source: Context

    @property
    def unencoded(self) -> Context:
        return self.source


def usable_device(device: str | torch.device) -> torch.device:
    """The device that a name stands for, or an error if this machine lacks it."""
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"device {device!r} cannot be used: {str(error).splitlines()[0]}") from None


def inherited_device(algorithms: str | torch.device) -> torch.device:
    """Where a strategy runs if the user names no device. Apple's MPS has no float64, which many of them need."""
    if torch.device(algorithms).type == "mps":
        return torch.device("cpu")
    return usable_device(algorithms)
