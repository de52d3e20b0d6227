"""Does a model save real steps? It needs sbx-rl and the mujoco extra.

Each run adds a row to runs/model_learning.csv, and a run that has a row is not done again. TASKS and ARMS in the
environment, with commas between names, and SEEDS choose the runs. SAC is SBX's, which takes a sixth of the CPU time of
SB3's, and has a LayerNorm option. Pin the process to one core, as with taskset, or JAX's threads waste time.
"""

import os
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from common import FIRST_SEED, evaluate, header, main, mean_and_seeds, number, row
from records import Record, chosen
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins import make_model
from explore_plugins.integrations.sb3 import BonusCallback, ModelVecEnv, RolloutCallback, learn_in_model

RECORD = Record("model_learning")
POINTS = 10  # of a curve
gym.register("HeavyPendulum-v0", gym.spec("Pendulum-v1").entry_point, max_episode_steps=200, kwargs={"g": 13.0})


@dataclass(frozen=True)
class Task:
    env: str
    steps: int
    seeds: int
    agent: dict[str, Any] = field(default_factory=lambda: {"gradient_steps": 10, "learning_starts": 500})
    test_episodes: int = 10


CONTROL = {
    "Reacher": Task("Reacher-v5", 4_000, 3),
    "Pusher": Task("Pusher-v5", 6_000, 3),
    "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", 3_000, 3),
    "Hopper": Task("Hopper-v5", 10_000, 3),
}
HEAVY = {"Pendulum, g = 13": Task("HeavyPendulum-v0", 1_600, 5, {"gradient_steps": 10}, 30)}
CAR = {"MountainCarContinuous": Task("MountainCarContinuous-v0", 20_000, 5, {"gradient_steps": 1})}
CALLBACKS: dict[str, Callable[[], list[BaseCallback]]] = {
    "plain": list,
    "LayerNorm": list,
    "rollouts": lambda: [RolloutCallback("ensemble")],
    "optimistic": lambda: [RolloutCallback("ensemble", max_updates=1), BonusCallback("disagreement")],
}


class Curve(BaseCallback):
    """The greedy policy's return, after each tenth of the budget."""

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self.returns: list[float] = []

    def _on_step(self) -> bool:
        if self.num_timesteps % (self.task.steps // POINTS) == 0:
            self.returns.append(evaluate(self.model, self.task.env, self.task.test_episodes))
        return True


def train_sac(name: str, task: Task, arm: str, seed: int) -> None:
    from sbx import SAC

    network = {"net_arch": [64, 64], "layer_norm": arm == "LayerNorm"}
    agent = {"learning_rate": 1e-3, "policy_kwargs": network, **task.agent}
    settings = asdict(task) | {"algo": "sbx.SAC", "agent": agent}
    curve = Curve(task)
    start = time.process_time()
    SAC("MlpPolicy", task.env, seed=seed, **agent).learn(task.steps, [*CALLBACKS[arm](), curve])
    points = " ".join(f"{value:.4g}" for value in curve.returns)
    RECORD.add((name, arm, seed), [f"{curve.returns[-1]:.4g}", round(time.process_time() - start), points], settings)


def run(tasks: dict[str, Task], arms: list[str]) -> None:
    for name in chosen("TASKS", tasks) if len(tasks) > 1 else tasks:
        for seed in range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", tasks[name].seeds))):
            for arm in chosen("ARMS", arms):
                if not RECORD.has((name, arm, seed)):
                    train_sac(name, tasks[name], arm, seed)


def control() -> None:
    """four MuJoCo tasks"""
    run(CONTROL, ["rollouts", "plain", "LayerNorm"])


def heavy_pendulum() -> None:
    """under stronger gravity"""
    run(HEAVY, ["rollouts", "plain"])


def optimism() -> None:
    """a reward that has to be found"""
    run(CAR, ["optimistic", "plain"])


def ppo_in_model(seed: int, cut: bool) -> None:
    agent = {"n_steps": 32, "batch_size": 512, "gamma": 0.95, "gae_lambda": 0.9, "learning_rate": 1e-3}
    loop = {"real_steps": 1_000, "steps_per_round": 200, "imagined_steps": 60_000}
    start = time.process_time()
    env = gym.make("Pendulum-v1")
    model = make_model("ensemble", env.observation_space, env.action_space, seed=seed)
    imagined = VecNormalize(ModelVecEnv(model, horizon=50, rollout_options={"cut": cut}))
    ppo = PPO("MlpPolicy", imagined, seed=seed, **agent)
    learn_in_model(ppo, env, **loop)
    figures = [f"{evaluate(ppo, 'Pendulum-v1'):.4g}", round(time.process_time() - start), ""]
    RECORD.add(("PPO in a model", f"cut={cut}", seed), figures, {"agent": agent, "horizon": 50, **loop})


def cut() -> None:
    """PPO inside a model of 1,000 real steps of Pendulum-v1, with the cut and without"""
    for seed in range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", 5))):
        for cutting in (True, False):
            if not RECORD.has(("PPO in a model", f"cut={cutting}", seed)):
                ppo_in_model(seed, cutting)


def control_table() -> None:
    """the mean return of the last two tests, and the steps at which the rollouts' mean curve reaches the baseline's"""
    curves = RECORD.by_arm("curve", lambda text: np.array(text.split(), float))
    header("task", "real steps", "plain", "LayerNorm", "rollouts", "steps to reach the better baseline's return")
    for name, task in CONTROL.items():
        finals = [[curve[-2:].mean() for curve in curves[name, arm]] for arm in ("plain", "LayerNorm", "rollouts")]
        if all(finals):
            reached = np.mean(curves[name, "rollouts"], 0) >= max(np.mean(each) for each in finals[:2])
            steps = (reached.argmax() + 1) * task.steps / POINTS if reached.any() else np.inf
            form = ".1f" if name in ("Reacher", "Pusher") else ",.0f"
            row(name, f"{task.steps:,}", *(mean_and_seeds(each, form) for each in finals), number(steps))


def other_table() -> None:
    """the last test's return"""
    header("task", "real steps", "arm", "mean final return, and each seed's")
    steps = {name: task.steps for name, task in (HEAVY | CAR).items()} | {"PPO in a model": 1_000}
    for (name, arm), returns in sorted(RECORD.by_arm("final_return").items()):
        if name in steps:
            row(name, f"{steps[name]:,}", arm, mean_and_seeds(returns))


if __name__ == "__main__":
    main(control, heavy_pendulum, optimism, cut, control_table, other_table)
