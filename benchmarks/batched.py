"""Does a bonus help rsl_rl's PPO at 1,024 envs, beside rsl_rl's own RND, and what does it add to an iteration?

It needs the rsl-rl extra, and uses a GPU if there is one. ARMS in the environment names the arms to run. Each run adds
a row to runs/batched_learning.csv or runs/batched_cost.csv, and a run that has a row is not done again.
"""

import contextlib
import io
import time
from typing import Any

import numpy as np
import torch
from common import header, main, mean_and_seeds, number, row, seeds
from records import Record, chosen
from rsl_rl.runners import OnPolicyRunner

from explore_plugins import available
from explore_plugins.integrations.rsl_rl import MazeVecEnv, add_bonus

LEARNING = Record("batched_learning")
COST = Record("batched_cost")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ENVS = 1_024
STEPS = 24  # of each env in an iteration
ITERATIONS = 80
DISTANCE = 24  # the most that the maze allows. RND solves 12 within two episodes, which leaves nothing to compare
BAR = 0.7  # the share of envs whose latest episode reached the goal, as in the family of mazes
RND_WEIGHTS = {f"rsl_rl:{weight}": weight for weight in (0.3, 1, 3)}  # around 1, which beat 0.1 in tuning


class ScoredMaze(MazeVecEnv):
    """Notes whether each env's latest episode reached the goal."""

    def __init__(self, envs: int, seed: int) -> None:
        super().__init__(envs, distance=DISTANCE, seed=seed, device=DEVICE)
        self.successes = torch.zeros(envs, device=DEVICE)

    def step(self, actions: torch.Tensor) -> Any:
        obs, rewards, dones, extras = super().step(actions)
        self.successes = torch.where(dones, rewards, self.successes)
        return obs, rewards, dones, extras


class Solved(Exception):
    pass


def config(arm: str, hidden: list[int]) -> dict[str, Any]:
    """rsl_rl's defaults, with small networks and normalised observations."""
    network = {"class_name": "MLPModel", "hidden_dims": hidden, "obs_normalization": True}
    algorithm: dict[str, Any] = {"class_name": "PPO"}
    if arm in RND_WEIGHTS:
        algorithm["rnd_cfg"] = {
            "weight": RND_WEIGHTS[arm],
            "num_outputs": 16,
            "predictor_hidden_dims": hidden,
            "target_hidden_dims": hidden,
            "state_normalization": True,
            "reward_normalization": True,
        }
    return {
        "num_steps_per_env": STEPS,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"], "rnd_state": ["policy"]},
        "algorithm": algorithm,
        "actor": network | {"distribution_cfg": {"class_name": "GaussianDistribution"}},
        "critic": network,
    }


def runner_for(arm: str, seed: int, envs: int, hidden: list[int]) -> OnPolicyRunner:
    torch.manual_seed(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        runner = OnPolicyRunner(ScoredMaze(envs, seed), config(arm, hidden), device=DEVICE)
    if arm != "none" and arm not in RND_WEIGHTS:
        add_bonus(runner, arm)
    return runner


def success_curve(runner: OnPolicyRunner) -> list[float]:
    """After each iteration, until it reaches the bar."""
    curve = []

    def note(*_: Any) -> None:
        curve.append(runner.env.successes.mean().item())
        if curve[-1] >= BAR:
            raise Solved

    runner.iteration_callbacks.append(note)
    with contextlib.suppress(Solved):
        runner.learn(ITERATIONS, init_at_random_ep_len=True)
    return curve


def learning() -> None:
    """the steps until most envs reach the maze's goal"""
    hidden = [64, 64]
    for seed in seeds(3):
        for arm in chosen("ARMS", ["auto", "rnd", *RND_WEIGHTS, "none"]):
            key = "maze", arm, seed
            if LEARNING.has(key):
                continue
            start = time.process_time()
            curve = success_curve(runner_for(arm, seed, ENVS, hidden))
            steps = len(curve) * ENVS * STEPS if curve[-1] >= BAR else np.inf
            settings = {
                "envs": ENVS,
                "distance": DISTANCE,
                "iterations": ITERATIONS,
                "device": DEVICE,
                **config(arm, hidden),
            }
            LEARNING.add(key, [steps, f"{max(curve):.2f}", round(time.process_time() - start)], settings)


def clock() -> float:
    """On a GPU the time that has passed once its work is done, and on a CPU the time that it has spent."""
    if DEVICE == "cpu":
        return time.process_time()
    torch.cuda.synchronize()
    return time.perf_counter()


def iteration_seconds(runner: OnPolicyRunner, warm_up: int, timed: int) -> float:
    """The mean, since a bonus does not learn in every iteration."""
    times = []
    runner.iteration_callbacks.append(lambda *_: times.append(clock()))
    runner.learn(warm_up + timed, init_at_random_ep_len=True)
    return (times[-1] - times[-1 - timed]) / timed


def cost() -> None:
    """the time of an iteration, with and without each bonus"""
    machine, envs, hidden, warm_up, timed = "cpu", ENVS, [64, 64], 2, 4
    if DEVICE == "cuda":
        machine, envs, hidden, warm_up, timed = torch.cuda.get_device_name(), 4_096, [512, 256, 128], 10, 20
    for arm in chosen("ARMS", ["none", "rsl_rl:1", *available("bonus")]):
        key = machine, arm, 0
        if not COST.has(key):
            seconds = iteration_seconds(runner_for(arm, 0, envs, hidden), warm_up, timed)
            COST.add(key, [f"{seconds:.4f}"], {"envs": envs, "hidden": hidden, "warm_up": warm_up, "timed": timed})


def _label(arm: str) -> str:
    if arm in RND_WEIGHTS:
        return f"rsl_rl's RND, weight {RND_WEIGHTS[arm]}"
    return f"`{arm}`"


def learning_table() -> None:
    """the median, and each seed's"""
    header("strategy", "thousands of steps to solve", "best success")
    successes = LEARNING.by_arm("success")
    for key, steps in sorted(LEARNING.by_arm("steps").items()):
        thousands = [each / 1_000 for each in steps]
        row(
            _label(key[1]),
            mean_and_seeds(thousands, centre=np.median),
            mean_and_seeds(successes[key], ".2f", np.median),
        )


def cost_table() -> None:
    """as a multiple of the plain iteration's"""
    header("device", "plain PPO", "with a bonus, as a multiple of that")
    times = {key: seconds for key, (seconds,) in COST.by_arm("seconds").items()}
    for (machine, arm), plain in times.items():
        if arm == "none":
            ratios = sorted(
                (each / plain, other) for (on, other), each in times.items() if on == machine and other != arm
            )
            listing = "; ".join(f"{_label(other).partition(',')[0]} {number(ratio, '.1f')}" for ratio, other in ratios)
            row(machine, f"{number(plain * 1_000)} ms", listing)


if __name__ == "__main__":
    main(learning, cost, learning_table, cost_table)
