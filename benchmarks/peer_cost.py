"""CPU a transition against RLeXplore, at its network sizes and update counts. See peer.py to install it."""

from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from common import cpu_seconds, main
from costs import report
from peer import FIELDS, peer_bonus
from records import chosen
from stable_baselines3.common.env_util import make_vec_env

from explore_plugins import Explorer, Transitions
from explore_plugins.integrations.sb3.internals.recorder import Recorder

TASK, ENVS, STEPS = "MountainCarContinuous-v0", 8, 256
HEAD = {"hidden": (256,), "batch_size": 256}
WIDE, NARROW = HEAD | {"dim": 128}, HEAD | {"dim": 32}
RANDOM = {"encoder": "random", "encoder_options": {"hidden": (256,), "dim": 128}}
# RLeXplore makes one pass over a rollout, in which each of its 4 members gets a quarter of the minibatches.
MEMBERS = HEAD | {"members": 4, "train_steps": 2, "pool_size": ENVS * STEPS}
ARMS: dict[str, tuple[str, dict[str, Any]]] = {
    "rnd": ("RND", WIDE),
    "icm": ("ICM", HEAD | {"encoder_options": WIDE}),
    "disagreement": ("Disagreement", RANDOM | MEMBERS),
    "e3b": ("E3B", {"encoder_options": WIDE}),
    "re3": ("RE3", RANDOM | {"memory_size": 1_000, "k": 5}),  # it compares a state with 1,000 others
    "ngu": ("NGU", {"encoder_options": NARROW, "rnd_options": NARROW}),
    "pseudo-counts": ("PseudoCounts", {"encoder_options": NARROW}),
}


def rollouts(count: int) -> list[Transitions]:
    envs, recorder, rng = make_vec_env(TASK, ENVS, seed=0), Recorder(), np.random.default_rng(0)
    recorder.reset(envs.reset())
    for action in rng.uniform(-1, 1, (count * STEPS, ENVS, 1)).astype(np.float32):
        recorder.add(action, *envs.step(action))
    stream = recorder.take()
    return [stream[i * STEPS : (i + 1) * STEPS] for i in range(count)]


def peers_turn(bonus: Any, rollout: Transitions) -> None:
    arrays = rollout.obs, rollout.action, rollout.reward, rollout.terminated, rollout.truncated, rollout.next_obs
    tensors = [torch.as_tensor(array) for array in arrays]
    for step in zip(*tensors, strict=True):
        bonus.watch(*step)
    bonus.compute(dict(zip(FIELDS, tensors, strict=True)))


def cost() -> None:
    """µs a transition for scoring and learning, ours and RLeXplore's, over 48 rollouts after 4 to warm up"""
    stream, env = rollouts(52), gym.make(TASK)
    for name in chosen("BONUSES", ARMS):
        theirs, keywords = ARMS[name]
        ours = Explorer(name, env.observation_space, env.action_space, update_every=ENVS * STEPS, seed=0, **keywords)
        arms = ours.observe, partial(peers_turn, peer_bonus(theirs, make_vec_env(TASK, ENVS)))
        turns = [[cpu_seconds(partial(arm, rollout)) for arm in arms] for rollout in stream]
        own, peers = np.mean(turns[4:], 0) / (ENVS * STEPS) * 1e6
        report("rlexplore", name, {"env": TASK, **keywords}, us=own, peer_us=peers, ratio=peers / own)


if __name__ == "__main__":
    main(cost)
