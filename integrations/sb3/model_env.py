"""A learned model as an SB3 ``VecEnv``."""

from collections.abc import Mapping
from typing import Annotated, Any

import gymnasium as gym
import numpy as np
from pydantic import Field
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from explore_plugins.data.spaces import checked_observations, warn_if_outside
from explore_plugins.options import Count, checked
from explore_plugins.plugins.recipe import Recipe
from explore_plugins.rollouts.base import Rollout, make_rollout
from explore_plugins.rollouts.particles import Particles
from explore_plugins.trees import copied
from explore_plugins.world_model import WorldModel


class ModelVecEnv(VecEnv):
    """Lets any stock algorithm train inside a model. Each env keeps one draw of the model for an episode.

    An episode that reaches the horizon, or that the rollout cuts, ends as at a time limit, so the agent
    bootstraps from it. There is no monitor: an imagined return is never reported as the task's.

    :param model: from ``make_model``; it may go on learning
    :param starts: observations for episodes to start from; by default the model's training data
    :param n_envs: imagined episodes that run side by side
    :param horizon: the most steps in an episode
    :param rollout: a rollout's name or class
    :param rollout_options: the rollout's options. Here ``particles`` cuts only if you give it ``margin`` or ``cut``
    """

    render_mode = None

    def __init__(
        self,
        model: WorldModel,
        starts: Any = None,
        n_envs: int = 256,
        *,
        horizon: int = 100,
        rollout: str | type[Rollout] = "particles",
        rollout_options: Mapping[str, Any] | None = None,
    ) -> None:
        if not isinstance(model, WorldModel):
            raise TypeError(f"ModelVecEnv needs a model from make_model(), not {model!r}")
        self.model = model
        self.starts = None
        if starts is not None:
            self.starts = checked_observations("starts", starts, model.observation_space)
            warn_if_outside("starts", self.starts, model.observation_space)
        self.horizon = checked("horizon", Count, horizon)
        self.rollout = make_rollout(_uncut_by_default(rollout, rollout_options), model)
        self.num_envs = checked("n_envs", Annotated[int, Field(gt=0, le=100_000)], n_envs)
        super().__init__(self.num_envs, model.observation_space, model.action_space)
        self._drawn_for: int | None = None  # the model's version

    def reset(self) -> np.ndarray:
        if self._seeds[0] is not None:
            self.model.reseed(self._seeds[0])
            self._reset_seeds()
        self._obs = self._new_starts(self.num_envs)
        self._ages = np.zeros(self.num_envs, int)
        self._draws = self.model.draw(self.num_envs)
        self._drawn_for = self.model.version
        return self._obs.copy()

    def step_async(self, actions: np.ndarray) -> None:
        if self._drawn_for is None:
            raise RuntimeError("call reset() before step()")
        self._actions = copied(actions)

    def step_wait(self) -> VecEnvStepReturn:
        if self._drawn_for != self.model.version:
            self._draws = self.model.draw(self.num_envs)
            self._drawn_for = self.model.version
        next_obs, reward, terminated, cut = self.rollout.advance(self._obs, self._actions, self._draws)
        self._obs = next_obs.astype(self._obs.dtype)
        self._ages += 1
        done = terminated | cut | (self._ages >= self.horizon)
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        ended = np.flatnonzero(done)
        if len(ended):
            for env, final in zip(ended, self._obs[ended], strict=True):
                infos[env] = {
                    "terminal_observation": final,
                    "TimeLimit.truncated": not terminated[env],
                    "cut": bool(cut[env]),
                }
            self._obs[ended] = self._new_starts(len(ended))
            self._ages[ended] = 0
            self._draws[ended] = self.model.draw(len(ended))
        return self._obs.copy(), reward, done, infos

    def _new_starts(self, n: int) -> np.ndarray:
        if self.starts is None:
            return self.model.real_observations(n).numpy(force=True).astype(self.observation_space.dtype)
        return self.starts[self.model.context.randint(len(self.starts), n).numpy(force=True)]

    def close(self) -> None:
        """There is nothing to release."""

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        if indices is not None:
            raise ValueError("the envs of a ModelVecEnv share their attributes: drop indices")
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **keywords: Any) -> list[Any]:
        raise AttributeError(f"an imagined env has no method {method_name!r}")

    def env_is_wrapped(self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]


def _uncut_by_default(rollout: str | type[Rollout], options: Mapping[str, Any] | None) -> Recipe:
    """An agent that has no real steps learns nothing beyond a cut, and so may never gather the data to lift it."""
    recipe = Recipe.of("rollout", rollout, options)
    options = options or {}
    if recipe.cls is not Particles or "margin" in options:
        return recipe
    return Recipe.of("rollout", rollout, {"cut": False, **options})
