"""Does GoalCallback take hindsight replay to far goals, and do no harm to near ones? It needs the suite extra.

A run stops once it has passed the bar in two evaluations in a row. Each adds a row to runs/hindsight.csv, and a run
that has a row is not done again. TASKS, ARMS and SEEDS in the environment choose some of them.
"""

import os
from typing import Any

import gymnasium as gym
import numpy as np
from common import header, main, number, row, seeds
from records import Record, chosen

from explore_plugins.integrations.runs.agent_run import Run
from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.sb3.internals.hindsight import share_goal_statistics
from explore_plugins.integrations.studies.suite.tasks import TASKS as SUITE

RECORD = Record("hindsight")
BAR = 0.9
EPISODES = 20  # in an evaluation
HER = {"replay_buffer_class": "HerReplayBuffer", "buffer_size": 200_000, "learning_rate": 1e-3}
SAC = HER | {
    "tau": 0.05,  # since updates are few
    "gradient_steps": 1,  # for a step of 8 envs
    "learning_starts": 6_400,  # by when each env has finished an episode
    "policy_kwargs": {"net_arch": [64, 64, 64], "optimizer_kwargs": {"fused": True}},
}
DQN = HER | {
    "gamma": 0.9,
    "learning_starts": 200,
    "batch_size": 128,
    "train_freq": 1,
    "target_update_interval": 500,
    "policy_kwargs": {"net_arch": [128], "optimizer_kwargs": {"fused": True}},
}
MEDIUM = next(task for task in SUITE if task.name == "medium-maze").env_options["maze_map"]
_LARGE = "############ #r...#.....# #.##.#.#.#.# #......#...# #.####.###.# #..#.#.....# ##.#.#.#.### #..#...#..g# ############"  # noqa: E501
LARGE = [[{"#": 1, ".": 0}.get(cell, cell) for cell in line] for line in _LARGE.split()]

gym.register("BitFlipping-v0", "stable_baselines3.common.envs:BitFlippingEnv", disable_env_checker=True)


def maze(size: str, steps: int, **options: Any) -> dict[str, Any]:
    env = f"gymnasium_robotics:PointMaze_{size}-v3"
    return {"env": env, "algo": "sac", "steps": steps, "agent": SAC, "env_options": options}


TASKS = {
    "medium": maze("Medium", 150_000, maze_map=MEDIUM),
    "medium-ending": maze("Medium", 150_000, maze_map=MEDIUM, continuing_task=False),
    "large": maze("Large", 200_000, maze_map=LARGE) | {"agent": SAC | {"gamma": 0.995}},  # for a longer way
    "u-random": maze("UMaze", 100_000),  # starts and goals lie anywhere, and plain hindsight replay learns it
    "bits": {"env": "BitFlipping-v0", "algo": "dqn", "steps": 60_000, "agent": DQN, "env_options": {"n_bits": 15}},
}


class UntilSolved(Probe):
    """Evaluates the deterministic policy on the task's goals, 25 times in a run."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        settings = run.settings
        self.every = settings.steps // 25
        self.envs = gym.make_vec(settings.env, EPISODES, "sync", **settings.env_options)
        self.findings = {"solved_at": np.inf, "rates": []}
        self.normalizer = run.model.get_vec_normalize_env()
        if self.normalizer:  # for the plain agent too, whose relabelled goals would otherwise be clipped
            share_goal_statistics(self.normalizer)

    def _on_step(self) -> bool:
        rates = self.findings["rates"]
        if self.num_timesteps % self.every == 0:
            rates.append(self.success_rate())
            if len(rates) > 1 and min(rates[-2:]) >= BAR:
                self.findings["solved_at"] = self.num_timesteps
        return self.findings["solved_at"] == np.inf

    def success_rate(self) -> float:
        """Envs are stepped one by one, so that an episode costs nothing once it has succeeded or ended."""
        envs = self.envs.envs
        running = {env: env.reset(seed=10_000 + index)[0] for index, env in enumerate(envs)}
        successes = 0
        while running:
            obs = {key: np.array([each[key] for each in running.values()]) for key in envs[0].observation_space}
            if self.normalizer:
                obs = self.normalizer.normalize_obs(obs)
            actions, _ = self.model.predict(obs, deterministic=True)
            for env, action in zip(list(running), actions, strict=True):
                running[env], _, terminated, truncated, info = env.step(action)
                has_succeeded = bool(info.get("success") or info.get("is_success"))
                successes += has_succeeded
                if has_succeeded or terminated or truncated:
                    del running[env]
        return successes / len(envs)


def figures(result: Result) -> list[object]:
    rates = " ".join(f"{rate:g}" for rate in result.findings["rates"])
    return [result.findings["solved_at"], result.log.first_reward or np.inf, rates, round(result.cpu_seconds)]


def learning() -> None:
    """each task, with the callback and without"""
    jobs = {}
    for seed in seeds(int(os.environ.get("SEEDS", 4))):
        for task in chosen("TASKS", TASKS):
            for strategy in chosen("ARMS", ["goals", "none"]):
                settings = RunSettings(strategy=strategy, seed=seed, n_envs=8, **TASKS[task])
                jobs[task, strategy, seed] = Job(settings, UntilSolved, spec=gym.spec("BitFlipping-v0"))
    RECORD.fill(jobs, figures)


def table() -> None:
    """each seed's steps to the bar"""
    header("task", "budget", "`goals`", "`none`")
    solved_at = RECORD.by_arm("solved_at")
    for task, settings in TASKS.items():
        cells = ["; ".join(map(number, solved_at[task, strategy])) for strategy in ("goals", "none")]
        if any(cells):
            row(task, number(settings["steps"]), *cells)


if __name__ == "__main__":
    main(learning, table)
