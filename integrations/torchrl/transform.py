"""The bonus as a TorchRL transform."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDictBase
from torchrl.data import Composite, Unbounded
from torchrl.envs import EnvBase, Transform

from explore_plugins import Bonus, Explorer
from explore_plugins.adapter import checked, explorer_for
from explore_plugins.toolkit import Count, NonNegative

from .layout import Layout

_EXTRINSIC = "extrinsic_reward"
_INTRINSIC = "intrinsic_reward"
_CHECKSUM = "bonus_checksum"  # of the next observation, as the bonus first saw it
_KEYS = _EXTRINSIC, _INTRINSIC, _CHECKSUM


class BonusTransform(Transform):
    """Adds a bonus to ``("next", "reward")``, and writes ``extrinsic_reward`` and ``intrinsic_reward`` beside it.

    It serves as an env's transform, as a collector's ``postproc``, and as a replay buffer's transform. It learns
    from each step when it first meets it. In a replay buffer it also scores each sample afresh, unless the bonus
    is episodic.

    :param env: the env whose steps it will be given, for its specs
    :param bonus: a bonus's name or class, or a ready ``Explorer``
    :param in_keys: the observations that count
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
        extrinsic_weight: float = 1.0,
        total_frames: int | None = None,
        **keywords: Any,
    ) -> None:
        if not isinstance(env, EnvBase):
            raise TypeError(f"BonusTransform takes a TorchRL env first, and then the bonus; not {env!r}")
        super().__init__(in_keys=[], out_keys=[])
        self.extrinsic_weight = checked("extrinsic_weight", NonNegative, extrinsic_weight)
        self.total_frames = checked("total_frames", Count | None, total_frames)
        self._layout = Layout(env, [in_keys] if isinstance(in_keys, str) else in_keys)
        self.explorer = explorer_for(bonus, self._layout.observation_space, self._layout.action_space, keywords)
        self.explorer.adopt(seed=torch.initial_seed())
        self._latest: TensorDictBase | None = None  # what each env's latest step led to, (envs,)
        self._obs: Any = None  # in an env: its observations, as they are at this place among its transforms

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        """For a collector's batch, or a replay buffer's sample."""
        return self._replayed(tensordict) if _has_bonus(tensordict) else self._collected(tensordict)

    def _inv_call(self, tensordict: TensorDictBase) -> TensorDictBase:
        """For steps on their way into a replay buffer. In an env, it is given the action, and leaves it alone."""
        if self.parent is not None or _has_bonus(tensordict):
            return tensordict
        return self._collected(tensordict)

    def _reset(self, tensordict: TensorDictBase | None, tensordict_reset: TensorDictBase) -> TensorDictBase:
        obs = tensordict_reset.select(*self._layout.obs_keys).clone()
        chosen = None if tensordict is None else tensordict.get("_reset", None)
        partial = chosen is not None and self._obs is not None
        self._obs = obs.where(chosen.reshape(obs.shape), self._obs) if partial else obs  # type: ignore[union-attr]
        zeros = torch.zeros_like(tensordict_reset["done"], dtype=torch.float32)
        return tensordict_reset.update({key: zeros.clone() for key in _KEYS})

    _reset_on_native_autoreset = _reset

    def _step(self, tensordict: TensorDictBase, next_tensordict: TensorDictBase) -> TensorDictBase:
        step = self._obs.update(tensordict.select(self._layout.action_key)).set("next", next_tensordict)
        self._obs = next_tensordict.select(*self._layout.obs_keys).clone()
        bonuses = self._observe(step.reshape(-1, 1))
        return next_tensordict.update(self._rewards(next_tensordict, next_tensordict["reward"], bonuses))

    def transform_observation_spec(self, observation_spec: Composite) -> Composite:
        for key in _KEYS:
            observation_spec[key] = Unbounded((*observation_spec.shape, 1), device=observation_spec.device)
        return observation_spec

    def get_extra_state(self) -> dict[str, Any]:
        return self.explorer.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.explorer.load_state_dict(state)

    def _collected(self, data: TensorDictBase) -> TensorDictBase:
        envs = math.prod(data.shape[:-1]) if data.ndim > 1 else self._layout.n_envs
        if data.numel() % envs:
            raise ValueError(f"{data.numel()} steps cannot be the same number from each of {envs} envs")
        bonuses = self._observe(data.reshape(envs, -1))
        return _with(data, self._rewards(data["next"], data["next", "reward"], bonuses))

    def _replayed(self, data: TensorDictBase) -> TensorDictBase:
        if self.explorer.episodic:
            return data
        extrinsic = data["next", _EXTRINSIC]
        weighted = self.extrinsic_weight * extrinsic
        self._require_unchanged(data["next"], weighted)
        transitions = self._layout.transitions(data.reshape(-1, 1), weighted)
        return _with(data, self._rewards(data["next"], extrinsic, self.explorer.bonus(transitions)))

    def _require_unchanged(self, after: TensorDictBase, weighted: torch.Tensor) -> None:
        if not (self.explorer.steps or self.explorer.frozen) and after[_INTRINSIC].any():
            raise ValueError(
                "these steps got their bonus from another explorer, and this one has seen nothing: give the collector "
                "and the replay buffer the same BonusTransform, or load its state"
            )
        if not torch.allclose(after["reward"], weighted + after[_INTRINSIC], atol=1e-6):
            raise ValueError(
                "the reward was changed after the bonus was added, as by MultiStep, so it cannot be scored afresh: "
                "take BonusTransform out of the replay buffer, and keep it in the env or the collector"
            )
        if not torch.allclose(self._layout.checksums(after), after[_CHECKSUM].reshape(after.shape), rtol=1e-2):
            raise ValueError(
                "the observations were changed after the bonus learned from them, as by ObservationNorm: put "
                "BonusTransform first among the replay buffer's transforms, or name unchanged ones in in_keys"
            )

    def _observe(self, data: TensorDictBase) -> torch.Tensor:
        """The bonuses of each env's steps in a row, (envs, steps)."""
        steps = data.select("next", self._layout.action_key, *self._layout.obs_keys).transpose(0, 1)
        transitions = self._layout.transitions(steps, self.extrinsic_weight * steps["next", "reward"])
        led_to = steps["next"].select("done", *self._layout.obs_keys)
        transitions.episode_start = self._unannounced_resets(steps, led_to)
        if self.total_frames:
            self.explorer.set_budget(self.explorer.steps, self.total_frames)
        bonuses = self.explorer.observe(transitions)
        self._latest = led_to[-1].clone()
        return bonuses.T

    def _unannounced_resets(self, steps: TensorDictBase, led_to: TensorDictBase) -> torch.Tensor:
        """Where a step does not start where the one before it ended, though that was not done."""

        def breaks(before: TensorDictBase, after: TensorDictBase) -> torch.Tensor:
            return self._layout.changed(before, after) & ~before["done"].reshape(before.shape)

        resets = torch.ones_like(led_to["done"]).reshape(steps.shape)
        if self._latest is not None and self._latest.shape == steps.shape[1:]:
            resets[0] = breaks(self._latest, steps[0])
        if len(steps) > 1:
            resets[1:] = breaks(led_to[:-1], steps[1:])
            if resets[1:].float().mean() > 0.5:
                raise ValueError(
                    "these are not each env's steps in a row: give BonusTransform the collector's batches before "
                    "they are shuffled, split into trajectories, or turned into n-step returns, and add it to a replay "
                    "buffer before that is filled"
                )
        return resets

    def _rewards(
        self, after: TensorDictBase, extrinsic: torch.Tensor, bonuses: torch.Tensor
    ) -> dict[str, torch.Tensor]:
        intrinsic = bonuses.reshape(extrinsic.shape)
        reward = (self.extrinsic_weight * extrinsic + intrinsic).to(extrinsic.dtype)
        checksums = self._layout.checksums(after).reshape(extrinsic.shape)
        return {"reward": reward, _EXTRINSIC: extrinsic.float().clone(), _INTRINSIC: intrinsic, _CHECKSUM: checksums}


def _has_bonus(data: TensorDictBase) -> bool:
    return data.get(("next", _INTRINSIC), None) is not None


def _with(data: TensorDictBase, rewards: dict[str, torch.Tensor]) -> TensorDictBase:
    """A shallow copy, since a collector fills the same tensordict again."""
    return data.copy().update({"next": rewards})
