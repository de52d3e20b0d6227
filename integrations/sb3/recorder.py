"""Reading true transitions out of SB3's steps. Every use of SB3's internals by a callback is here."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from explore_plugins.adapter import Successors, copied
from explore_plugins.encoding import all_finite
from explore_plugins.transitions import Transitions, join_arrays

Infos = list[dict[str, Any]]


class Recorder:
    """Collects a ``VecEnv``'s steps as ``Transitions``, copying what SB3 will later overwrite."""

    def __init__(self) -> None:
        self.obs: Any = None
        self._successors = Successors()
        self._resets: list[int] = []  # steps that follow a reset()
        self._rows: list[tuple[Any, ...]] = []
        self._time_limits: list[tuple[int, int]] = []  # (step, env)

    def reset(self, obs: Any) -> None:
        self.obs = copied(obs)
        self._resets.append(len(self))

    def clear(self) -> None:
        self._resets = [0] if len(self) in self._resets else []
        self._rows, self._time_limits = [], []

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, action: Any, new_obs: Any, rewards: np.ndarray, dones: np.ndarray, infos: Infos) -> Any:
        """Record a step, and return its successors."""
        previous = self.obs
        successors = self.obs = copied(new_obs)
        if np.count_nonzero(dones):
            ended = np.flatnonzero(dones).tolist()
            if any(infos[env].get("terminal_observation") is None for env in ended):
                raise ValueError("the VecEnv ended an episode without setting info['terminal_observation']")
            successors = self._successors(previous, new_obs, {env: infos[env]["terminal_observation"] for env in ended})
            self._time_limits += [(len(self), env) for env in ended if infos[env].get("TimeLimit.truncated")]
        self._rows.append((previous, copied(action), rewards.copy(), successors, dones.copy()))
        return successors

    def take(self) -> Transitions:
        """The steps recorded since the last call."""
        obs, action, reward, next_obs, done = join_arrays(np.array, self._rows)
        truncated, episode_start = np.zeros((2, *done.shape), bool)
        for entry in self._time_limits:
            truncated[entry] = True
        episode_start[[step for step in self._resets if step < len(self)]] = True
        self.clear()
        return Transitions(obs, action, reward, next_obs, (done != 0) & ~truncated, truncated, None, episode_start)

    def latest(self) -> Transitions:
        """The last step's values, without its endings. It stays recorded."""
        obs, action, reward, next_obs, _ = join_arrays(np.array, self._rows[-1:])
        return Transitions(obs, action, reward, next_obs, None, None)


class LearnerRecorder(Recorder):
    """Records a learning algorithm's steps from inside a callback.

    Under ``VecNormalize`` it records what goes into that wrapper, whose statistics drift.
    """

    def __init__(self) -> None:
        super().__init__()
        self._normalizer: VecNormalize | None = None
        self._left_at: Any = None
        self._keys: Sequence[str] | None = None

    @staticmethod
    def observation_space(model: BaseAlgorithm) -> Any:
        normalizer = model.get_vec_normalize_env()
        return _raw_space(normalizer) if normalizer else model.observation_space

    def start(self, model: BaseAlgorithm, arguments: dict[str, Any], keys: Sequence[str] | None = None) -> None:
        """Call when training starts, with the callback's ``locals``, and the parts of a Dict that must be finite."""
        self._keys = keys
        self._normalizer = model.get_vec_normalize_env()
        if self._normalizer:
            _Tap.install(self._normalizer)
        # If learn() goes on where it stopped, our observation is right even where SB3's is a step behind.
        if arguments["reset_num_timesteps"] or model._last_obs is not self._left_at:
            self.reset(self._normalizer.get_original_obs() if self._normalizer else model._last_obs)

    def stop(self, model: BaseAlgorithm) -> None:
        """Call when training ends."""
        self._left_at = model._last_obs
        if self._normalizer:
            _Tap.remove(self._normalizer)

    def record(self, step: dict[str, Any]) -> bool:
        """Record the step in a callback's ``locals``, and return whether it is finite as far as a learner reads it."""
        if self._normalizer:
            successors = self.add(*self._normalizer.venv.last_step)  # type: ignore[attr-defined]
        else:
            action = step.get("clipped_actions", step["actions"])
            successors = self.add(action, step["new_obs"], step["rewards"], step["dones"], step["infos"])
        # An on-policy learner reads no reward until the whole rollout has been checked.
        if "replay_buffer" in step and not all_finite(self._rows[-1][2]):
            return False
        if isinstance(successors, dict):
            return all(all_finite(successors[key]) for key in self._keys or successors)
        return all_finite(successors)


def _raw_space(normalizer: VecNormalize) -> Any:
    """``VecNormalize`` rewrites a Dict's images as floats, in the inner env's own space, whose pixels stay bytes."""
    space = normalizer.venv.observation_space
    if not (normalizer.norm_obs and isinstance(space, spaces.Dict)):
        return space
    images = {
        key: spaces.Box(0, 255, part.shape, np.uint8)
        for key, part in space.items()
        if isinstance(part, spaces.Box) and len(part.shape) == 3 and _was_rewritten(normalizer, key, part)
    }
    return spaces.Dict([(key, images.get(key, part)) for key, part in space.items()])


def _was_rewritten(normalizer: Any, key: str, part: spaces.Box) -> bool:
    if hasattr(normalizer, "old_obs"):
        return normalizer.old_obs[key].dtype == np.uint8 != part.dtype
    return part == spaces.Box(-normalizer.clip_obs, normalizer.clip_obs, part.shape)  # no reset has told yet


class RecordingCallback(BaseCallback):
    """A callback with a recorder. A copy keeps the attributes named in ``_SETTINGS``, and is attached to no model."""

    _SETTINGS: tuple[str, ...]

    def _detach(self) -> None:
        self._recorder = LearnerRecorder()

    def __getstate__(self) -> dict[str, Any]:
        return {key: vars(self)[key] for key in self._SETTINGS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        BaseCallback.__init__(self)
        vars(self).update(state)
        self._detach()


class _Tap:
    """Sits beneath ``VecNormalize`` during training, since that clips terminal observations for good.

    It is no ``VecEnvWrapper``, because ``EvalCallback`` demands the same wrappers on both of its envs.
    """

    def __init__(self, venv: VecEnv) -> None:
        self.tapped = venv

    @classmethod
    def install(cls, normalizer: Any) -> None:
        if not isinstance(normalizer.venv, cls):
            normalizer.venv = cls(normalizer.venv)

    @classmethod
    def remove(cls, normalizer: Any) -> None:
        if isinstance(normalizer.venv, cls):
            normalizer.venv = normalizer.venv.tapped

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions
        self.tapped.step_async(actions)

    def step_wait(self) -> Any:
        obs, rewards, dones, infos = result = self.tapped.step_wait()
        originals = [dict(info) for info in infos] if np.count_nonzero(dones) else infos
        self.last_step = self.actions, obs, rewards, dones, originals
        return result

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that SB3's search for a wrapper, such as the monitor, passes through."""
        return self.tapped.__class__

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ([self.tapped], 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "tapped"), name)
