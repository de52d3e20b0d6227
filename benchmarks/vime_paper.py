"""The VIME paper's tasks, as studies. Usage: python benchmarks/vime_paper.py [part ...]

Each leaves its folder in benchmarks/results, and goes on from there: delete it to measure again.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from common import (
    FIRST_SEED,
    FIXED_WEIGHT,
    ON_POLICY,
    RESULTS,
    WORKERS,
    at_fixed_weight,
    cpu_seconds,
    listed,
    main,
    row,
    sweep,
)
from matplotlib.figure import Figure

from explore_plugins.integrations.studies import compare
from explore_plugins.integrations.studies.results import Result
from explore_plugins.integrations.studies.settings import RunSettings
from explore_plugins.integrations.studies.study import Study
from explore_plugins.integrations.studies.training.envs import make_envs
from explore_plugins.integrations.studies.training.episodes import Log
from explore_plugins.integrations.studies.workers.jobs import Probe

ARMS = ["none", "l2", "vime"]
# The paper's batch of 5,000 steps, and its networks for locomotion.
PAPER = {"n_envs": 10, "agent": {"n_steps": 500, "batch_size": 1_000, "policy_kwargs": {"net_arch": [64, 32]}}}
SWING_UP = "Explore/SparseCartPoleSwingUp-v0"
WEIGHTS = [1e-4, 1e-3, 1e-2, 0.1, 1, 10]


def study(name: str, env: str, folder: Path = RESULTS, **keywords: Any) -> list[tuple[Any, list[Result]]]:
    """Print a study's table, and return each arm with its runs."""
    out = folder / f"{name}-from-seed-{FIRST_SEED}"
    shared = {"algos": "trpo", "options": FIXED_WEIGHT, "workers": WORKERS, "progress": False}
    print(compare(env, out, first_seed=FIRST_SEED, **shared | keywords))
    stored = Study.read(out)
    return [(arm, [stored.outcome(arm, seed) for seed in seeds]) for arm, seeds in stored.plan]


def swing_up() -> None:
    """the study's table"""
    study("swing-up", SWING_UP, strategies=ARMS, seeds=5, steps=150_000, **ON_POLICY)


def long_swing_up() -> None:
    """the study's table, with the paper's batch of 5,000 steps"""
    agent = ON_POLICY["agent"] | {"n_steps": 125, "batch_size": 1_000, "gamma": 0.995}
    study("long-swing-up", SWING_UP, strategies=ARMS, seeds=5, steps=1_000_000, n_envs=40, agent=agent)


def cheetah() -> None:
    """the study's table; then strategy | final return by seed | first reward by seed"""
    for arm, runs in study("cheetah", "Explore/SparseHalfCheetah-v0", seeds=3, steps=1_000_000, **PAPER):
        row(arm.label, listed([run.final_mean() for run in runs], ".1f"), [run.log.first_reward for run in runs])


class HalfAnHour(Probe):
    def _on_training_start(self) -> None:
        self.deadline, self.findings = time.process_time() + 30 * 60, {"apples": [], "metres": []}

    def _on_step(self) -> bool:
        for env in np.flatnonzero(self.locals["dones"]):
            self.findings["apples"].append(self.locals["infos"][env]["apples"])
            self.findings["metres"].append(self.locals["infos"][env]["distance_from_origin"])
        return time.process_time() < self.deadline


def swimmer() -> None:
    """strategy | steps in 30 CPU minutes | apples an episode | metres from the start, both over the last tenth"""
    for strategy in ARMS:
        (run,) = sweep(
            1,
            HalfAnHour,
            env="Explore/SwimmerGather-v0",
            algo="trpo",
            steps=10**8,
            **PAPER,
            **at_fixed_weight(strategy),
        )
        late = [np.mean(values[-len(values) // 10 :]) for values in run.findings.values()]
        row(strategy, f"{run.log.steps:,}", *(f"{value:.2f}" for value in late))


def weights() -> None:
    """the study's table, and docs/weights.png"""
    settings = ON_POLICY | {
        "agent": {"ppo": ON_POLICY["agent"], "trpo": ON_POLICY["agent"]},
        "vary": {"weight": WEIGHTS},
    }
    algos = ["ppo", "trpo", "a2c"]
    arms = study("weights", "Explore/SparseMountainCar-v0", algos=algos, seeds=3, steps=60_000, **settings)
    figure = Figure(figsize=(9, 3), layout="constrained")
    for algo, axes in zip(algos, figure.subplots(1, 3, sharey=True), strict=True):
        plain, *curious = ([run.final_mean() for run in runs] for arm, runs in arms if arm.algo == algo)
        axes.semilogx(WEIGHTS, curious, ".", color="C0", alpha=0.4)
        axes.semilogx(WEIGHTS, np.mean(curious, 1), label="vime: seeds, and their mean")
        axes.axhline(np.mean(plain), color="grey", linestyle="--", label="none")
        axes.set(title=algo.upper(), xlabel="weight")
    figure.axes[0].set(ylabel="final success")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(Path(__file__).parent.parent / "docs" / "weights.png", dpi=100)


def steps_a_second(env: str, n_envs: int) -> float:
    envs = make_envs(RunSettings(env, n_envs=n_envs, normalize=False), Log())
    envs.reset()
    actions = np.random.default_rng(0).uniform(-1, 1, (100, n_envs, *envs.action_space.shape))
    return 100 * n_envs / cpu_seconds(lambda: [envs.step(action) for action in actions])


def speed() -> None:
    """task | steps a second of 100 envs in a run: -v0 | -v1, an env at a time | -v1's vector form"""
    for task in ("SparseCartPoleSwingUp", "SparseHalfCheetah", "SwimmerGather"):
        gym.register(f"Separate{task}-v1", gym.spec(f"Explore/{task}-v1").entry_point, max_episode_steps=500)
        forms = f"Explore/{task}-v0", f"Separate{task}-v1", f"Explore/{task}-v1"
        row(task, *(f"{steps_a_second(env, 100):,.0f}" for env in forms))


def timed_study(workers: int) -> tuple[float, list[Result]]:
    """Seconds by the wall clock, and the runs."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        arms = study("scaling", "MountainCar-v0", Path(folder), seeds=4, steps=150_000, workers=workers, **ON_POLICY)
        return time.perf_counter() - start, [run for _, runs in arms for run in runs]


def scaling() -> None:
    """runs an hour with 1 worker | with 2 | ratio | by pair | identical results; on an otherwise idle machine"""
    seconds, logs = {1: [], 2: []}, []
    for workers in (1, 2, 2, 1) * 2:  # in turns, since a machine's speed drifts
        elapsed, runs = timed_study(workers)
        seconds[workers].append(elapsed)
        logs.append([run.log for run in runs])
    one, two = (len(runs) * 3600 / np.mean(each) for each in seconds.values())
    pairs = listed(np.divide(seconds[1], seconds[2]), ".2f")
    row(f"{one:.0f}", f"{two:.0f}", f"{two / one:.2f}×", pairs, all(each == logs[0] for each in logs))


if __name__ == "__main__":
    main(swing_up, long_swing_up, cheetah, swimmer, weights, speed, scaling)
