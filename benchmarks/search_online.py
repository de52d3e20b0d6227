"""How little experience does policy search need? Usage: python benchmarks/search_online.py [part ...]"""

import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from common import evaluate, listed, main, row, sweep
from matplotlib.figure import Figure

from explore_plugins import PolicySearch
from explore_plugins.integrations.studies.results import Result
from explore_plugins.integrations.studies.training.agent_run import Run
from explore_plugins.integrations.studies.workers.jobs import Probe

CART_POLE = "Explore/CartPoleSwingUp-v0"
CPU_LIMIT = 45 * 60


def simulate(agent: PolicySearch, env_id: str, episodes: int = 200) -> np.ndarray:
    """The true states of test episodes, (steps + 1, episodes, features). The controller sees them through noise."""
    env: Any = gym.make(env_id).unwrapped
    rng = np.random.default_rng(10_000)
    states = [rng.normal(env.start_mean, env.start_sd, (episodes, len(env.start_mean)))]
    for _ in range(gym.spec(env_id).max_episode_steps):
        states.append(env.advance(states[-1], agent.predict(rng.normal(states[-1], env.noise))[0]))
    return np.array(states)


def balanced(agent: PolicySearch, env_id: str) -> float:
    """The share of episodes in which the tip stays within 0.1 m of its target for the last second."""
    env: Any = gym.make(env_id).unwrapped
    states = simulate(agent, env_id)[-round(1 / env.dt) :]
    angles = states[..., env.angles]
    distance = np.hypot(states[..., 0] + np.sin(angles) @ env.lengths, (1 + np.cos(angles)) @ env.lengths)
    return float((distance < 0.1).all(0).mean())


def upright(agent: PolicySearch, env_id: str) -> float:
    """The share of episodes without a fall."""
    return float(1 - gym.make(env_id).unwrapped.has_failed(simulate(agent, env_id)[-1]).mean())


class UntilSolved(Probe):
    """Tests the controller after each search, and stops at the bar or after 45 CPU minutes. Tests teach it nothing."""

    def __init__(self, run: Run, measure: Callable[[PolicySearch, str], float], bar: float) -> None:
        super().__init__(run)
        self.measure, self.bar, self.deadline = measure, bar, time.process_time() + CPU_LIMIT
        self.findings = {"steps": np.inf, "scores": []}

    def _on_step(self) -> bool:
        if self.run.model.history[-1].predicted_cost is not None:
            self.findings["scores"].append(self.measure(self.run.model, self.run.settings.env))
            print(self.run.log.steps, self.run.model.history[-1], self.findings["scores"][-1], file=sys.stderr)
            if self.findings["scores"][-1] >= self.bar:
                self.findings["steps"] = self.run.log.steps
        return self.findings["steps"] == np.inf and time.process_time() < self.deadline


def search_row(
    label: str, seeds: int, env: str, steps: int, measure: Callable = balanced, bar: float = 0.9, **settings: Any
) -> list[Result]:
    probe, unit = partial(UntilSolved, measure=measure, bar=bar), getattr(gym.make(env).unwrapped, "dt", 1)
    results = sweep(seeds, probe, env=env, algo="policy-search", strategy="gp", steps=steps, **settings)
    needed = np.array([result.findings["steps"] for result in results]) * unit
    best = [max(result.findings["scores"]) for result in results]
    seconds = [result.cpu_seconds for result in results]
    solved = f"{np.isfinite(needed).sum()} of {seeds}"
    row(label, solved, f"{np.median(needed):g}", listed(needed, "g"), listed(best, ".2f"), listed(seconds))
    return results


def particles() -> None:
    """arm | seeds solved | median seconds of experience | by seed | best score by seed | CPU seconds by seed"""
    search_row("particles", 10, CART_POLE, 250)


def moments() -> None:
    """the columns of particles"""
    search_row("moments", 5, CART_POLE, 250, agent={"rollout": "moments", "horizon": 20})


def mean_only() -> None:
    """the columns of particles"""
    search_row("the GP's mean", 3, CART_POLE, 250, agent={"rollout_options": {"mean_only": True}})


def pendulum() -> None:
    """the columns of particles; a step is 0.05 s, so 1,000 are 50 s"""
    search_row("Pendulum-v1", 10, "Pendulum-v1", 1_000, evaluate, -200)


def double_pendulum() -> None:
    """the columns of particles, then each trial's return out of 100"""
    agent = {"horizon": 60, "controller_options": {"n_basis": 200}, "rollout_options": {"learning_rate": 0.02}}
    task = "Explore/CartDoublePendulum-v0"
    (result,) = search_row("double pendulum", 1, task, 10_000, agent=agent, options={"max_points": 500})
    row(listed([episode.reward for episode in result.episodes]))


def unicycle() -> None:
    """the columns of particles, then each trial's steps before a fall, out of 67"""
    agent = {"controller": "linear", "random_trials": 10, "random_scale": 0.2, "horizon": 18, "restarts": 1}
    agent["rollout_options"] = {"updates": 150, "learning_rate": 0.02}
    (result,) = search_row(
        "unicycle", 1, "Explore/Unicycle-v0", 10_000, upright, agent=agent, options={"max_points": 400, "fit_steps": 40}
    )
    row(listed([episode.length for episode in result.episodes]))


def plot() -> None:
    """draws docs/search.png: the cart-pole's predicted and real trajectories, early and late"""
    agent, figure = PolicySearch(CART_POLE, seed=0), Figure(figsize=(9, 5), layout="constrained")
    for column, trials in zip(figure.subplots(2, 3, sharex=True, sharey="row").T, (1, 2, 4), strict=True):
        forecast, real = agent.learn(trials, progress=False).forecast(), simulate(agent, CART_POLE, 12)
        seconds = 0.1 * np.arange(len(real))
        for feature, axes in enumerate(column):
            mean, sd = forecast.mean[:, feature], forecast.sd[:, feature]
            axes.fill_between(seconds, mean - 2 * sd, mean + 2 * sd, alpha=0.3, label="predicted, ± 2 sd")
            axes.plot(seconds, real[..., feature], "k", linewidth=0.5)[0].set_label("real")
        column[0].set(title=f"after {2.5 * len(agent.history):g} s of experience", ylim=(-2, 2))
        column[1].set(xlabel="seconds", ylim=(-8, 8))
    figure.axes[0].set(ylabel="the cart's place, m")
    figure.axes[3].set(ylabel="the pole's angle; ±π is up")
    figure.axes[2].legend()
    figure.savefig(Path(__file__).parent.parent / "docs" / "search.png", dpi=100)


if __name__ == "__main__":
    main(particles, moments, mean_only, pendulum, double_pendulum, unicycle, plot)
