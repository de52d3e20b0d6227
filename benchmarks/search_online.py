"""How little experience does policy search need?

Each run adds a row to runs/search_online.csv, and a run that has a row is not done again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from common import DOCS, evaluate, header, main, mean_and_seeds, number, row, seeds
from matplotlib.figure import Figure
from records import Record

from explore_plugins import PolicySearch
from explore_plugins.integrations.runs.agent_run import Run
from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings

RECORD = Record("search_online")
CART_POLE = "Explore/CartPoleSwingUp-v0"


def simulate(agent: PolicySearch, env_id: str, episodes: int = 200) -> np.ndarray:
    """The true states of test episodes, (steps + 1, episodes, features). The controller sees them through noise."""
    env: Any = gym.make(env_id).unwrapped
    rng = np.random.default_rng(10_000)
    states = [rng.normal(env.start_mean, env.start_sd, (episodes, len(env.start_mean)))]
    for _ in range(gym.spec(env_id).max_episode_steps):
        state = states[-1].copy()
        actions = agent.predict(rng.normal(state, env.noise))[0]
        going = ~env.has_failed(state)
        if going.any():
            state[going] = env.advance(state[going], actions[going])
        states.append(state)
    return np.array(states)


def balanced(agent: PolicySearch, env_id: str) -> float:
    """The share of episodes in which the tip stays within 0.1 m of its target for the last second."""
    env: Any = gym.make(env_id).unwrapped
    states = simulate(agent, env_id)[-round(1 / env.dt) :]
    angles = states[..., env.angles]
    distance = np.hypot(states[..., 0] + np.sin(angles) @ env.lengths, (1 + np.cos(angles)) @ env.lengths)
    return float((distance < 0.1).all(0).mean())


def upright(agent: PolicySearch, env_id: str) -> float:
    """The share of episodes without a fall. They are dear, so 200 are played only if most of 10 go well."""
    for episodes in (10, 200):
        share = float(1 - gym.make(env_id).unwrapped.has_failed(simulate(agent, env_id, episodes)[-1]).mean())
        if share <= 0.5:
            break
    return share


@dataclass(frozen=True)
class Task:
    env: str
    seconds: float  # of experience, at most
    measure: Callable[[PolicySearch, str], float]
    bar: float = 0.9

    @property
    def dt(self) -> float:
        return gym.make(self.env).unwrapped.dt


TASKS = {
    "cart-pole swing-up": Task(CART_POLE, 25, balanced),
    "Pendulum-v1": Task("Pendulum-v1", 50, evaluate, -200),
    "double pendulum": Task("Explore/CartDoublePendulum-v0", 60, balanced),
    "unicycle": Task("Explore/Unicycle-v0", 60, upright),
}


class UntilSolved(Probe):
    """Tests the controller after each search, and stops at the bar. Tests teach it nothing."""

    def __init__(self, run: Run, task: Task) -> None:
        super().__init__(run)
        self.task = task
        self.findings = {"seconds": np.inf, "scores": []}

    def _on_step(self) -> bool:
        if self.run.model.history[-1].predicted_cost is not None:
            score = self.task.measure(self.run.model, self.task.env)
            self.findings["scores"].append(score)
            if score >= self.task.bar:
                self.findings["seconds"] = self.run.log.steps * self.task.dt
        return self.findings["seconds"] == np.inf


def figures(result: Result) -> list[object]:
    scores = " ".join(f"{score:.3g}" for score in result.findings["scores"])
    return [f"{result.findings['seconds']:g}", scores, round(result.cpu_seconds)]


def run(name: str, n_seeds: int) -> None:
    task = TASKS[name]
    settings = partial(RunSettings, task.env, "policy-search", "auto", round(task.seconds / task.dt))
    probe = partial(UntilSolved, task=task)
    RECORD.fill({(name, "`auto`", seed): Job(settings(seed=seed), probe) for seed in seeds(n_seeds)}, figures)


def cart_pole() -> None:
    """at the defaults"""
    run("cart-pole swing-up", 3)


def pendulum() -> None:
    """at the defaults, so with a learned reward"""
    run("Pendulum-v1", 3)


def double_pendulum() -> None:
    """at the defaults"""
    run("double pendulum", 3)


def unicycle() -> None:
    """at the defaults"""
    run("unicycle", 3)


def table() -> None:
    """the seconds of experience until each seed is solved"""
    header("task", "median seconds, and each seed's", "lowest best score", "median CPU s")
    best = RECORD.by_arm("scores", lambda text: max(map(float, text.split())))
    cpu = RECORD.by_arm("cpu_seconds")
    needed = RECORD.by_arm("seconds")
    for key in sorted(needed, key=lambda key: list(TASKS).index(key[0])):
        seconds = mean_and_seeds(needed[key], "g", np.median)
        row(key[0], seconds, number(min(best[key]), ".3g"), number(np.median(cpu[key])))


def plot() -> None:
    """draws docs/search.png: the cart-pole's predicted and real trajectories, early and late"""
    agent, figure = PolicySearch(CART_POLE, model="gp", seed=0), Figure(figsize=(9, 5), layout="constrained")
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
    figure.savefig(DOCS / "search.png", dpi=100)


if __name__ == "__main__":
    main(cart_pole, pendulum, double_pendulum, unicycle, table, plot)
