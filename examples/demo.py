"""TRPO on MountainCar-v0, with and without VIME. This is ``make demo``."""

import time
from pathlib import Path

import torch

from explore_plugins.integrations.studies.settings import RunSettings
from explore_plugins.integrations.studies.train import train

torch.set_num_threads(1)  # networks this small are quickest on one thread
out = Path("runs") / time.strftime("demo-%Y%m%d-%H%M%S")
agent = {"n_steps": 128, "batch_size": 512, "policy_kwargs": {"net_arch": [32, 32]}}

print("A return of -200 means that the car never reached the flag.")
for strategy in ("none", "vime"):
    settings = RunSettings("MountainCar-v0", "trpo", strategy, steps=150_000, n_envs=16, agent=agent)
    print(train(settings, out / strategy))
