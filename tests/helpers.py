"""Small envs and bonuses whose right answers are known."""

from itertools import product
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env

from explore_plugins import Bonus, Explorer, Transitions, available
from explore_plugins.testing.harness import CONTROL, VECTOR, same

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
RAW = {"weight": 1.0, "normalizer": "none"}
BRIEF_SEARCH = {
    "particles": {"updates": 3, "n_particles": 4},
    "moments": {"evaluations": 3},
    "evolution": {"generations": 2, "population": 4, "n_particles": 2},
    "guided": {"plans": 2, "iterations": 2, "imitation_steps": 3},
}
QUICK = {"update_every": 16, "train_steps": 2, "batch_size": 16}
ON_POLICY = [PPO, A2C, TRPO, RecurrentPPO, MaskablePPO]
OFF_POLICY = [DQN, QRDQN, SAC, TD3]
# For what the explorer does alike for all bonuses. `make test` tries one of each make.
_SAMPLE = ("auto", "vime", "e3b", "ngu", "noveld", "etd", "hash-counts")
EVERY_BONUS = pytest.mark.parametrize(
    "bonus",
    [pytest.param(name, marks=[] if name in _SAMPLE else pytest.mark.combinations) for name in available("bonus")],
)


class Clock(gym.Env):
    """Observes (t, last action, random), pays 1 a step, and ends by turns by termination and by truncation."""

    def __init__(self, continuous=False, length=5, reuse=False, last=None, nan_at=None):
        self.observation_space = spaces.Box(-np.inf, np.inf, (3,))
        self.action_space = spaces.Box(-0.25, 0.5, (1,)) if continuous else spaces.Discrete(3)
        self.length, self.reuse, self.last, self.nan_at = length, reuse, last, nan_at
        self.array = np.zeros(3, np.float32)
        self.episodes = self.steps = 0

    def observe(self, action):
        self.array[:] = self.last if self.last and self.t == self.length else self.t, action, self.np_random.random()
        return self.array if self.reuse else self.array.copy()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.episodes += 1
        if self.reuse != "across resets":
            self.array = self.array.copy()
        return self.observe(0), {}

    def step(self, action):
        self.t += 1
        obs = self.observe(np.ravel(action)[0])
        if self.steps == self.nan_at:
            obs[0] = np.nan
        self.steps += 1
        over, odd = self.t == self.length, self.episodes % 2 == 1
        return obs, 1.0, over and odd, over and not odd, {}

    def action_masks(self):
        return np.array([True, True, self.t % 2 == 0])


gym.register("Clock-v0", Clock, disable_env_checker=True)


class Noise(gym.Env):
    """Observes random values of any space."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, bool(self.np_random.random() < 0.1), False, {}


class Formula(Bonus):
    """A fixed function of the whole transition."""

    def score(self, batch):
        return (batch.next_obs[..., 0] ** 2 - batch.obs[..., 0]) / 10 + batch.next_obs[..., 2] + batch.action[..., 0]


def formula(obs, action, next_obs, continuous):
    return (next_obs[0] ** 2 - obs[0]) / 10 + next_obs[2] + (action[0] if continuous else action == 0)


class PaysFormula(gym.Wrapper):
    """An env that pays ``Formula`` itself, with none of the library's code."""

    def __init__(self, env, extrinsic_weight=1.0):
        super().__init__(env)
        self.extrinsic_weight = extrinsic_weight

    def reset(self, **keywords):
        self.obs, info = self.env.reset(**keywords)
        return self.obs, info

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        bonus = formula(self.obs, action, obs, isinstance(self.action_space, spaces.Box))
        self.obs = obs
        return obs, self.extrinsic_weight * reward + bonus, *rest


class One(Bonus):
    def score(self, batch):
        return torch.ones(batch.valid.shape)


class Spy(One):
    """Keeps what it is shown."""

    def __init__(self, context):
        super().__init__(context)
        self.seen = []

    def remember(self, batch):
        self.seen.append(batch.raw)


def seen_by(adapter):
    return Transitions.concatenate(adapter.explorer.scorer.bonus.seen)


def assert_true_clock_steps(seen, continuous=False, length=5, last=None):
    """No transition crosses a reset, and each action is the one that the env received."""
    valid = seen.valid
    t = seen.obs[..., 0][valid]
    ends = t == length - 1
    assert ends.any()
    np.testing.assert_array_equal(seen.next_obs[..., 0][valid], np.where(ends, last or length, t + 1))
    np.testing.assert_array_equal((seen.terminated | seen.truncated)[valid], ends)
    np.testing.assert_array_equal(
        seen.next_obs[..., 1][valid], (seen.action[..., 0] if continuous else seen.action)[valid]
    )


def clocks(algorithm, n_envs=2, wrapper=None, **keywords):
    keywords.setdefault("continuous", algorithm in (SAC, TD3, PPO, TRPO))
    return make_vec_env(Clock, n_envs, env_kwargs=keywords, wrapper_class=wrapper)


def tiny(algorithm, env, policy=None, **keywords):
    """A stock algorithm that learns a few times in 100 steps."""
    settings = {"seed": 0, "device": "cpu", "policy_kwargs": {"net_arch": [8]}}
    if algorithm in OFF_POLICY:
        settings |= {"learning_starts": 10, "batch_size": 16, "buffer_size": 200, "train_freq": 4}
    else:
        settings |= {"n_steps": 16} | ({} if algorithm is A2C else {"batch_size": 16})
    if algorithm in (PPO, RecurrentPPO, MaskablePPO):
        settings["n_epochs"] = 2
    if algorithm is RecurrentPPO:
        policy, settings["policy_kwargs"]["lstm_hidden_size"] = "MlpLstmPolicy", 8
    return algorithm(policy or "MlpPolicy", env, **settings | keywords)


def same_policy(a, b, tolerance=0.0):
    return same(dict(a.policy.state_dict()), dict(b.policy.state_dict()), tolerance)


def explorer(bonus="vime", observation_space=VECTOR, action_space=CONTROL, **keywords):
    quick = QUICK if bonus in ("vime", "l2") else {"update_every": 16}
    return Explorer(bonus, observation_space, action_space, **{"seed": 0, **quick, **keywords})


def assert_same_but_for_a_fade(bonuses, faded, update_every, waiting=0, tolerance=1e-3):
    """Release 1 multiplied a fixed weight's bonuses by a factor, which changed at each update."""
    steps, envs = bonuses.shape
    first = -(-(update_every - waiting) // envs)
    edges = range(first, steps, -(-update_every // envs))
    for ours, theirs in zip(np.split(bonuses, edges), np.split(faded, edges), strict=True):
        factor = np.abs(theirs).sum() / np.abs(ours).sum() if ours.any() else 1
        assert factor > 0 or not ours.any()
        np.testing.assert_allclose(factor * ours, theirs, atol=tolerance)


def covering(*axes):
    """Every combination. Only enough of them to show each value once are left for ``make test``."""
    longest = max(map(len, axes))
    sample = [tuple(axis[i % len(axis)] for axis in axes) for i in range(longest)]
    return [pytest.param(*case, marks=() if case in sample else pytest.mark.combinations) for case in product(*axes)]


def column(obs, action, next_obs):
    """Rows of one env that never ends."""
    never = np.zeros((len(obs), 1), bool)
    return Transitions(obs[:, None], action[:, None], never * 0.0, next_obs[:, None], never, never)


def modules():
    """Each source file, with the name under which it is imported."""
    names = {}
    for top in ("explore_plugins", "wrappers", "integrations"):
        for path in sorted((ROOT / top).rglob("*.py")):
            parts = [part for part in path.relative_to(ROOT).with_suffix("").parts if part != "__init__"]
            names[path] = ".".join(parts if top == "explore_plugins" else ["explore_plugins", *parts])
    return names
