"""Does `RolloutCallback()` save real steps at the algorithm's defaults? It needs the suite extra, and `small` sbx-rl.

The tasks are the dense family's first ten draws with continuous actions. The plain agent gets a budget of real steps,
and the other arms a third of it. "equal updates" is the plain agent with no fewer updates than the rollouts took.

Each run adds a row to runs/default_rollouts.csv, and a run that has a row is not done again. DRAWS and ARMS in the
environment, with commas between names, choose the runs. Pin `small` to one core, as with taskset.
"""

import math
import pkgutil
import time
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from itertools import count, islice
from typing import Any

import gymnasium as gym
import numpy as np
from common import FIRST_SEED, evaluate, header, main, number, row
from gymnasium.envs.registration import EnvSpec
from records import Record, chosen
from stable_baselines3.common.callbacks import BaseCallback

from explore_plugins.integrations.sb3 import RolloutCallback
from explore_plugins.integrations.studies.suite.families import FAMILIES

RECORD = Record("default_rollouts")
DENSE = FAMILIES["dense"]
TESTS = 6  # in a run
TEST_EPISODES = 5
LEARNING_STARTS = 100  # SAC's default
CALLBACKS = {"rollouts": {}, "no cut": {"rollout_options": {"cut": False}}}
ARMS = ("rollouts", "plain", "equal updates")


@dataclass(frozen=True)
class Agent:
    name: str
    algorithm: str
    steps: int  # of the plain arm
    keywords: dict[str, Any] = field(default_factory=dict)


STOCK = Agent("stock", "stable_baselines3:SAC", 19_800)
SHORT = replace(STOCK, name="short", steps=5_400)
SMALL = Agent("small", "sbx:SAC", 9_000, {"policy_kwargs": {"net_arch": [64, 64]}})


class Curve(BaseCallback):
    """The greedy policy's return, at even intervals."""

    def __init__(self, env: EnvSpec, every: int) -> None:
        super().__init__()
        self.env = env
        self.every = every
        self.returns: list[float] = []

    def _on_step(self) -> bool:
        if self.num_timesteps % self.every == 0:
            self.returns.append(evaluate(self.model, self.env, TEST_EPISODES))
        return True


def env_of(draw: int) -> EnvSpec:
    task = DENSE.draw(draw)
    return replace(gym.spec(task.env), kwargs=task.env_options)


def is_continuous(draw: int) -> bool:
    return isinstance(gym.make(env_of(draw)).action_space, gym.spaces.Box)


def runs_of(agent: Agent) -> dict[int, dict[str, dict[str, str]]]:
    """The recorded rows, by draw and arm."""
    runs = defaultdict(dict)
    for each in RECORD.rows():
        if each["agent"] == agent.name:
            runs[int(each["seed"])][each["arm"]] = each
    return runs


def train(agent: Agent, arm: str, draw: int) -> None:
    steps = agent.steps if arm == "plain" else agent.steps // 3
    keywords = dict(agent.keywords)
    if arm == "equal updates":
        updates = int(runs_of(agent)[draw]["rollouts"]["updates"])
        keywords["gradient_steps"] = math.ceil(updates / (steps - LEARNING_STARTS))
    curve = Curve(env_of(draw), steps // TESTS)
    callbacks = [RolloutCallback(**CALLBACKS[arm]), curve] if arm in CALLBACKS else [curve]
    start = time.process_time()
    model = pkgutil.resolve_name(agent.algorithm)("MlpPolicy", gym.make(env_of(draw)), seed=draw, **keywords)
    model.learn(steps, callbacks)
    figures = [
        " ".join(f"{value:.5g}" for value in curve.returns),
        model._n_updates,
        round(time.process_time() - start),
    ]
    RECORD.add((agent.name, arm, draw), figures, asdict(agent) | {"steps": steps, "keywords": keywords})


def run(agent: Agent, arms: tuple[str, ...] = ARMS) -> None:
    draws = islice(filter(is_continuous, count(FIRST_SEED)), 10)
    for draw in map(int, chosen("DRAWS", map(str, draws))):
        for arm in chosen("ARMS", arms):
            if not RECORD.has((agent.name, arm, draw)):
                train(agent, arm, draw)


def stock() -> None:
    """SB3's SAC with every default, for about the family's budget"""
    run(STOCK)


def short() -> None:
    """the same for fewer steps"""
    run(SHORT)


def small() -> None:
    """SBX's SAC with two layers of 64, which takes a tenth of the time"""
    run(SMALL)


def no_cut() -> None:
    """the small agent's rollouts without the uncertainty cut"""
    run(SMALL, ("no cut",))


def running_returns(run: dict[str, str], draw: int) -> np.ndarray:
    """The mean of each test and the one before it, without the draw's factor on rewards."""
    curve = np.array(run["curve"].split(), float) / DENSE.draw(draw).env_options["reward_scale"]
    return (curve[1:] + curve[:-1]) / 2


def table() -> None:
    """the mean of the last two tests, and the steps by which the rollouts' mean of two reaches the plain agent's"""
    columns = ("plain", "rollouts", "equal updates")
    header("agent", "draw", *columns, "rollouts reach the plain return by")
    for agent in (STOCK, SHORT, SMALL):
        for draw, runs in sorted(runs_of(agent).items()):
            returns = {arm: running_returns(each, draw) for arm, each in runs.items()}
            if not returns.keys() >= {"plain", "rollouts"}:
                continue
            reached = np.flatnonzero(returns["rollouts"] >= returns["plain"][-1])
            steps = (reached[0] + 2) * agent.steps / 3 / TESTS if len(reached) else np.inf
            finals = [number(returns[arm][-1], ",.1f") if arm in returns else "" for arm in columns]
            task = DENSE.draw(draw).env_options["task"]
            row(f"`{agent.name}`", f"{draw}, {task}", *finals, f"{number(steps)} of {agent.steps:,}")


if __name__ == "__main__":
    main(stock, short, small, no_cut, table)
