"""What does a bonus cost with thousands of envs? It needs the rsl-rl extra.

Usage: python benchmarks/scale_cost.py [part ...]. ENVS in the environment sets another number of envs for the counts.
"""

import os
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from common import DOCS, cpu_seconds, main
from costs import report
from gymnasium import spaces

from explore_plugins import Explorer, Transitions

sys.path.append(str(DOCS.parent))  # for the counters, which the tests share

ENVS = 4_096
STEPS = 24
FEATURES = 48
SPACES = spaces.Box(-np.inf, np.inf, (FEATURES,)), spaces.Box(-1, 1, (12,))
ARMS = {"`rnd`": ("rnd", False), "`rnd`, with its critic": ("rnd", True), "`auto`, with its critic": ("auto", True)}
WINDOW = 32  # steps, after which the window between updates has its full size


def rollout(envs: int, steps: int = STEPS, device: str = "cpu") -> Transitions:
    """No step is rewarded, so the default weight keeps the bonus on."""
    obs = torch.randn(steps + 1, envs, FEATURES, device=device)
    action = torch.rand(steps, envs, *SPACES[1].shape, device=device)
    terminated, truncated = torch.rand(2, steps, envs, device=device) < 0.002
    return Transitions(obs[:-1], action, torch.zeros(steps, envs, device=device), obs[1:], terminated, truncated)


def _observer(bonus: str, has_critic: bool) -> Callable[[Transitions], object]:
    explorer = Explorer(bonus, *SPACES, seed=0)
    if has_critic:
        return lambda steps: explorer.observe_rollout(steps, steps.reward)
    return explorer.observe


def counts() -> None:
    """tensor operations, views aside, and waits for the host, on a simulated GPU, in a rollout with an update"""
    from tests.operations import Copies, Counter

    envs = int(os.environ.get("ENVS", ENVS))
    for name, arm in ARMS.items():
        torch.manual_seed(0)
        with Copies() as gpu:
            observe = _observer(*arm)
            observe(rollout(envs, 2 * STEPS, "cuda"))
            steps = rollout(envs, device="cuda")
            before = gpu.waits
            with Counter() as counter:
                observe(steps)
        waits = counter.waits + gpu.waits - before
        report(f"counts {envs}", name, {"steps": STEPS}, operations=counter.operations, waits=waits)


def _peers_turn(rnd: torch.nn.Module, steps: Transitions, epochs: int) -> None:
    """What rsl_rl's PPO does for its RND in an iteration, with its usual four minibatches."""
    with torch.inference_mode():
        for obs in steps.next_obs:
            rnd.update_normalization({"policy": obs})
            rnd.get_intrinsic_reward({"policy": obs})
    rows = steps.next_obs.flatten(0, 1)
    # The policy's training has gathered these already, so that is not counted.
    for _ in range(epochs):
        for minibatch in rows.chunk(4):
            rnd.optimizer.zero_grad()
            rnd.compute_loss({"policy": minibatch}).backward()
            rnd.optimizer.step()


def rsl_rl() -> None:
    """µs a transition for rnd and for rsl_rl's RND, at 4,096 envs, with equal networks and passes over the data"""
    from rsl_rl.extensions import RandomNetworkDistillation

    steps = rollout(ENVS)
    for epochs in (1, 5):
        explorer = Explorer("rnd", *SPACES, epochs=epochs, seed=0)
        explorer.observe(rollout(ENVS, WINDOW))
        groups = {"rnd_state": ["policy"]}
        peer = RandomNetworkDistillation(FEATURES, groups, 64, [128], [128], "relu", True, True, weight=1.0)
        arms = partial(explorer.observe, steps), partial(_peers_turn, peer, steps, epochs)
        turns = [list(map(cpu_seconds, arms)) for _ in range(8)]  # the last four have three updates, as is their share
        own, peers = np.mean(turns[4:], 0) / (STEPS * ENVS) * 1e6
        report("rsl_rl", str(epochs), {"envs": ENVS, "epochs": epochs}, us=own, peer_us=peers, ratio=peers / own)


if __name__ == "__main__":
    main(counts, rsl_rl)
