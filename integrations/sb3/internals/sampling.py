"""Sampling a policy's training actions with noise of our own."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from torch import nn

from .owner import running_frame
from .sde import actor_of


def require_sampled_actions(model: Any) -> None:
    name = type(model).__name__
    if not list(model.policy.parameters()):
        raise TypeError(
            f"NoiseCallback shapes the noise of a torch policy, and this {name} has none, as in SBX: use "
            "Stable-Baselines3's algorithms, or SBX's use_sde=True or action_noise"
        )
    if not isinstance(model, OnPolicyAlgorithm | OffPolicyAlgorithm) or not hasattr(actor_of(model), "action_dist"):
        raise TypeError(
            f"{name} does not sample its actions from a distribution, so it has no noise to shape: "
            "try thompson() for DQN, and SB3's action_noise for TD3 and DDPG"
        )
    if model.use_sde:
        raise ValueError("gSDE has action noise of its own: drop use_sde, or the noise callback")
    if not isinstance(model.action_space, spaces.Box | spaces.Discrete):
        raise ValueError(f"action noise needs Box or Discrete actions, not {model.action_space}")


class SamplingHook:
    """A forward hook that samples the actions again, while the ``learn()`` that attached it collects them.

    One that an exception has left behind does nothing, and a copy of the policy gets none.
    """

    def __init__(self, model: Any, next_noise: Callable[[], np.ndarray]) -> None:
        self._model = model
        self._next_noise = next_noise
        self._off_policy = isinstance(model, OffPolicyAlgorithm)
        self._has_sampled = False

    def attach(self) -> None:
        sampler = actor_of(self._model)
        self._learn = running_frame("learn")
        for hook in list(sampler._forward_hooks.values()):
            if isinstance(hook, SamplingHook) and hook._learn is self._learn:
                raise ValueError("an agent can sample with only one noise: drop the other noise callback")
        self._handle = sampler.register_forward_hook(self)

    def detach(self) -> None:
        self._handle.remove()
        self._learn = None

    def require_effect(self) -> None:
        """Call it after a step. Off-policy agents are exempt, since they start with random actions."""
        if not (self._has_sampled or self._off_policy):
            raise TypeError(
                f"{type(self._model).__name__} takes its actions without calling policy(obs), so the noise cannot "
                "reach them: for RecurrentPPO, upgrade sb3-contrib to 2.8 or later"
            )

    def __call__(self, sampler: nn.Module, inputs: Any, output: Any) -> Any:
        if not self._is_collecting():
            return None
        self._has_sampled = True
        distribution: Any = sampler.action_dist
        noise = torch.as_tensor(self._next_noise(), device=self._model.device)
        actions = _sample(distribution.distribution, noise)
        if self._off_policy:
            return actions.tanh()
        plain_actions, values, _, *lstm_states = output
        return actions.reshape(plain_actions.shape), values, distribution.log_prob(actions), *lstm_states

    def _is_collecting(self) -> bool:
        """Not when another callback, such as an evaluation, asks the policy."""
        asker = running_frame("collect_rollouts", "on_step", "on_rollout_start", "on_rollout_end", "learn")
        return bool(asker) and asker.f_code.co_name == "collect_rollouts" and running_frame("learn") is self._learn

    def __reduce__(self) -> tuple[Any, ...]:
        return IdleHook, ()


class IdleHook:
    def __call__(self, *arguments: Any) -> None:
        pass


def _sample(distribution: Any, noise: torch.Tensor) -> torch.Tensor:
    """A draw from a Normal or a Categorical, made from standard normal noise."""
    if isinstance(distribution, torch.distributions.Normal):
        return distribution.loc + distribution.scale * noise
    gumbel = -torch.log(-torch.special.log_ndtr(noise))
    return (distribution.logits + gumbel).argmax(-1)
