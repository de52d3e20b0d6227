"""Making a goal that pays 1 as easy to learn as one that ends a cost of 1 a step."""

from typing import Any

import numpy as np
import torch


class GoalValues:
    """Adjusts an agent's values where its goals pay a positive reward. Otherwise it changes nothing.

    Values that start at 0 are then pessimistic, and staying at the start looks better than any way out. So they start
    at what a goal is worth, as they do by themselves with rewards of -1 and 0.

    SB3 ends no episode at a relabelled goal, whose reward thus flows for ever. If the task's goal paid only once, the
    agent would learn to linger beside it. So an ending there is bootstrapped, as a time limit is.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._is_new = _is_untrained(model.policy)
        self._best_reward = 0.0
        self._endings: list[tuple[int, int]] = []  # slots and envs

    def note_step(self, best_rewards: np.ndarray, ended_at_goal: np.ndarray) -> None:
        """Call it before the buffer stores the step."""
        self._best_reward = float(best_rewards.max())
        for env in np.flatnonzero(ended_at_goal & (best_rewards > 0)).tolist():
            self._endings.append((self._model.replay_buffer.pos, env))

    def apply(self) -> None:
        """Call it between collecting and training."""
        model = self._model
        for slot, env in self._endings:
            model.replay_buffer.timeouts[slot, env] = 1
        self._endings = []
        if self._is_new and model._n_updates == 0 and self._best_reward > 0 and model.gamma < 1:
            self._start_at_goals_worth()

    @torch.no_grad()
    def _start_at_goals_worth(self) -> None:
        reward = np.array(self._best_reward)
        if normalizer := self._model.get_vec_normalize_env():
            reward = normalizer.normalize_reward(reward)
        worth = float(reward) / (1 - self._model.gamma)
        for network, target in _value_networks(self._model.policy):
            network[-1].bias.fill_(worth)
            target[-1].bias.fill_(worth)


def _is_untrained(policy: Any) -> bool:
    """A model counts no updates for weights that it took from another. But only a new network equals its target."""
    return all(torch.equal(network[-1].weight, target[-1].weight) for network, target in _value_networks(policy))


def _value_networks(policy: Any) -> list[tuple[Any, Any]]:
    """Each with its target. SBX's are not torch's, and are left as they are."""
    if hasattr(policy, "critic_target"):
        return list(zip(policy.critic.q_networks, policy.critic_target.q_networks, strict=True))
    if hasattr(policy, "q_net_target"):
        return [(policy.q_net.q_net, policy.q_net_target.q_net)]
    if hasattr(policy, "quantile_net_target"):
        return [(policy.quantile_net.quantile_net, policy.quantile_net_target.quantile_net)]
    return []
