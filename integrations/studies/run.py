"""Building and training one run from its settings."""

import copy
import time
import warnings
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from explore_plugins.checkpoint import replacing
from explore_plugins.registry import locate

from ..sb3 import BonusCallback, RolloutCallback, thompson
from ..sb3.thompson_policy import MIN_CONV_SIDE
from .episodes import EpisodeLog
from .search_run import SearchRun
from .settings import ALGORITHMS, BASELINE, SEARCH, RunSettings

STRATEGY_KINDS = ("bonus", "posterior", "model")


class AgentRun:
    """The envs, the stock algorithm and the strategy that some settings describe, ready to learn."""

    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        self.cpu_seconds = 0.0
        self.strategy: BonusCallback | RolloutCallback | None = None
        agent = copy.deepcopy(settings.agent)  # SB3 edits nested dicts
        if isinstance(agent.get("train_freq"), list):  # as JSON gives it back
            agent["train_freq"] = tuple(agent["train_freq"])
        if settings.strategy != BASELINE:
            if settings.algo == "ars":
                raise ValueError("ARS learns from whole returns, which no strategy can reach: use --strategy none")
            kind, name = locate(settings.strategy, STRATEGY_KINDS)
            if kind == "posterior":
                agent = _with_thompson(settings, name, agent)
            elif kind == "model" and not issubclass(_algorithm(settings), OffPolicyAlgorithm):
                raise ValueError(
                    f"the strategy {name!r} needs an off-policy algorithm, such as sac, or --algo {SEARCH}"
                )
            else:
                self.strategy = (BonusCallback if kind == "bonus" else RolloutCallback)(name, **settings.options)
        self.log = EpisodeLog(DummyVecEnv([lambda: _make_env(settings)] * settings.n_envs))
        self.model = _make_model(settings, agent, _normalized(self.log) if settings.normalize else self.log)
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

    def save(self, folder: Path) -> None:
        with replacing(folder / "model.zip") as path:
            self.model.save(path)
        if normalizer := self.model.get_vec_normalize_env():
            with replacing(folder / "vecnormalize.pkl") as path:
                normalizer.save(str(path))
        if isinstance(self.strategy, BonusCallback):
            self.strategy.explorer.save(folder / "explorer.pt")
        elif self.strategy:
            self.strategy.world_model.save(folder / "dynamics.pt")


Run = AgentRun | SearchRun


def make_run(settings: RunSettings) -> Run:
    return SearchRun(settings) if settings.algo == SEARCH else AgentRun(settings)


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
        key: part
        for key, part in env.observation_space.items()
        if is_image_space(part) and not _fits_convolutions(part)
    }
    if not small:
        return env
    space = spaces.Dict(
        {**env.observation_space, **{key: spaces.Box(0, 255, part.shape) for key, part in small.items()}}
    )
    return gym.wrappers.TransformObservation(
        env, lambda obs: obs | {key: obs[key].astype("float32") for key in small}, space
    )


def _fits_convolutions(space: Any) -> bool:
    return is_image_space(space) and sorted(space.shape)[1] >= MIN_CONV_SIDE


def _normalized(envs: VecEnv) -> VecEnv:
    def is_vector(space: gym.Space) -> bool:
        if not isinstance(space, spaces.Box) or is_image_space(space):
            return False
        return not (space.low.min() >= 0 and space.high.max() <= 1)  # such as one-hot features, which are best left

    space = envs.observation_space
    keys = [key for key in space if is_vector(space[key])] if isinstance(space, spaces.Dict) else None
    return VecNormalize(envs, norm_reward=False, norm_obs_keys=keys) if keys or is_vector(space) else envs


def _with_thompson(settings: RunSettings, name: str, agent: dict[str, Any]) -> dict[str, Any]:
    if settings.algo != "dqn":
        raise ValueError(f"the strategy {name!r} serves DQN only: use --algo dqn")
    taken = {key: agent.pop(key) for key in ("policy_kwargs", "n_steps") if key in agent}
    if twice := taken.keys() & settings.options.keys():
        raise ValueError(f"{min(twice)} was given to both the agent and the strategy: drop one")
    keywords = thompson(name, **taken, **settings.options)
    if clash := agent.keys() & keywords.keys():
        raise ValueError(f"the strategy {name!r} sets the agent's {min(clash)} itself")
    return agent | keywords


def _algorithm(settings: RunSettings) -> Any:
    package, name = ALGORITHMS[settings.algo]
    return getattr(import_module(package), name)


def _make_model(settings: RunSettings, agent: dict[str, Any], envs: VecEnv) -> BaseAlgorithm:
    algorithm = _algorithm(settings)
    settings.require_agent_options(algorithm)
    space = envs.observation_space
    family = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if _fits_convolutions(space) else "Mlp"
    policy = family + ("LstmPolicy" if settings.algo == "recurrent-ppo" else "Policy")
    return algorithm(env=envs, seed=settings.seed, **{"policy": policy, **agent})
