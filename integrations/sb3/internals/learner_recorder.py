"""Reading true transitions out of a learning algorithm, from inside a callback."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins.adapter.chosen_state import ChosenStates
from explore_plugins.explorer import Explorer
from explore_plugins.trees import all_finite, arrays_in, copied

from .recorder import Recorder
from .tap import Tap


class LearnerRecorder(Recorder):
    """Records a learning algorithm's steps from inside a callback.

    Under ``VecNormalize`` it records what goes into that wrapper, whose statistics drift.
    """

    def __init__(self) -> None:
        super().__init__()
        self._normalizer: VecNormalize | None = None
        self.place: dict[str, Any] | None = None  # where training left the envs, as plain data
        self._keys: Sequence[str] | None = None

    @staticmethod
    def observation_space(model: BaseAlgorithm) -> Any:
        normalizer = model.get_vec_normalize_env()
        return _raw_space(normalizer) if normalizer else model.observation_space

    def start(self, model: BaseAlgorithm, arguments: dict[str, Any], explorer: Explorer | None = None) -> None:
        """Call when training starts, with the callback's ``locals``, and the explorer that will see the steps."""
        self._normalizer = model.get_vec_normalize_env()
        if self._normalizer:
            Tap.install(self._normalizer)
        if explorer is not None:
            self.for_bonus = True
            self._keys = explorer.settings.obs_keys
            self.follow(ChosenStates.of(explorer), model.env)  # type: ignore[arg-type]
        place = self.place
        self.place = None
        if place and not arguments["reset_num_timesteps"] and _is_at(place, model):
            self.obs = place["obs"]  # which is right even where SB3's is a step behind
            self._was_reset = place["was_reset"]
            self._lives.load_state_dict(place["lives"])
            self._next_observations.load_state_dict(place["finals"])
            if self._states:
                self._states.latest = dict(place["states"])
        else:
            obs = self._normalizer.get_original_obs() if self._normalizer else model._last_obs
            self.reset(obs, envs_were_reset=not model.num_timesteps)

    def stop(self, model: BaseAlgorithm) -> None:
        """Call when training ends."""
        self.place = {
            "step": model.num_timesteps,
            "models_obs": copied(model._last_obs),
            "obs": self.obs,
            "was_reset": self._was_reset,
            "lives": self._lives.state_dict(),
            "finals": self._next_observations.state_dict(),
            "states": dict(self._states.latest) if self._states else {},
        }
        if self._normalizer:
            Tap.remove(self._normalizer)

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
        if self._keys:
            successors = {key: successors[key] for key in self._keys}
        return all_finite(*arrays_in(successors))


def _is_at(place: dict[str, Any], model: BaseAlgorithm) -> bool:
    """Whether the model has neither stepped its envs nor reset them since."""
    pairs = zip(arrays_in(place["models_obs"]), arrays_in(model._last_obs), strict=True)
    return place["step"] == model.num_timesteps and all(np.array_equal(*pair) for pair in pairs)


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
