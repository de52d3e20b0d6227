"""Building and training one run from its settings."""

import copy
import inspect
import time
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from explore_plugins.registry import locate

from ..sb3 import BonusCallback
from .episodes import EpisodeLog
from .settings import ALGORITHMS, BASELINE, RunSettings

STRATEGY_KINDS = ("bonus",)


class Run:
    """The envs, the stock algorithm and the strategy that some settings describe, ready to learn."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.cpu_seconds = 0.0
        self.strategy: BonusCallback | None = None
        if settings.strategy != BASELINE:
            _, name = locate(settings.strategy, STRATEGY_KINDS)
            self.strategy = BonusCallback(name, **settings.options)
        self.log = EpisodeLog(DummyVecEnv([lambda: _make_env(settings)] * settings.n_envs))
        self.model = _make_model(settings, _normalized(self.log) if settings.normalize else self.log)
        if self.strategy:
            self.strategy.init_callback(self.model)  # so that a pairing that cannot work fails now

    def learn(self, watchers: Sequence[BaseCallback] = ()) -> None:
        callbacks = [self.strategy, *watchers] if self.strategy else list(watchers)
        start = time.process_time()
        try:
            self.model.learn(self.settings.steps, callback=callbacks)
        finally:
            self.cpu_seconds += time.process_time() - start
            self.log.close()


def _make_env(settings: RunSettings) -> gym.Env:
    env = gym.make(settings.env, **settings.env_options)
    if isinstance(env.observation_space, spaces.Tuple):  # which no SB3 policy takes
        env = gym.wrappers.FlattenObservation(env)
    return Monitor(env)


def _normalized(envs: VecEnv) -> VecEnv:
    def is_vector(space: gym.Space) -> bool:
        return isinstance(space, spaces.Box) and not is_image_space(space)

    space = envs.observation_space
    keys = [key for key in space if is_vector(space[key])] if isinstance(space, spaces.Dict) else None
    return VecNormalize(envs, norm_reward=False, norm_obs_keys=keys) if keys or is_vector(space) else envs


def _make_model(settings: RunSettings, envs: VecEnv) -> BaseAlgorithm:
    package, name = ALGORITHMS[settings.algo]
    algorithm = getattr(import_module(package), name)
    known = [key for key in inspect.signature(algorithm).parameters if key not in ("env", "seed") and key[0] != "_"]
    for key in settings.agent:
        if key not in known:
            raise ValueError(f"{name} has no option {key!r}; its options are {', '.join(known)}")
    space = envs.observation_space
    family = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if is_image_space(space) else "Mlp"
    policy = family + ("LstmPolicy" if settings.algo == "recurrent-ppo" else "Policy")
    keywords: dict[str, Any] = {"policy": policy, **copy.deepcopy(settings.agent)}  # SB3 edits nested dicts
    return algorithm(env=envs, seed=settings.seed, **keywords)
