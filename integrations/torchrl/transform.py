"""The bonus as a TorchRL transform."""

import copy
import inspect
import math
import threading
from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDictBase
from torchrl.collectors import MultiAsyncCollector
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, RewardSum, StepCounter, Transform

from explore_plugins.adapter import checked, explorer_for
from explore_plugins.bonuses.base import Bonus
from explore_plugins.explorer import Explorer
from explore_plugins.options import Count, NonNegative

from .agents import MASK, PRESENT, TRAJECTORY, Agents
from .continuity import Continuity
from .layout import Layout

_EXTRINSIC = "extrinsic_reward"
_INTRINSIC = "intrinsic_reward"
_CHECKSUM = "bonus_checksum"  # of the next observation, as the bonus first saw it
_LOCK = threading.RLock()  # a replay buffer that prefetches scores its samples in threads, while the bonus learns


class BonusTransform(Transform):
    """Adds a bonus to ``("next", "reward")``, and writes ``extrinsic_reward`` and ``intrinsic_reward`` beside it.

    It serves as an env's transform, as a collector's ``postproc``, and as a replay buffer's transform. It learns
    from each step when it first meets it. In a replay buffer it also scores each sample afresh, unless the bonus
    is episodic.

    In a multi-agent env, each agent of a group gets its own bonus, under the group's key. An episodic memory is each
    agent's own, and what the bonus learns over the run is shared by the group.

    :param env: the env whose steps it will be given, for its specs
    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param in_keys: the observations that count
    :param group: the key of the agents that get the bonus, if the env has several groups
    :param extrinsic_weight: the factor on the task's own reward
    :param total_frames: the run's budget, so that the default weight can withdraw before its end
    :param keywords: passed to ``Explorer``. By default, the seed is the one given to ``torch.manual_seed``
    """

    def __init__(
        self,
        env: EnvBase,
        bonus: str | type[Bonus] | Explorer = "auto",
        *,
        in_keys: Sequence[Any] = ("observation",),
        group: str | tuple[str, ...] | None = None,
        extrinsic_weight: float = 1.0,
        total_frames: int | None = None,
        **keywords: Any,
    ) -> None:
        if not isinstance(env, EnvBase):
            raise TypeError(f"BonusTransform takes a TorchRL env first, and then the bonus; not {env!r}")
        super().__init__(in_keys=[], out_keys=[])
        self.extrinsic_weight = checked("extrinsic_weight", NonNegative, extrinsic_weight)
        self.total_frames = checked("total_frames", Count | None, total_frames)
        if isinstance(in_keys, str):
            in_keys = [in_keys]
        self._agents = Agents(env, group)
        self._layout = Layout(env, self._agents, in_keys)
        self.explorer = explorer_for(bonus, self._layout.observation_space, self._layout.action_space, keywords)
        self.explorer.adopt(seed=torch.initial_seed())
        self._continuity = Continuity(self._layout)
        self._dtypes = {_EXTRINSIC: self._layout.reward_dtype, _INTRINSIC: torch.float32, _CHECKSUM: torch.float32}
        # In an env: its latest observations and action, as they are at this place among its transforms.
        self._obs: Any = None
        self._action: Any = None
        self._written: dict[str, torch.Tensor] = {}

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        """For a collector's batch, or a replay buffer's sample."""
        if self._has_bonus(tensordict):
            return self._replayed(tensordict)
        return self._collected(tensordict)

    def _inv_call(self, tensordict: TensorDictBase) -> TensorDictBase:
        """For steps on their way into a replay buffer, or an action on its way into an env."""
        if self.parent is not None:
            self._action = tensordict.select(self._agents.key(self._layout.action_key), strict=False).clone()
            return tensordict
        if self._has_bonus(tensordict):
            return tensordict
        return self._collected(tensordict)

    def _reset(self, tensordict: TensorDictBase | None, tensordict_reset: TensorDictBase) -> TensorDictBase:
        self._require_own_returns()
        start = self._agents.view(tensordict_reset)
        obs = start.select(*self._layout.obs_keys, PRESENT, strict=False).clone()
        were_reset = None if tensordict is None else self._agents.flag(tensordict, "_reset")
        if self._obs is not None and were_reset is not None:
            obs = obs.where(were_reset.reshape(obs.shape), self._obs)
        self._obs = obs
        zeros = {key: torch.zeros_like(start["done"], dtype=kind) for key, kind in self._dtypes.items()}
        self._agents.part(tensordict_reset).update(zeros)
        return tensordict_reset

    _reset_on_native_autoreset = _reset

    def _step(self, tensordict: TensorDictBase, next_tensordict: TensorDictBase) -> TensorDictBase:
        after = self._agents.view(next_tensordict)
        step = self._obs.update(self._agents.part(self._action)).set("next", after)
        self._obs = after.select(*self._layout.obs_keys, PRESENT, strict=False).clone()
        bonuses = self._observe(step.reshape(-1, 1), self._reaches_step_limit(tensordict))
        self._written = self._rewards(after, after["reward"], bonuses)
        self._agents.part(next_tensordict).update(self._written)
        return next_tensordict

    def _post_step_mdp_hooks(
        self, tensordict: TensorDictBase, tensordict_: TensorDictBase
    ) -> tuple[TensorDictBase, TensorDictBase]:
        """Where TorchRL blanks a final observation, it takes our keys for parts of that."""
        if self._layout.loses_finals:
            self._agents.part(tensordict["next"]).update({key: self._written[key] for key in self._dtypes})
        return tensordict, tensordict_

    def transform_observation_spec(self, observation_spec: Composite) -> Composite:
        own = self._agents.part(observation_spec)
        for key, dtype in self._dtypes.items():
            own[key] = Unbounded((*own.shape, 1), own.device, dtype)
        return observation_spec

    def get_extra_state(self) -> dict[str, Any]:
        with _LOCK:
            return self.explorer.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        with _LOCK:
            self.explorer.load_state_dict(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> "BonusTransform":
        """An asynchronous collector copies its postproc, and would train a bonus that nobody can see or save."""
        if any(isinstance(call.frame.f_locals.get("self"), MultiAsyncCollector) for call in inspect.stack(0)):
            return self
        twin = memo[id(self)] = type(self).__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def _later_transforms(self) -> list[Transform]:
        transforms = list(self.container.transform.modules())
        return transforms[transforms.index(self) + 1 :]

    def _require_own_returns(self) -> None:
        reward = self._agents.key("reward")
        if any(isinstance(later, RewardSum) and reward in later.in_keys for later in self._later_transforms()):
            raise ValueError("RewardSum would count the bonus in the task's returns: put it before BonusTransform")

    def _reaches_step_limit(self, tensordict: TensorDictBase) -> torch.Tensor | bool:
        """For each agent. A ``StepCounter`` that comes after us, as a collector's does, has yet to say so."""
        reaches: Any = False
        for transform in self._later_transforms():
            if isinstance(transform, StepCounter) and transform.max_steps and transform.update_done:
                counts = tensordict[transform.step_count_keys[0]].reshape(self._layout.n_envs, -1)
                reaches = reaches | (counts + 1 >= transform.max_steps).expand(-1, self._agents.count).flatten()
        return reaches

    def _collected(self, data: TensorDictBase) -> TensorDictBase:
        mask = data.get(MASK, None)
        steps = data if mask is None else data[mask]  # which puts split trajectories end to end again
        envs = self._layout.n_envs
        if steps.ndim > 1:
            envs = math.prod(steps.shape[:-1])
        if steps.numel() % envs:
            raise ValueError(f"{steps.numel()} steps cannot be the same number from each of {envs} envs")
        agents = self._agents.count
        by_agent = self._agents.view(steps).reshape(envs, -1, agents).transpose(1, 2)
        bonuses = self._observe(by_agent.reshape(envs * agents, -1)).reshape(by_agent.shape).transpose(1, 2)
        if mask is not None:
            bonuses = bonuses.new_zeros(*mask.shape, agents).masked_scatter(mask[..., None], bonuses)
        after = self._agents.part(data["next"])
        return self._with(data, self._rewards(after, after["reward"], bonuses))

    def _replayed(self, data: TensorDictBase) -> TensorDictBase:
        if self.explorer.episodic:
            return data
        steps = self._agents.view(data)
        after = steps["next"]
        valid = ~self._layout.lacks_final(after) & steps.get(MASK, True) & steps.get(PRESENT, True)
        extrinsic = after[_EXTRINSIC].to(after["reward"].dtype)
        transitions = self._layout.transitions(steps.reshape(-1, 1), self.extrinsic_weight * extrinsic)
        transitions.valid = valid.reshape(-1, 1)
        with _LOCK:
            self._require_unchanged(after, valid)
            bonuses = self.explorer.bonus(transitions)
        return self._with(data, self._rewards(after, extrinsic, bonuses))

    def _require_unchanged(self, after: TensorDictBase, valid: torch.Tensor) -> None:
        if not (self.explorer.steps or self.explorer.frozen) and after[_INTRINSIC].any():
            raise ValueError(
                "these steps got their bonus from another explorer, and this one has seen nothing: give the collector "
                "and the replay buffer the same BonusTransform, or load its state"
            )
        paid = self.extrinsic_weight * after[_EXTRINSIC] + after[_INTRINSIC]
        if not torch.allclose(after["reward"], paid.to(after["reward"].dtype), atol=1e-6):
            raise ValueError(
                "the reward was changed after the bonus was added, as by MultiStep, so it cannot be scored afresh: "
                "take BonusTransform out of the replay buffer, and keep it in the env or the collector"
            )
        checksums = after[_CHECKSUM].reshape(after.shape)
        if not torch.allclose(self._layout.checksums(after)[valid], checksums[valid], rtol=1e-2):
            raise ValueError(
                "the observations were changed after the bonus learned from them, as by ObservationNorm: put "
                "BonusTransform first among the replay buffer's transforms, or name unchanged ones in in_keys"
            )

    def _observe(self, data: TensorDictBase, cut: torch.Tensor | bool = False) -> torch.Tensor:
        """The bonuses of each agent's steps in a row, (agents, steps). ``cut`` marks those that will be reset now."""
        layout = self._layout
        steps = data.select("next", layout.action_key, TRAJECTORY, PRESENT, *layout.obs_keys, strict=False)
        steps = steps.transpose(0, 1)
        transitions = layout.transitions(steps, self.extrinsic_weight * steps["next", "reward"])
        transitions.episode_start = self._continuity.follow(steps)
        self._require_whole_episodes()
        # An episode that is cut from outside counts as one that reached a time limit.
        ends = transitions.episode_start.roll(-1, 0)
        ends[-1] = cut
        transitions.truncated = transitions.truncated | (ends & ~transitions.terminated)
        with _LOCK:
            if self.total_frames:
                self.explorer.set_budget(self.explorer.steps, self.total_frames * self._agents.count)
            return self.explorer.observe(transitions).T

    def _require_whole_episodes(self) -> None:
        if self._continuity.takes_turns and (self.explorer.episodic or self.explorer.weighting.weight.is_adaptive):
            raise ValueError(
                "the steps of several workers come by turns, which breaks up the episodes that this bonus or its "
                "weight goes by: use MultiSyncCollector with postproc=bonus and without split_trajs, or a number as "
                "the weight of a bonus that is not episodic"
            )

    def _rewards(
        self, after: TensorDictBase, extrinsic: torch.Tensor, bonuses: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        intrinsic = bonuses.reshape(extrinsic.shape)
        reward = (self.extrinsic_weight * extrinsic + intrinsic).to(extrinsic.dtype)
        checksums = self._layout.checksums(after).reshape(extrinsic.shape)
        return {"reward": reward, _EXTRINSIC: extrinsic.clone(), _INTRINSIC: intrinsic, _CHECKSUM: checksums}

    def _has_bonus(self, data: TensorDictBase) -> bool:
        return data.get(("next", self._agents.key(_INTRINSIC)), None) is not None

    def _with(self, data: TensorDictBase, rewards: dict[str, torch.Tensor]) -> TensorDictBase:
        """A shallow copy, since a collector fills the same tensordict again."""
        data = data.copy()
        self._agents.part(data["next"]).update(rewards)
        return data
