"""Building and training one run from its settings."""

import copy
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from explore_plugins.checkpoint import replacing
from explore_plugins.context import hashed_seeds
from explore_plugins.explorer import Explorer
from explore_plugins.registry import locate
from explore_plugins.world import WorldModel

from ..sb3 import BonusCallback, RolloutCallback, thompson
from .episodes import Log
from .search_run import SearchRun
from .settings import ALGORITHMS, BASELINE, SEARCH, RunSettings
from .task import fits_convolutions, make_envs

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
        self.log = Log()
        self.envs = make_envs(settings, self.log)
        self.model = _make_model(settings, agent, self.envs)
        if self.strategy:
            self.strategy.init_callback(self.model)  # so that a pairing that cannot work fails now

    def learn(self, watchers: Sequence[BaseCallback] = ()) -> None:
        callbacks: list[BaseCallback] = [self.strategy, *watchers] if self.strategy else list(watchers)
        if isinstance(self.strategy, BonusCallback):
            callbacks.append(_BonusTrace(self.log, self.strategy, self.settings.steps))
        start = time.process_time()
        try:
            self.model.learn(self.settings.steps - self.model.num_timesteps, callbacks, reset_num_timesteps=False)
        finally:
            self.cpu_seconds += time.process_time() - start
            self.close()

    def close(self) -> None:
        self.envs.close()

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

    def save_to_resume(self, folder: Path) -> None:
        self.save(folder)
        if isinstance(self.model, OffPolicyAlgorithm):
            self.model.save_replay_buffer(folder / "replay.pkl")

    def resume(self, folder: Path) -> None:
        """Go on with new episodes, since not every env can be stored. The log is the caller's to restore."""
        if isinstance(self.envs, VecNormalize):
            self.envs = VecNormalize.load(str(folder / "vecnormalize.pkl"), self.envs.venv)
        self.model = type(self.model).load(folder / "model.zip", self.envs, self.model.device)
        self.model.set_random_seed(hashed_seeds(self.settings.seed + (self.model.num_timesteps << 32))[0])
        if isinstance(self.model, OffPolicyAlgorithm):
            self.model.load_replay_buffer(folder / "replay.pkl")
        if isinstance(self.strategy, BonusCallback):
            self.strategy._bonus = Explorer.load(folder / "explorer.pt", device=self.model.device)
        elif self.strategy:
            self.strategy._world = WorldModel.load(folder / "dynamics.pt", device=self.model.device)


class _BonusTrace(BaseCallback):
    def __init__(self, log: Log, bonus: BonusCallback, budget: int) -> None:
        super().__init__()
        self.trace, self.bonus, self.spacing = log.bonuses, bonus, budget / 100

    def _on_rollout_end(self) -> None:
        due = not self.trace or self.num_timesteps >= self.trace[-1][0] + self.spacing
        if due and (metrics := self.bonus.explorer.metrics):
            self.trace.append([self.num_timesteps, metrics["bonus_std"]])

    def _on_step(self) -> bool:
        return True


Run = AgentRun | SearchRun


def make_run(settings: RunSettings) -> Run:
    return SearchRun(settings) if settings.algo == SEARCH else AgentRun(settings)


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
    family = "MultiInput" if isinstance(space, spaces.Dict) else "Cnn" if fits_convolutions(space) else "Mlp"
    policy = family + ("LstmPolicy" if settings.algo == "recurrent-ppo" else "Policy")
    return algorithm(env=envs, seed=settings.seed, **{"policy": policy, **agent})
