"""What does a bonus cost on pixels? It needs ``pip install ale-py opencv-python-headless``."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import torch
from common import cpu_seconds, main, peak_mib, row
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.vec_env import VecFrameStack

from explore_plugins.integrations.sb3 import BonusCallback

ROLLOUTS, ENVS, STEPS = 20, 8, 128
_learner: list = []  # a worker's model and callback


def start(bonus: str) -> None:
    torch.set_num_threads(1)
    envs = VecFrameStack(make_atari_env("ale_py:MontezumaRevengeNoFrameskip-v4", ENVS, seed=0), 4)
    model = PPO("CnnPolicy", envs, n_steps=STEPS, n_epochs=4, batch_size=256, seed=0, device="cpu")  # as RL Zoo has it
    _learner.extend([model, None if bonus == "none" else BonusCallback(bonus)])


def turn() -> tuple[float, float]:
    """The CPU seconds of one rollout and update, and the process's peak MiB so far."""
    model, callback = _learner
    seconds = cpu_seconds(lambda: model.learn(ENVS * STEPS, callback, reset_num_timesteps=False))
    return seconds, peak_mib()


def montezuma() -> None:
    """bonus | CPU seconds for 20,480 steps of PPO | over plain PPO | peak MiB | over plain PPO"""
    names, spawn = ("none", "rnd", "vime"), multiprocessing.get_context("spawn")
    workers = [ProcessPoolExecutor(1, spawn, start, (name,)) for name in names]  # so that each has its own peak
    turns = torch.tensor([[worker.submit(turn).result() for worker in workers] for _ in range(ROLLOUTS)])
    seconds, peaks = turns[..., 0].sum(0), turns[-1, :, 1]
    for name, own, peak in zip(names, seconds, peaks, strict=True):
        row(name, f"{own:.0f}", f"{own / seconds[0] - 1:.1%}", f"{peak:.0f}", f"{peak - peaks[0]:.0f}")


if __name__ == "__main__":
    main(montezuma)
