"""The two networks that let ``DQN.train()`` train every member of a posterior at once."""

from collections.abc import Callable
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import NatureCNN
from torch import nn

from explore_plugins.posteriors.base import Posterior
from explore_plugins.posteriors.units import RewardUnits

from .thompson_buffer import Shared


class _Network(nn.Module):
    def __init__(self, posterior: Posterior, preprocess: Callable[[Any], Any], units: RewardUnits | None) -> None:
        super().__init__()
        self.posterior = posterior
        self.preprocess = preprocess
        self.units = units

    def forward(self, obs: Any) -> torch.Tensor:
        """Training rows for a sample of the buffer. For plain observations, the members' mean Q-values."""
        if isinstance(obs, Shared):
            return self.rows(obs)
        return self.members(obs).mean(0)

    def members(self, obs: Any) -> torch.Tensor:
        """Their Q-values in the task's units, (members, n, actions)."""
        values = self.posterior(self.preprocess(obs))
        if self.units is None:
            return values
        return self.units.in_task_units(values)

    def rows(self, sample: Shared) -> torch.Tensor:
        raise NotImplementedError


class OnlineNetwork(_Network):
    """Gives (members × n, actions), from which ``train()`` picks the actions taken."""

    checks_values = False  # where the buffer has not checked the observations

    def checked(self, values: torch.Tensor) -> torch.Tensor:
        if self.checks_values and not values.isfinite().all():
            raise ValueError("a Q-value is NaN or infinite: so is a part of an observation that the extractor reads")
        return values

    def rows(self, sample: Shared) -> torch.Tensor:
        values = self.checked(self.posterior.trained_values(self.preprocess(sample.obs)))
        if sample.mask is not None:
            values = values * sample.mask
        penalty = self.posterior.penalty(sample.n_transitions)
        if penalty is not None:
            values = _AddToLoss.apply(values, penalty)
        return values.flatten(0, 1)


class TargetNetwork(_Network):
    """Gives one column, each member's value of the successor, so that ``train()``'s max leaves it as it is."""

    def __init__(self, posterior: Posterior, online: OnlineNetwork) -> None:
        super().__init__(posterior, online.preprocess, online.units)
        self._online = (online,)  # in a tuple, so that its parameters are not counted as ours
        self._norms = [module for module in online.modules() if getattr(module, "track_running_stats", False)]

    def rows(self, sample: Shared) -> torch.Tensor:
        learning = [norm for norm in self._norms if norm.training]
        for norm in learning:  # successors must not move the online network's batch statistics
            norm.eval()
        masks = {} if sample.legal is None else {"legal": sample.legal}
        values = self._online[0].posterior.next_values(self.posterior, self.preprocess(sample.obs), **masks)
        for norm in learning:
            norm.train()
        return self._online[0].checked(values).reshape(-1, 1)


class _AddToLoss(torch.autograd.Function):
    """Passes values on, and backpropagates as if the penalty had been added to the loss made from them."""

    @staticmethod
    def forward(ctx: Any, values: torch.Tensor, penalty: torch.Tensor) -> torch.Tensor:
        return values.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        return gradients[0], gradients[0].new_ones(())


def as_indices(obs: torch.Tensor) -> torch.Tensor:
    """In place of SB3's one-hot rows, which take longer to build than a gradient step when states are many."""
    return obs.long().reshape(-1, 1)


class ConvTrunk(NatureCNN):
    """The Atari network's convolutions. Its 512-unit layer is left to ``net_arch``, so that each head has one."""

    def __init__(self, observation_space: spaces.Box, normalized_image: bool = False) -> None:
        super().__init__(observation_space, 1, normalized_image)
        self._features_dim = self.linear[0].in_features  # type: ignore[assignment]
        self.linear = nn.Sequential()
