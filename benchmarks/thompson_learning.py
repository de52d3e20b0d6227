"""Does Thompson sampling explore deeply? Usage: python benchmarks/thompson_learning.py [part ...]"""

import json
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from common import RESULTS, UntilReturn, listed, main, row, sweep
from matplotlib.figure import Figure

from explore_plugins.integrations.studies.results import Result
from explore_plugins.integrations.studies.training.agent_run import Run
from explore_plugins.integrations.studies.workers.jobs import Probe


class BsuiteRule(Probe):
    """Stops at the first episode at which under 90% of all episodes so far have left the diagonal."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.findings = {"episodes": 0, "successes": 0, "solved": None}
        torch.set_flush_denormal(True)  # Adam's moments for rare cells decay to denormals, which Intel CPUs crawl on

    def _on_step(self) -> bool:
        if not self.locals["dones"][0]:
            return True
        found = self.findings
        found["episodes"] += 1
        found["successes"] += self.locals["infos"][0]["is_success"]
        if found["episodes"] - found["successes"] < 0.9 * found["episodes"]:
            found["solved"] = found["episodes"]
        return found["solved"] is None


class OptimalVote(Probe):
    """After each episode, plays one with ``deterministic=True``. Stops at the 100th optimal one in a row."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.env: Any = gym.make(run.settings.env, **run.settings.env_options).unwrapped
        self.findings = {"episodes": 0, "solved": None}
        self.streak = 0

    def _on_step(self) -> bool:
        if self.locals["dones"][0]:
            self.findings["episodes"] += 1
            self.streak = self.streak + 1 if self.is_optimal() else 0
            if self.streak == 100:
                self.findings["solved"] = self.findings["episodes"]
        return self.findings["solved"] is None

    def is_optimal(self) -> bool:
        """The best return takes going right in every state but the first, which is then never visited."""
        states = np.tri(self.env.size, dtype=np.float32)[1:]
        return bool((self.model.predict(states, deterministic=True)[0] == self.env.right[1:]).all())


# Plain DQN gets the same agent settings, and explores with SB3's default schedule of ε.
FAST = {
    "learning_rate": 1e-2,
    "batch_size": 128,
    "train_freq": 10,
    "target_update_interval": 10,
    "buffer_size": 100_000,
}
DEEP_SEA = FAST | {"policy_kwargs": {"net_arch": [20]}}
HEADS = {"n_heads": 20, "prior_scale": 20}


def solved_row(label: str, strategy: str, results: list[Result]) -> None:
    found = [result.findings for result in results]
    cells = [str(each["solved"] or f"not in {each['episodes']}") for each in found]
    row(label, strategy, ", ".join(cells), f"{np.mean([result.cpu_seconds for result in results]):.0f}")


def deep_sea_row(
    size: int, seeds: int, episodes: int, strategy: str, options: dict, stochastic: bool = False, agent: dict = DEEP_SEA
) -> list[Result]:
    task = {"env": "Explore/DeepSea-v0", "env_options": {"size": size, "stochastic": stochastic}}
    arm = {"algo": "dqn", "strategy": strategy, "options": options, "agent": agent}
    results = sweep(seeds, BsuiteRule, own_maps=True, steps=size * episodes, **task, **arm)
    solved_row(f"{'stochastic ' * stochastic}DeepSea {size}", strategy, results)
    return results


def plotted_rows(size: int, seeds: int, episodes: int, heads: dict = HEADS, agent: dict = DEEP_SEA) -> None:
    RESULTS.mkdir(exist_ok=True)
    for strategy, options in (("bootstrap", heads), ("none", {})):
        found = [result.findings for result in deep_sea_row(size, seeds, episodes, strategy, options, agent=agent)]
        solved = [each["solved"] for each in found]
        record = {"size": size, "strategy": strategy, "solved": solved, "budget": found[0]["episodes"]}
        (RESULTS / f"deep-sea-{size}-{strategy}.json").write_text(json.dumps(record))


def deep_sea() -> None:
    """task | strategy | episodes to solve, by seed | mean CPU seconds"""
    for size, seeds, episodes in ((10, 5, 1_500), (20, 5, 1_500), (30, 3, 5_000)):
        plotted_rows(size, seeds, episodes)


def deep_sea_50() -> None:
    """the columns of deep_sea; the buffer keeps every step, in up to 10 GB"""
    plotted_rows(50, 1, 10_000, HEADS | {"prior_scale": 50}, DEEP_SEA | {"buffer_size": 500_000})


def stochastic() -> None:
    """the columns of deep_sea"""
    deep_sea_row(10, 3, 3_000, "bootstrap", {"n_heads": 20, "prior_scale": 10, "mask_prob": 0.5}, stochastic=True)
    deep_sea_row(10, 3, 3_000, "none", {}, stochastic=True)


def bayes() -> None:
    """the columns of deep_sea, with a linear Q-function: no setting with a hidden layer solved even the plain form"""
    agent = FAST | {"learning_rate": 0.05, "policy_kwargs": {"net_arch": []}}
    for noisy in (False, True):
        options = {"initial_sd": 3, "prior_sd": 3, "narrow_share": 0, "noise_sd": 1 if noisy else 0.3}
        deep_sea_row(10, 3, 3_000, "bayes", options, noisy, agent)
        deep_sea_row(10, 3, 3_000, "none", {}, noisy, agent)


def plot() -> None:
    """draws docs/deep-sea.png from what deep_sea and deep_sea_50 left in benchmarks/results"""
    records = [json.loads(path.read_text()) for path in RESULTS.glob("deep-sea-*.json")]
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    sizes = np.arange(8, 53)
    axes.plot(sizes, 2.0**sizes, ":", color="grey", label="2ᴺ, a random walk's wait for the reward")
    for strategy, name, colour in (("bootstrap", "bootstrap", "C0"), ("none", "plain DQN", "C3")):
        runs = [
            (r["size"], solved, r["budget"]) for r in records if r["strategy"] == strategy for solved in r["solved"]
        ]
        solved = [(size, episodes) for size, episodes, _ in runs if episodes]
        unsolved = [(size, budget) for size, episodes, budget in runs if not episodes]
        for points, marker, outcome in ((solved, "o", "solved"), (unsolved, "x", "unsolved at the budget's end")):
            if points:
                axes.plot(*zip(*points, strict=True), marker, color=colour, alpha=0.7, label=f"{name}, {outcome}")
    axes.set(
        xlabel="size N", ylabel="episodes", yscale="log", ylim=(100, 30_000), title="DeepSea, a point for each seed"
    )
    axes.legend(loc="lower right")
    figure.savefig(Path(__file__).parent.parent / "docs" / "deep-sea.png", dpi=110)


def chain() -> None:
    """task | strategy | the episode that ends 100 optimal votes in a row, by seed | mean CPU seconds"""
    # With one-step returns and a discount near 1, Q-values on thermometer features diverge.
    long = {"learning_rate": 1e-3, "batch_size": 64, "train_freq": 16, "target_update_interval": 32, "n_steps": 5}
    for size, shuffle, agent, heads in (
        (100, False, long, {}),
        (30, True, FAST | {"gamma": 0.9}, {"n_heads": 20, "prior_scale": 10}),
    ):
        task = {
            "env": "Explore/Chain-v0",
            "env_options": {"size": size, "shuffle": shuffle},
            "steps": (size + 9) * 2_000,
        }
        agent = agent | {"buffer_size": 100_000, "policy_kwargs": {"net_arch": [50]}}
        for strategy, options in (("bootstrap", heads), ("none", {})):
            results = sweep(
                3, OptimalVote, algo="dqn", strategy=strategy, options=options, agent=agent, own_maps=True, **task
            )
            solved_row(f"chain {size}{', shuffled' * shuffle}", strategy, results)


def cartpole() -> None:
    """strategy | the greedy policy's mean return at 20, 25 and 30 thousand steps | by seed"""
    agent = {"learning_rate": 1e-3, "batch_size": 64, "learning_starts": 1_000, "target_update_interval": 500}
    agent |= {"gamma": 0.98, "n_steps": 5}
    for strategy in ("bootstrap", "none"):
        task = {"env": "CartPole-v1", "steps": 30_000, "normalize": False}
        results = sweep(
            3, partial(UntilReturn, bar=np.inf, every=5_000), algo="dqn", strategy=strategy, agent=agent, **task
        )
        returns = [np.mean(result.findings["returns"][-3:]) for result in results]
        row(strategy, f"{np.mean(returns):.0f}", listed(returns))


if __name__ == "__main__":
    main(deep_sea, deep_sea_50, plot, stochastic, bayes, chain, cartpole)
