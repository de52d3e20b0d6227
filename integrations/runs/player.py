"""A trained agent in an env of its own, with its normalisation and without a bonus."""

import inspect
import pickle
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecMonitor, VecNormalize, VecTransposeImage

from explore_plugins.data.spaces import leaves
from explore_plugins.plugins.seeding import hashed_seeds
from explore_plugins.search.policy_search import PolicySearch
from explore_plugins.storage.files import content_of, latest

from . import folder as run_folder
from .agent_run import AgentRun, Run
from .envs import is_normalized, make_env, monitored_envs, stacked
from .episodes import Episode
from .finite import require_finite_agent
from .jobs import Probe
from .registration import time_limit
from .settings import SEARCH, RunSettings
from .state import MODEL, NORMALIZER, SEARCH_STATE, in_memory

_LEAST_LIMIT = 1_000  # steps
_MOST_LIMIT = 1_000_000  # beyond which an env's time limit is as good as none


class Step(NamedTuple):
    """As a ``VecEnv`` of one env has them."""

    obs: Any
    action: np.ndarray
    new_obs: Any
    rewards: np.ndarray
    dones: np.ndarray
    infos: list[dict[str, Any]]


@dataclass(frozen=True)
class Player:
    settings: RunSettings
    agent: Any  # whatever has SB3's predict
    normalizer: VecNormalize | None
    step_limit: int  # of an episode, since a greedy policy may never end one that has no time limit

    @classmethod
    def of_run(cls, run: Run) -> "Player":
        normalizer = None
        if isinstance(run, AgentRun):
            normalizer = run.model.get_vec_normalize_env()
        return cls(run.settings, run.model, normalizer, _step_limit(run.log.episodes))

    @classmethod
    def of_folder(cls, folder: Path) -> "Player":
        stored = run_folder.read(folder)
        normalizer = None
        if stored.settings.algo == SEARCH:
            agent = PolicySearch.load(in_memory(latest(folder / SEARCH_STATE)), make_env(stored.settings))
        else:
            agent = _load_agent(stored.settings.algorithm, latest(folder / MODEL))
            statistics = latest(folder / NORMALIZER)
            if statistics.exists() or is_normalized(stored.settings):
                normalizer = pickle.load(in_memory(statistics))
            require_finite_agent(agent, normalizer)
        if run_folder.read_manifest(folder)["steps_done"] != stored.steps:  # `train` has stored a new state meanwhile
            return cls.of_folder(folder)
        return cls(stored.settings, agent, normalizer, _step_limit(stored.episodes))

    def make_env(self, seed: int, **options: Any) -> VecEnv:
        """Its seed is hashed, so that the episodes are not those of training."""
        settings = replace(self.settings, n_envs=1, env_options=self.settings.env_options | options)
        if settings.algo == SEARCH:
            envs: VecEnv = VecMonitor(DummyVecEnv([lambda: make_env(settings)]))
        else:
            envs = stacked(monitored_envs(settings), settings)
        envs.seed(hashed_seeds(seed)[0])
        if self.normalizer and _shapes(self.normalizer.observation_space) != _shapes(envs.observation_space):
            return VecTransposeImage(envs)
        return envs

    def episode(self, envs: VecEnv, greedy: bool) -> Iterator[Step]:
        obs = envs.reset()
        memory = None
        starting = np.ones(1, bool)
        own_limit = time_limit(envs.get_attr("spec")[0]) or 0
        for _ in range(max(self.step_limit, min(own_limit, _MOST_LIMIT))):
            action, memory = self._act(envs, obs, memory, starting, greedy)
            step = Step(obs, action, *envs.step(action))
            yield step
            if "episode" in step.infos[0]:  # and not only a life
                return
            obs = step.new_obs
            starting = step.dones

    def returns(self, episodes: int, greedy: bool, seed: int) -> tuple[list[float], int]:
        """Each episode's return, and how many were cut short."""
        returns = []
        cut = 0
        with closing(self.make_env(seed)) as envs:
            for _ in range(episodes):
                total = 0.0
                for step in self.episode(envs, greedy):
                    total += float(step.rewards[0])
                summary = step.infos[0].get("episode")
                if summary:
                    total = float(summary["r"])
                else:
                    cut += 1
                    if envs.has_attr("end_game"):  # whose rewards are clipped
                        total = envs.env_method("end_game")[0]
                returns.append(total)
        return returns, cut

    def _act(self, envs: VecEnv, obs: Any, memory: Any, starting: np.ndarray, greedy: bool) -> tuple[np.ndarray, Any]:
        if self.normalizer:
            obs = self.normalizer.normalize_obs(obs)
        policy: Any = getattr(self.agent, "policy", None)
        if "action_masks" in inspect.signature(self.agent.predict).parameters or getattr(policy, "action_masks", False):
            return policy.predict(obs, memory, starting, greedy, action_masks=get_action_masks(envs))
        return self.agent.predict(obs, memory, starting, greedy)


def _load_agent(algorithm: Any, path: Path) -> Any:
    """With no env. Hindsight replay's buffer would need one, and playing needs no such buffer."""
    attributes: Any = load_from_zip_file(in_memory(path), device="cpu")[0]
    buffer_class = (attributes or {}).get("replay_buffer_class")
    if buffer_class and issubclass(buffer_class, HerReplayBuffer):
        return algorithm.load(in_memory(path), replay_buffer_class=None, replay_buffer_kwargs={})
    return algorithm.load(in_memory(path))


def _step_limit(training: list[Episode]) -> int:
    return max(_LEAST_LIMIT, 10 * max((episode.length for episode in training), default=0))


def _shapes(space: Any) -> Any:
    return [part.shape for part, _ in leaves(space, None)]


class Evaluating(Probe):
    """Before a study's worker lets an agent go, finds its greedy return, and with ``keep`` its run folder's files."""

    def __init__(self, run: Run, episodes: int, keep: bool) -> None:
        super().__init__(run)
        self.episodes = episodes
        self.keep = keep

    def after_training(self) -> None:
        if self.keep:
            files = run_folder.files_of(self.run, beginning={}, finished=True)
            self.findings["files"] = {name: content_of(write) for name, write in files.items()}
        if self.episodes:
            try:
                returns, _ = Player.of_run(self.run).returns(self.episodes, greedy=True, seed=self.run.settings.seed)
                self.findings["greedy_return"] = float(np.mean(returns))
            except Exception as error:  # which must not cost the run its training
                self.findings["evaluation_error"] = repr(error)
