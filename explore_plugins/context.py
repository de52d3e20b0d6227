"""What a plugin is told about its surroundings, and how it is built without touching global random state."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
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


@contextmanager
def private_randomness(seed: int | None) -> Iterator[torch.Generator]:
    """Seed the layers built inside, restore torch's global state after, and yield a private generator.

    The seed is hashed, so that an agent with the same seed does not share our random numbers.
    """
    for_layers, for_generator = hashed_seeds(seed)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(for_layers)
        yield torch.Generator().manual_seed(for_generator)


@contextmanager
def same_luck(generator: torch.Generator) -> Iterator[None]:
    """Undo the draws made inside, so that estimates to be compared share them, and later work is left alone."""
    state = generator.get_state()
    try:
        yield
    finally:
        generator.set_state(state)


def hashed_seeds(seed: int | None) -> list[int]:
    return np.random.SeedSequence(seed).generate_state(2).tolist()


def usable_device(device: str | torch.device) -> torch.device:
    """The device that a name stands for, or an error if this machine lacks it."""
    try:
        return torch.empty(0, device=device).device
    except (RuntimeError, AssertionError) as error:
        raise ValueError(f"device {device!r} cannot be used: {str(error).splitlines()[0]}") from None


def inherited_device(algorithms: str | torch.device) -> torch.device:
    """Where a strategy runs if the user names no device. Apple's MPS has no float64, which many of them need."""
    return torch.device("cpu") if torch.device(algorithms).type == "mps" else usable_device(algorithms)
