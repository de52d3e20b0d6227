"""What do larger runs cost, and how soon does the command answer? Usage: python benchmarks/scale.py [part ...]"""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import torch
from common import cpu_seconds, main, peak_mib
from costs import report

from explore_plugins import Explorer, Transitions

USUAL = {"envs": 16, "steps": 128, "features": 17}  # of a rollout; HalfCheetah has 17 features
ACTIONS = 6


def measure(bonus: str, envs: int, steps: int, features: int) -> tuple[float, float]:
    """The µs a transition over the last 61,440 of 122,880, and the MiB by which the process's peak grew."""
    torch.set_num_threads(1)
    rng, spaces = np.random.default_rng(0), [gym.spaces.Box(-10, 10, (n,)) for n in (features, ACTIONS)]
    obs, action = (rng.standard_normal((steps + 1, envs, n), np.float32) for n in (features, ACTIONS))
    never, ended = np.zeros((steps, envs), bool), rng.random((steps, envs)) < 1 / 200
    rollout = Transitions(obs[:-1], action[:-1], np.zeros((steps, envs)), obs[1:], never, ended)
    Explorer(bonus, *spaces, seed=0, update_every=16).observe(rollout[:2])  # torch loads much on first use
    before = peak_mib()
    observe = partial(Explorer(bonus, *spaces, seed=0).observe, rollout)
    seconds = [cpu_seconds(observe) for _ in range(122_880 // (steps * envs))]
    return np.mean(seconds[len(seconds) // 2 :]) / (steps * envs) * 1e6, peak_mib() - before


def tenfold() -> None:
    """µs a transition and MiB: as usual, and with ten times the envs, the steps a rollout or the features"""
    sizes = {"usual": USUAL} | {key: USUAL | {key: 10 * USUAL[key]} for key in USUAL}
    spawn = multiprocessing.get_context("spawn")
    for bonus in ("vime", "rnd", "e3b"):
        for label, size in sizes.items():
            with ProcessPoolExecutor(1, spawn) as process:  # so that each has its own peak
                microseconds, grown = process.submit(measure, bonus, **size).result()
            report("tenfold", f"{bonus} {label}", size, us=microseconds, mib=grown)


def start_up() -> None:
    """seconds on the clock for explore-plugins --help, the median of 11"""
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("explore-plugins"), "--help"], check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    report("start_up", "--help", {}, seconds=np.median(seconds))


if __name__ == "__main__":
    main(tenfold, start_up)
