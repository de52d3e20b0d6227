"""What a plugin is told about its surroundings."""

from dataclasses import dataclass

import gymnasium as gym
import torch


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
    def _plain(self) -> "Context":
        """The context of the features that a bonus's encoder was given."""
        return self

    def randn(self, *shape: int) -> torch.Tensor:
        """Standard normal noise from the private generator, on the device."""
        return torch.randn(shape, generator=self.generator).to(self.device)

    def randint(self, high: int, *shape: int) -> torch.Tensor:
        """Integers below ``high`` from the private generator, on the device."""
        return torch.randint(high, shape, generator=self.generator).to(self.device)
