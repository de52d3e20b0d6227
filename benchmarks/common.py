"""What the benchmarks share: the agents' settings, the seeds, and the summaries."""

import os
import re
import resource
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from explore_plugins import Transitions
from explore_plugins.data.collect import as_transitions, play, random_actions
from explore_plugins.integrations.runs.agent_run import Run
from explore_plugins.integrations.runs.jobs import Failure, Job, Probe
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.runs.workers.dispatch import run_all

# PPO and TRPO on the classic control tasks: 16 envs of 128 steps, small networks, and SB3's other defaults.
ON_POLICY: dict[str, Any] = {
    "n_envs": 16,
    "agent": {"n_steps": 128, "batch_size": 512, "policy_kwargs": {"net_arch": [32, 32]}},
}
DOCS = Path(__file__).parent.parent / "docs"
WORKERS = int(os.environ.get("WORKERS", 0)) or None
FIRST_SEED = int(os.environ.get("FIRST_SEED", 0))  # settings were tuned from 100 up, and are reported from 0


def seeds(count: int) -> range:
    return range(FIRST_SEED, FIRST_SEED + count)


def sweep(count: int, probe: Callable[[Run], Probe] = Probe, own_maps: bool = False, **settings: Any) -> list[Result]:
    """One arm on consecutive seeds. With ``own_maps``, each seed also shuffles the task's actions in its own way."""
    runs = [RunSettings(seed=seed, **settings) for seed in seeds(count)]
    if own_maps:
        runs = [replace(run, env_options=run.env_options | {"mapping_seed": run.seed}) for run in runs]
    results = dict.fromkeys(Job(run, probe) for run in runs)

    def keep(job: Job, outcome: Result | Failure) -> None:
        if isinstance(outcome, Failure):
            sys.exit(outcome.traceback)
        results[job] = outcome

    run_all(list(results), keep, WORKERS)
    return list(results.values())


def random_steps(env: gym.Env, n: int, seed: int) -> Transitions:
    """One trajectory, with no time limit."""
    env = env.unwrapped
    act = random_actions(env.action_space, seed)
    return as_transitions(list(islice(play(env, lambda *_: act(), seed), n)))


def evaluate(agent: Any, env_id: str, episodes: int = 30) -> float:
    """The deterministic policy's mean return, from the same starts every time."""
    envs = gym.make_vec(env_id, episodes, "sync")
    normalizer = agent.get_vec_normalize_env() if isinstance(agent, BaseAlgorithm) else None
    obs, _ = envs.reset(seed=10_000)
    returns, alive = np.zeros(episodes), np.ones(episodes, bool)
    while alive.any():
        action, _ = agent.predict(normalizer.normalize_obs(obs) if normalizer else obs, deterministic=True)
        obs, reward, terminated, truncated, _ = envs.step(action)
        returns += reward * alive
        alive &= ~(terminated | truncated)
    return float(returns.mean())


def first_goal(result: Result) -> int:
    """Steps until an episode first ends before its time limit; the whole budget if none does."""
    return result.first_ending or result.settings.steps


def cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def peak_mib() -> float:
    """The most memory that this process has held, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    row(*titles)
    print("|" + "---|" * len(titles))


def number(value: float, form: str = ",.0f") -> str:
    """With a true minus sign, but none on a zero, and with infinity as never."""
    return "never" if value == np.inf else re.sub(r"^-(?=[0.]*$)", "", format(value, form)).replace("-", "−")


def mean_and_seeds(values: Sequence[float], form: str = ",.0f", centre: Callable[..., Any] = np.mean) -> str:
    """A table's cell, which is empty if there is no run."""
    if len(values) < 2:
        return "".join(number(value, form) for value in values)
    return f"{number(centre(values), form)} ({'; '.join(number(value, form) for value in values)})"


def listed(values: Sequence[float], form: str = ".0f") -> str:
    return ", ".join(format(value, form) for value in values)


def main(*parts: Callable[[], None]) -> None:
    """Run the parts named on the command line, or all of them."""
    torch.set_num_threads(1)
    named = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - named.keys():
        sys.exit(f"unknown part {min(unknown)}; choose from {', '.join(named)}")
    for name in sys.argv[1:] or named:
        print(f"\n{name}: {named[name].__doc__}", flush=True)
        named[name]()
