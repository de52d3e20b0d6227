"""A run's envs, made fit for SB3."""

import warnings
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from ..sb3.thompson_policy import MIN_CONV_SIDE
from .episodes import Log, Logged
from .settings import RunSettings


def make_envs(settings: RunSettings, log: Log) -> VecEnv:
    envs = Logged(DummyVecEnv([lambda: _make_env(settings)] * settings.n_envs), log, settings.steps)
    return _normalized(envs) if settings.normalize else envs


def _make_env(settings: RunSettings) -> gym.Env:
    env = gym.make(settings.env, **settings.env_options)
    if isinstance(env.observation_space, spaces.Tuple):  # which no SB3 policy takes
        env = gym.wrappers.FlattenObservation(env)
    if isinstance(space := env.observation_space, spaces.Dict):
        if texts := [
            key for key in space if space[key].shape is None and not isinstance(space[key], spaces.Dict | spaces.Tuple)
        ]:
            warnings.warn(f"SB3 cannot observe {', '.join(texts)}, so the run leaves that out", stacklevel=2)
            env = gym.wrappers.FilterObservation(env, [key for key in space if key not in texts])
        return Monitor(_small_images_as_numbers(env))
    return Monitor(env)


def _small_images_as_numbers(env: Any) -> gym.Env:
    """SB3 would hand a Dict's tiny image, such as MiniGrid's view, to convolutions that do not fit it."""
    small = {
        key: part for key, part in env.observation_space.items() if is_image_space(part) and not fits_convolutions(part)
    }
    if not small:
        return env
    space = spaces.Dict(
        {**env.observation_space, **{key: spaces.Box(0, 255, part.shape) for key, part in small.items()}}
    )
    return gym.wrappers.TransformObservation(
        env, lambda obs: obs | {key: obs[key].astype("float32") for key in small}, space
    )


def fits_convolutions(space: Any) -> bool:
    return is_image_space(space) and sorted(space.shape)[1] >= MIN_CONV_SIDE


def _normalized(envs: VecEnv) -> VecEnv:
    def is_vector(space: gym.Space) -> bool:
        if not isinstance(space, spaces.Box) or is_image_space(space):
            return False
        return not (space.low.min() >= 0 and space.high.max() <= 1)  # such as one-hot features, which are best left

    space = envs.observation_space
    keys = [key for key in space if is_vector(space[key])] if isinstance(space, spaces.Dict) else None
    return VecNormalize(envs, norm_reward=False, norm_obs_keys=keys) if keys or is_vector(space) else envs
