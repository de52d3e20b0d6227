"""The bonus in an rsl_rl runner, by stand-ins for its algorithm and its logger."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from rsl_rl.algorithms import PPO, SAC
from rsl_rl.env import VecEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

from explore_plugins.adapter.batched import BatchedBonus, standardized
from explore_plugins.adapter.explorers import BonusLike
from explore_plugins.adapter.stand_in import StandIn
from explore_plugins.call_stack import warn_user
from explore_plugins.explorer import Explorer
from explore_plugins.options import checked
from explore_plugins.settings import ObsKeys

from .groups import Groups

_STATE = "bonus_state_dict"  # its key in a checkpoint


def add_bonus(
    runner: OnPolicyRunner, bonus: BonusLike = "auto", *, obs_keys: str | Sequence[str] | None = None, **keywords: Any
) -> Explorer:
    """Add a bonus to what a runner's PPO or SAC learns from, and return its explorer.

    Under PPO the bonus by default has a critic of its own, and under SAC it is stored with each reward. The logged
    reward stays the task's. The runner's checkpoints hold the bonus, so call this before ``runner.load``.

    :param runner: an ``OnPolicyRunner`` or ``OffPolicyRunner``
    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param obs_keys: the observation groups that count; by default the config's ``"rnd_state"``, or else the actor's
    :param keywords: ``extrinsic_weight``, and those of ``Explorer``. By default, the seed is the one given to
        ``torch.manual_seed``
    """
    _require_support(runner)
    sets = runner.cfg["obs_groups"]
    if obs_keys is None:
        obs_keys = sets.get("rnd_state", sets["actor"])
    elif isinstance(obs_keys, str):
        obs_keys = [obs_keys]
    groups = Groups(runner.env.get_observations(), checked("obs_keys", ObsKeys, obs_keys))
    action_space = spaces.Box(-np.inf, np.inf, (runner.env.num_actions,))
    rollout_steps = None
    if isinstance(runner.alg, PPO):
        rollout_steps = runner.cfg["num_steps_per_env"]
    batched = BatchedBonus(groups.space, action_space, bonus, rollout_steps=rollout_steps, **keywords)
    batched.explorer.adopt(device=runner.device)
    if runner.current_learning_iteration is not None and not batched.explorer.steps:
        warn_user("this runner has trained already, and its bonus starts afresh: to resume one, add it before load()")

    runner.alg = _Algorithm(runner.alg, batched, groups, runner.env)
    runner.logger = _Logger(runner.logger, batched)
    return batched.explorer


def _require_support(runner: OnPolicyRunner) -> None:
    if not isinstance(runner, OnPolicyRunner):
        raise TypeError(f"add_bonus takes an rsl_rl runner first, and then the bonus; not {runner!r}")
    if isinstance(runner.alg, _Algorithm):
        raise ValueError("this runner has a bonus already: to have several, add one 'sum' or 'product' of them")
    if not isinstance(runner.alg, PPO | SAC):
        raise TypeError(f"a bonus needs rsl_rl's PPO or SAC, which learn from rewards; not {type(runner.alg).__name__}")


class _Algorithm(StandIn):
    """Stands at ``runner.alg``."""

    bonus: BatchedBonus
    _groups: Groups
    _env: VecEnv
    _lengths: torch.Tensor | None  # of the envs' episodes, when the latest rollout ended

    def __init__(self, algorithm: PPO | SAC, bonus: BatchedBonus, groups: Groups, env: VecEnv) -> None:
        super().__init__(algorithm, bonus=bonus, _groups=groups, _env=env, _lengths=None)

    def train_mode(self) -> None:
        """Each ``learn()`` calls this first, having asked the env for observations, which may have new noise."""
        self.wrapped.train_mode()
        self.bonus.explorer.weighting.budget.lapse(self.bonus.explorer.steps)
        if self._lengths is not None:
            lengths = self._env.episode_length_buf.to(self.device)
            self.bonus.steps.vouch_for((lengths == self._lengths) & (lengths > 0))

    def act(self, obs: TensorDict) -> torch.Tensor:
        actions = self.wrapped.act(obs)
        self.bonus.before_step(self._groups.read(obs), actions)
        return actions

    def process_env_step(
        self, obs: TensorDict, rewards: torch.Tensor, dones: torch.Tensor, extras: dict[str, Any]
    ) -> dict[str, torch.Tensor]:
        done = dones.flatten().bool()
        truncated = torch.zeros_like(done)
        if "time_outs" in extras:
            truncated = done & extras["time_outs"].to(done).flatten()
        final_obs = self._groups.read_final(extras)
        self.bonus.after_step(self._groups.read(obs), rewards, done & ~truncated, truncated, final_obs)

        paid = self.bonus.extrinsic_weight * rewards
        if not self.bonus.rollout_steps:
            paid = paid + self.bonus.intrinsic_rewards().view_as(rewards)
        logged = self.wrapped.process_env_step(obs, paid, dones, extras)
        return logged | {"Training/mean_reward": rewards}

    def compute_returns(self, obs: TensorDict) -> None:
        self._lengths = self._env.episode_length_buf.to(self.device, copy=True)
        if not self.bonus.rollout_steps:
            self.wrapped.compute_returns(obs)
        elif self.bonus.explorer.has_critic:
            self.wrapped.compute_returns(obs)
            self._mix_advantages()
        else:
            self.storage.rewards += self.bonus.intrinsic_rewards()[..., None]
            self.wrapped.compute_returns(obs)

    def save(self) -> dict[str, Any]:
        return self.wrapped.save() | {_STATE: self.bonus.state_dict()}

    def load(self, loaded_dict: dict[str, Any], load_cfg: dict[str, bool] | None, strict: bool) -> bool:
        """A ``load_cfg`` may name the ``"bonus"``. Otherwise it goes with the ``"iteration"``, as a run resumes."""
        is_wanted = load_cfg is None or load_cfg.get("bonus", load_cfg.get("iteration", False))
        if is_wanted and _STATE in loaded_dict:
            self.bonus.load_state_dict(loaded_dict[_STATE])
        return self.wrapped.load(loaded_dict, load_cfg, strict)

    def _mix_advantages(self) -> None:
        """The returns stay as they are, so the agent's critic learns the task alone."""
        storage = self.storage
        task = (storage.returns - storage.values)[..., 0]
        advantages = self.bonus.advantages(task, self.lam)[..., None]
        if not self.normalize_advantage_per_mini_batch and advantages.numel() > 1:
            advantages = standardized(advantages)
        storage.advantages = advantages


class _Logger(StandIn):
    """Stands at ``runner.logger``, which alone is told where the run ends."""

    _bonus: BatchedBonus

    def __init__(self, logger: Any, bonus: BatchedBonus) -> None:
        super().__init__(logger, _bonus=bonus)

    def log(self, *, it: int, start_it: int, total_it: int, stats_dict: dict[str, float], **keywords: Any) -> None:
        explorer = self._bonus.explorer
        if it == start_it:
            size = self.num_envs * self.cfg["num_steps_per_env"]
            explorer.weighting.budget.begin_call((it + 1) * size, total_it * size, explorer.steps, is_new_run=it == 0)
        stats_dict = stats_dict | self._bonus.metrics
        self.wrapped.log(it=it, start_it=start_it, total_it=total_it, stats_dict=stats_dict, **keywords)
