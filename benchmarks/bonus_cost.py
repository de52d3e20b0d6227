"""What does VIME cost? Usage: python benchmarks/bonus_cost.py [part ...]"""

from collections.abc import Callable
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from common import cpu_seconds, main, peak_mib
from costs import report
from stable_baselines3 import PPO

from explore_plugins import Explorer
from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.models.base import gaussian_nll
from explore_plugins.testing.harness import CONTROL, VECTOR, random_stream
from explore_plugins.wrappers import ExplorationBonus

ROLLOUT = 2048
PPO_RUN = {"env": "MountainCar-v0", "algo": "ppo", "n_steps": ROLLOUT}
STREAM = {"steps": 128, "envs": 16}


def overhead() -> None:
    """the share of CPU that vime adds to all-default PPO: the median of 40 rounds, and its quartiles"""

    def iteration(env: gym.Env, callback: BonusCallback | None = None) -> Callable[[], object]:
        model = PPO("MlpPolicy", env, seed=0, device="cpu").learn(ROLLOUT, callback)
        return partial(model.learn, ROLLOUT, callback, reset_num_timesteps=False)

    make = partial(gym.make, PPO_RUN["env"])
    arms = [iteration(make(), BonusCallback("vime")), iteration(make()), iteration(ExplorationBonus(make(), "vime"))]
    # The arms take turns of one rollout and update, so that a change in the machine's speed hits all alike.
    callback, plain, wrapper = np.array([[cpu_seconds(arm) for arm in arms] for _ in range(40)]).T
    for label, seconds in (("callback", callback), ("wrapper", wrapper)):
        low, median, high = np.percentile(seconds / plain - 1, [25, 50, 75])
        report("overhead", label, PPO_RUN | {"bonus": "vime"}, added=median, low=low, high=high)
    report("overhead", "none", PPO_RUN, us=np.median(plain) / ROLLOUT * 1e6)


def in_callback() -> None:
    """CPU spent inside the callback, over the rest of the same run: far steadier, but blind to caches"""

    class Timed(BonusCallback):
        seconds = 0.0

        def _on_step(self) -> bool:
            self.seconds += cpu_seconds(super()._on_step)
            return True

        def _on_rollout_end(self) -> None:
            self.seconds += cpu_seconds(super()._on_rollout_end)

    for bonus in ("vime", "auto"):
        model, callback = PPO("MlpPolicy", PPO_RUN["env"], seed=0, device="cpu"), Timed(bonus)
        total = cpu_seconds(partial(model.learn, 20 * ROLLOUT, callback))
        report("in_callback", bonus, PPO_RUN, added=callback.seconds / (total - callback.seconds))


def scoring() -> None:
    """µs a transition, in a batch and by an autograd loop"""
    explorer, stream = Explorer("vime", VECTOR, CONTROL, seed=0), random_stream(**STREAM)
    explorer.observe(stream)
    bonus = explorer.engine.bonus
    model, network = bonus.model, bonus.model.network

    def loop() -> list[float]:
        gains = []
        sigma = network.sigma.detach()
        inverse_h = sigma**2, sigma**2 / (2 * network.rho.detach().sigmoid() ** 2)
        for x, y in zip(*model.examples(explorer.engine.featurizer(stream)), strict=True):
            output = network(x[None], bonus.noise[0], network.sigma**2)
            loss = gaussian_nll(y, *model.likelihood(output)).sum()
            gradients = torch.autograd.grad(loss, (network.mu, network.rho))
            gains.append(
                0.5 * bonus.step_size**2 * sum(float(g**2 @ h) for g, h in zip(gradients, inverse_h, strict=True))
            )
        return gains

    np.testing.assert_allclose(np.median(explorer.score(stream).ravel() / loop()), 1, rtol=1e-4)
    batched = np.median([cpu_seconds(partial(explorer.score, stream)) for _ in range(50)])
    looped = np.median([cpu_seconds(loop) for _ in range(3)])
    report("scoring", "vime", STREAM, batched_us=batched / ROLLOUT * 1e6, looped_us=looped / ROLLOUT * 1e6)


def growth() -> None:
    """the process's peak memory and the time a step, after so many steps of vime"""
    stream = random_stream(**STREAM)

    def aged(steps: int) -> Explorer:
        explorer = Explorer("vime", VECTOR, CONTROL, seed=0)
        while explorer.steps < steps:
            explorer.observe(stream)
        return explorer

    ages, explorers, peaks = (100_000, 1_000_000), [], []
    for steps in ages:
        explorers.append(aged(steps))
        peaks.append(peak_mib())
    turns = [[cpu_seconds(partial(explorer.observe, stream)) for explorer in explorers] for _ in range(20)]
    for steps, peak, seconds in zip(ages, peaks, np.median(turns, 0), strict=True):
        report("growth", f"{steps:,}", STREAM, mib=peak, us=seconds / ROLLOUT * 1e6)


if __name__ == "__main__":
    main(growth, scoring, overhead, in_callback)  # growth goes first, since it reads the peak memory
