"""Which bonus solves a MiniGrid maze from pixels, with noise and without? It needs the suite extra.

Each run adds a row to runs/mazes.csv, and a run that has a row is not done again. MAZES and STRATEGIES in the
environment, with commas between names, and SEEDS choose the runs.
"""

import os
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from common import FIRST_SEED, header, main, mean_and_seeds, row
from grid_learning import AGENT, UntilSolved
from minigrid.wrappers import RGBImgPartialObsWrapper
from quick_minigrid import quick_maze
from records import Record, chosen

from explore_plugins.integrations.runs.jobs import Job
from explore_plugins.integrations.runs.results import Result
from explore_plugins.integrations.runs.settings import RunSettings

RECORD = Record("mazes")
TILE = 5  # pixels
SCREEN = 36  # pixels. SB3's CnnPolicy sees all of this size, but of 42 it drops the last 6: the agent's own row
POINTS = 20  # of a curve


class Screen(gym.ObservationWrapper):
    """The view's picture. If noisy, a corner of it shows noise that is new at each step."""

    def __init__(self, env: gym.Env, noisy: bool) -> None:
        super().__init__(env)
        self.noisy = noisy
        self.observation_space = gym.spaces.Box(0, 255, (SCREEN, SCREEN, 3), np.uint8)

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        picture = observation["image"]
        screen = np.zeros((SCREEN, SCREEN, 3), np.uint8)
        screen[: len(picture), : len(picture)] = picture
        if self.noisy:
            screen[: 2 * TILE, : 2 * TILE] = self.np_random.integers(0, 256, (2 * TILE, 2 * TILE, 3))
        return screen


def from_pixels(noisy: bool) -> gym.Env:
    return Screen(RGBImgPartialObsWrapper(quick_maze("MultiRoom-N4-S5-v0"), TILE), noisy)


class UntilSolvedQuickly(UntilSolved):
    def _on_training_start(self) -> None:
        torch.set_flush_denormal(True)  # Adam's moments for rare codes decay to denormals, which Intel CPUs crawl on


gym.register("PixelRooms-v0", from_pixels)

MAZES: dict[str, tuple[str, dict[str, Any], int]] = {  # name -> env, its options, and the budget
    "pixels": ("mazes:PixelRooms-v0", {"noisy": False}, 500_000),
    "noisy-pixels": ("mazes:PixelRooms-v0", {"noisy": True}, 1_000_000),
}


def success_curve(result: Result) -> list[int]:
    """The goals in the last 100 episodes, at the end of each twentieth of the budget that the run began."""
    ends = [episode.step for episode in result.episodes]
    goals = [episode.reward > 0 for episode in result.episodes]
    spacing = result.settings.steps // POINTS
    counts = np.searchsorted(ends, np.arange(spacing, result.log.steps + spacing, spacing)[:POINTS], "right")
    return [sum(goals[:count][-100:]) for count in counts]


def figures(result: Result) -> list[object]:
    goals = sum(episode.reward > 0 for episode in result.episodes)
    return [result.findings["steps"], goals, round(result.cpu_seconds), " ".join(map(str, success_curve(result)))]


def solve() -> None:
    """each run stops once 90 of its last 100 episodes reach the goal"""
    jobs = {}
    for seed in range(FIRST_SEED, FIRST_SEED + int(os.environ.get("SEEDS", 3))):
        for maze in chosen("MAZES", MAZES):
            env, options, steps = MAZES[maze]
            for strategy in chosen("STRATEGIES", ["auto"]):
                settings = RunSettings(env, "ppo", strategy, steps, seed, 16, agent=AGENT, env_options=options)
                jobs[maze, strategy, seed] = Job(settings, UntilSolvedQuickly)
    RECORD.fill(jobs, figures)


def table() -> None:
    """the median thousands of steps to solve, and each seed's"""
    steps = RECORD.by_arm("steps_to_solve")
    strategies = sorted({strategy for _, strategy in steps})
    header("view", "budget", *(f"`{strategy}`" for strategy in strategies))
    for maze, (_, _, budget) in MAZES.items():
        thousands = (np.divide(steps[maze, strategy], 1_000) for strategy in strategies)
        row(maze, f"{budget // 1_000:,}", *(mean_and_seeds(each, centre=np.median) or "not run" for each in thousands))


if __name__ == "__main__":
    main(solve, table)
