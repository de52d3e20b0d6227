"""What does a bonus add to an algorithm's CPU time? It needs the suite extra.

Usage: python benchmarks/bonus_cost.py [part ...]. SETUPS in the environment names the set-ups, with commas between.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
from common import cpu_seconds, main
from costs import report
from records import chosen
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env

from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.wrappers import ExplorationBonus

TURN = 2_048  # steps
FOUR_EPOCHS = {"n_steps": TURN // 16, "batch_size": 256, "n_epochs": 4}


@dataclass(frozen=True)
class Setup:
    env: str
    env_options: dict[str, Any] = field(default_factory=dict)
    algorithm: Any = PPO
    n_envs: int = 1
    agent: dict[str, Any] = field(default_factory=dict)
    bonus: str = "auto"
    wraps: bool = False
    turns: int = 5


def _on_16_envs(env: str, **options: Any) -> Setup:
    return Setup(env, options, n_envs=16, agent=FOUR_EPOCHS, turns=9)


SETUPS = {
    "ppo MountainCar": Setup("MountainCar-v0"),
    "16 MountainCar": _on_16_envs("MountainCar-v0"),
    "16 HalfCheetah": _on_16_envs("HalfCheetah-v5"),
    "16 DoorKey": _on_16_envs("Explore/MiniGridView-v0", task="DoorKey-8x8-v0"),
    "16 MultiRoom": _on_16_envs("Explore/MiniGridView-v0", task="MultiRoom-N6-v0"),
    "16 Breakout": _on_16_envs("Explore/MinAtar-v0", game="breakout"),
    "16 Freeway": _on_16_envs("Explore/MinAtar-v0", game="freeway"),
    "16 SpaceInvaders": _on_16_envs("Explore/MinAtar-v0", game="space_invaders"),
    "wrapper MountainCar": Setup("MountainCar-v0", wraps=True),
    "wrapper CartPole": Setup("CartPole-v1", wraps=True),
    "dqn MountainCar": Setup("MountainCar-v0", algorithm=DQN),
    "dqn CartPole": Setup("CartPole-v1", algorithm=DQN),
}


def next_turn(setup: Setup, with_bonus: bool) -> Callable[[], object]:
    """Of an agent that has had its first, after which the bonus has its scales."""
    wrapper = callback = None
    if with_bonus and setup.wraps:
        wrapper = partial(ExplorationBonus, bonus=setup.bonus)
    elif with_bonus:
        callback = BonusCallback(setup.bonus)
    envs = make_vec_env(setup.env, setup.n_envs, seed=0, env_kwargs=setup.env_options, wrapper_class=wrapper)
    model = setup.algorithm("MlpPolicy", envs, seed=0, device="cpu", **setup.agent)
    turn = partial(model.learn, TURN, callback, reset_num_timesteps=False)
    turn()
    return turn


def added() -> None:
    """the share of CPU time that auto adds: the median of the turns, and its quartiles"""
    for name in chosen("SETUPS", SETUPS):
        setup = SETUPS[name]
        arms = next_turn(setup, with_bonus=False), next_turn(setup, with_bonus=True)
        # The arms take turns, so that a change in the machine's speed hits both alike.
        plain, curious = np.array([list(map(cpu_seconds, arms)) for _ in range(setup.turns)]).T
        low, median, high = np.percentile(curious / plain - 1, [25, 50, 75])
        report("added", name, asdict(setup), added=median, low=low, high=high, plain_us=np.median(plain) / TURN * 1e6)


if __name__ == "__main__":
    main(added)
