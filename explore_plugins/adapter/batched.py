"""The bonus for an env that steps many copies at once, in torch."""

from typing import Any

import gymnasium as gym
import torch
from gymnasium.vector import AutoresetMode

from ..explorer import Explorer
from ..options import Count, checked
from .batched_steps import BatchedSteps
from .explorers import BonusLike, checked_extrinsic_weight, explorer_for


class BatchedBonus:
    """Follows a batched torch env, and gives its learner intrinsic rewards or advantages.

    Call ``before_step`` and ``after_step`` around each step. An on-policy learner then takes ``advantages`` once a
    rollout, and any other takes ``intrinsic_rewards`` after each step. All of it may run under ``inference_mode``, and
    the env may reuse its tensors. A reset that no ending announced is told by the observations.

    >>> from explore_plugins.envs.torch_maze import TorchMaze
    >>> maze = TorchMaze(8)
    >>> bonus = BatchedBonus(maze.single_observation_space, maze.single_action_space)
    >>> actions = torch.rand(8, 2)
    >>> bonus.before_step(maze.observations(), actions)
    >>> bonus.after_step(*maze.step(actions)[:4])
    >>> bonus.intrinsic_rewards().shape
    torch.Size([1, 8])

    :param observation_space: that of one env
    :param action_space: that of one env
    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param rollout_steps: the steps of each env in an on-policy learner's rollout; None for any other learner
    :param autoreset_mode: when the env resets, in Gymnasium's terms; by default inside the step that ends an episode
    :param extrinsic_weight: the factor by which the learner multiplies the task's reward
    :param keywords: passed to ``Explorer``. By default, the seed is the one given to ``torch.manual_seed``
    """

    explorer: Explorer
    """The explorer, which holds all of the bonus's state."""

    def __init__(
        self,
        observation_space: gym.Space,
        action_space: gym.Space,
        bonus: BonusLike = "auto",
        *,
        rollout_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.SAME_STEP,
        extrinsic_weight: float = 1.0,
        **keywords: Any,
    ) -> None:
        self.rollout_steps = checked("rollout_steps", Count | None, rollout_steps)
        self.extrinsic_weight = checked_extrinsic_weight(extrinsic_weight)
        self.steps = BatchedSteps(self.rollout_steps or 1, AutoresetMode(autoreset_mode))
        on_policy = rollout_steps is not None
        self.explorer = explorer_for(bonus, observation_space, action_space, keywords, has_advantages=on_policy)
        self.explorer.adopt(seed=torch.initial_seed())
        if not on_policy:
            self.explorer.expect_replay()

    @property
    def metrics(self) -> dict[str, float]:
        """The explorer's latest figures, named for a logger."""
        return {f"explore/{name}": value for name, value in self.explorer.metrics.items()}

    def before_step(self, obs: Any, action: Any) -> None:
        """Note what the envs are about to step from.

        :param obs: a tensor with a row for each env, or a dict or tuple of them
        :param action: likewise, as the env will receive it
        """
        self.steps.begin(self._watched(obs), action)

    def after_step(
        self, obs: Any, reward: torch.Tensor, terminated: torch.Tensor, truncated: torch.Tensor, final_obs: Any = None
    ) -> None:
        """Note what the step returned.

        :param obs: as for ``before_step``
        :param reward: the task's own, (envs,) or (envs, 1)
        :param terminated: likewise
        :param truncated: likewise
        :param final_obs: the observations from before this step's resets, of which only the ended envs' rows are
            read. Without them, a step that ends an episode in a reset earns no bonus
        """
        if self.rollout_steps is None and len(self.steps):
            raise RuntimeError(
                "the step before this one would be lost: call intrinsic_rewards after each step, or pass rollout_steps"
            )
        weighted = self.extrinsic_weight * reward
        self.steps.end(self._watched(obs), weighted, terminated, truncated, self._watched(final_obs))

    def intrinsic_rewards(self) -> torch.Tensor:
        """What to add to the rewards of the latest step, or of the rollout, as (steps, envs). The bonus then learns."""
        steps = self.steps.take()
        if self.rollout_steps:
            self.explorer.rollout_size = steps.reward.numel()
        return self.explorer.observe(steps)

    def advantages(self, task_advantages: torch.Tensor, gae_lambda: float = 0.95) -> torch.Tensor:
        """The advantages to train the policy on, by the bonus's own critic. Call it in place of ``intrinsic_rewards``.

        :param task_advantages: those of the task's reward alone, (steps, envs), before they are standardised
        :param gae_lambda: the λ of the bonus's advantages
        """
        if len(self.steps) and task_advantages.shape != self.steps.shape:  # while the rollout is still there
            raise ValueError(
                f"the advantages must be shaped (steps, envs) = {self.steps.shape}, not {tuple(task_advantages.shape)}"
            )
        return self.explorer.observe_rollout(self.steps.take(), task_advantages, gae_lambda=gae_lambda)

    def state_dict(self) -> dict[str, Any]:
        """The explorer's state, to be a part of the learner's checkpoint."""
        return self.explorer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a checkpoint. It holds no env, so every episode starts afresh.

        :param state: from ``state_dict``, on any device
        """
        self.explorer.load_state_dict(state)
        self.steps.forget()

    def _watched(self, obs: Any) -> Any:
        """The parts that count, so that no others are copied."""
        keys = self.explorer.settings.obs_keys
        if obs is None or keys is None:
            return obs
        return {key: obs[key] for key in keys}


def standardized(advantages: torch.Tensor) -> torch.Tensor:
    """As rsl_rl and skrl standardise theirs."""
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8)
