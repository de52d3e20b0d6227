"""The VIME paper's experiments, with stock TRPO. They need the mujoco extra, and gymnasium[box2d].

Each run adds a row to runs/vime_paper.csv, and a run that has a row is not done again. TASKS and STRATEGIES in the
environment, with commas between names, and SEEDS choose among the runs.
"""

import os
from dataclasses import dataclass

import numpy as np
from common import DOCS, FIRST_SEED, header, main, mean_and_seeds, row, sweep
from matplotlib.figure import Figure
from records import Record, chosen

from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings

RECORD = Record("vime_paper")
ARMS = ["none", "vime"]
POINTS = 20  # of a curve


@dataclass(frozen=True)
class Task:
    env: str
    steps: int
    seeds: int
    n_envs: int = 10
    batch: int = 5_000
    hidden: tuple[int, ...] = (64, 32)
    published: str = ""  # VIME's median at this budget, read off the paper's plots

    def settings(self, strategy: str, seed: int) -> RunSettings:
        agent = {
            "n_steps": self.batch // self.n_envs,
            "batch_size": self.batch // 5,  # the critic's
            "gamma": 0.995,
            "policy_kwargs": {"net_arch": list(self.hidden)},
        }
        return RunSettings(self.env, "trpo", strategy, self.steps, seed, self.n_envs, agent=agent)


CAR = Task("Explore/SparseMountainCar-v1", 150_000, 3, hidden=(32,))
SPARSE = {
    "MountainCar": CAR,
    "swing-up": Task("Explore/SparseCartPoleSwingUp-v1", 5_000_000, 5, 50, hidden=(32,), published="170"),
    "HalfCheetah": Task("Explore/SparseHalfCheetah-v1", 5_000_000, 3, 50, published="50"),
    "SwimmerGather": Task("Explore/SwimmerGather-v1", 25_000_000, 1, 100, 50_000, published="0.13"),
}


class Travels(Probe):
    """Notes how far from its start the swimmer ends each episode."""

    def _on_step(self) -> bool:
        for env in np.flatnonzero(self.locals["dones"]):
            if "apples" in (info := self.locals["infos"][env]):
                self.findings.setdefault("metres", []).append(float(np.linalg.norm(info["place"])))
        return True


def curve(result: Result) -> list[float]:
    """The mean return in each twentieth of the budget."""
    returns = np.array([episode.reward for episode in result.episodes])
    parts = np.array([(episode.step - 1) * POINTS // result.settings.steps for episode in result.episodes])
    return [returns[parts == part].mean() if part in parts else np.nan for part in range(POINTS)]


def figures(result: Result) -> list[object]:
    metres = result.findings.get("metres", [])
    late_metres = f"{np.mean(metres[-len(metres) // 10 :]):.2f}" if metres else ""
    points = " ".join(f"{value:.3g}" for value in curve(result))
    return [f"{result.final_mean():.4g}", result.log.first_reward, late_metres, round(result.cpu_seconds), points]


def sparse() -> None:
    """every task. All but the first take hours"""
    jobs = {}
    for name in chosen("TASKS", SPARSE):
        for seed in range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", SPARSE[name].seeds))):
            for strategy in chosen("STRATEGIES", ARMS):
                jobs[name, strategy, seed] = Job(SPARSE[name].settings(strategy, seed), Travels)
    RECORD.fill(jobs, figures)


def sparse_table() -> None:
    """the median final return, and each seed's"""
    returns = RECORD.by_arm("final_return")
    header("task", "steps", *(f"`{arm}`" for arm in ARMS), "the paper's VIME")
    for name, task in SPARSE.items():
        form = ".0f" if name in ("swing-up", "HalfCheetah") else ".2f"
        cells = [mean_and_seeds(returns[name, arm], form, np.median) or "not run" for arm in ARMS]
        row(name, f"{task.steps:,}", *cells, task.published)


class UntilPaid(Probe):
    """Notes the states that are visited up to the first reward."""

    def _on_step(self) -> bool:
        self.findings.setdefault("states", []).extend(self.model.get_vec_normalize_env().get_original_obs().tolist())
        return self.run.log.first_reward is None


def plot_states() -> None:
    """draws docs/visited.png, from one new run of each arm"""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    for strategy, axes in zip(("none", "vime"), figure.subplots(1, 2, sharex=True, sharey=True), strict=True):
        settings = vars(CAR.settings(strategy, FIRST_SEED))
        (result,) = sweep(1, UntilPaid, **{name: value for name, value in settings.items() if name != "seed"})
        states = np.array(result.findings["states"])
        outcome = "up to the first reward" if result.log.first_reward else "and no reward"
        axes.plot(*states.T, ",", alpha=0.3)
        axes.set(title=f"{strategy}: {len(states):,} steps, {outcome}", xlabel="position")
    figure.axes[0].set(ylabel="velocity")
    figure.savefig(DOCS / "visited.png", dpi=100)


if __name__ == "__main__":
    main(sparse, sparse_table, plot_states)
