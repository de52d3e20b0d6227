"""Padding and torch's global modes change no bonus."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C
from torch.utils._pytree import tree_map_only

from explore_plugins import Explorer, Transitions
from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.trees import map_arrays
from tests.fake_gpu import FakeGPU
from tests.helpers import clocks, column, tiny

SPACE = gym.spaces.Box(-1, 1, (3,))


def new(bonus="rnd", space=SPACE, **keywords):
    return Explorer(bonus, space, gym.spaces.Discrete(2), **{"seed": 0, "update_every": 16, **keywords})


def rollout(seed=0, steps=16, envs=2):
    rng = np.random.default_rng(seed)
    obs = rng.integers(-2, 3, (steps + 1, envs, 3)).astype(np.float32) / 2
    terminated = rng.random((steps, envs)) < 0.1
    action = rng.integers(2, size=(steps, envs))
    return Transitions(obs[:-1], action, rng.random((steps, envs)), obs[1:], terminated, np.zeros_like(terminated))


@pytest.mark.parametrize("padding", [0.0, -1000.0, np.nan])
def test_rows_that_are_not_valid_change_no_advantage(padding):
    plain, padded = new(weight="auto"), new(weight="auto")
    for seed in range(5):
        steps = replace(rollout(seed), valid=np.ones((16, 2), bool))
        steps.reward = np.zeros((16, 2))
        task = np.random.default_rng(seed).normal(size=(16, 2))
        blank = replace(steps, reward=steps.reward + padding, terminated=steps.valid, valid=~steps.valid)
        assert not padded.observe_rollout(blank, task + padding).any()
        mixed = Transitions.concatenate([steps[:5], blank[:3], steps[5:]])
        got = padded.observe_rollout(mixed, np.concatenate([task[:5], task[:3] + padding, task[5:]]))
        expected = plain.observe_rollout(steps, task)
        np.testing.assert_allclose(np.delete(got, [5, 6, 7], 0), expected, atol=1e-4)
    assert not np.allclose(expected, task)


def test_a_state_dict_that_was_loaded_onto_a_gpu_resumes():
    first, second = new(), new()
    first.observe(rollout(steps=20))
    with FakeGPU():
        second.load_state_dict(tree_map_only(torch.Tensor, lambda part: part.to("cuda"), first.state_dict()))
        np.testing.assert_array_equal(second.observe(rollout(1)), first.observe(rollout(1)))


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.device("meta")], ids=["inference", "device"])
@pytest.mark.parametrize("bonus", ["auto", "vime", "ngu"])
def test_torchs_modes_change_nothing_from_building_to_loading(mode, bonus, tmp_path):
    def run():
        explorer = new(bonus, weight=1.0, critic=True, **({"train_steps": 2} if bonus == "vime" else {}))
        explorer.observe_rollout(rollout(steps=30), np.zeros((30, 2)))
        explorer.save(tmp_path / "explorer.pt")
        explorer = Explorer.load(tmp_path / "explorer.pt")
        explorer.load_state_dict(explorer.state_dict())
        return explorer.observe_rollout(rollout(1), np.zeros((16, 2)))

    expected = run()
    with mode():
        np.testing.assert_array_equal(run(), expected)
    assert expected.any()


@pytest.mark.parametrize("bonus", ["rnd", "noveld"])
def test_bfloat16_is_read_as_its_values(bonus):
    def advantages(dtype):
        steps = Transitions(**map_arrays(torch.as_tensor, vars(rollout(steps=36))))
        steps = replace(steps, obs=steps.obs.to(dtype), next_obs=steps.next_obs.to(dtype))
        explorer = new(bonus, weight=1.0)
        result = explorer.observe_rollout(steps, torch.ones(36, 2, dtype=dtype))
        explorer.load_state_dict(explorer.state_dict())
        return result

    assert torch.equal(advantages(torch.bfloat16), advantages(torch.float32))


def test_advice_points_at_the_users_line():
    bonus = BonusCallback("rnd", update_every=16)
    model = tiny(A2C, clocks(A2C)).learn(0, bonus)
    bonus.explorer.diagnostics.unsaid.append("some advice")
    with pytest.warns(UserWarning, match="some advice") as caught:
        model.learn(32, bonus)
    assert caught[0].filename == __file__


def test_coverage_on_minatar_is_the_share_of_its_cells_that_were_ever_lit():
    from minatar.gym import BaseEnv

    env = BaseEnv("breakout")
    frames = np.array([env.reset(seed=0)[0]] + [env.step(0)[0] for _ in range(4)])[:, None]
    never = np.zeros((4, 1), bool)
    explorer = new(space=env.observation_space, update_every=4)
    explorer.observe(Transitions(frames[:-1], never * 0, never * 0.0, frames[1:], never, never))
    assert explorer.metrics["coverage"] == frames[1:].any(0).mean() > 0.05


def test_a_zero_of_either_sign_is_the_same_observation():
    obs = np.array([[0.0, 0.0, 1.0], [1.0, 0.0, 1.0], [-0.0, 0.0, 1.0]], np.float32)
    scores = new("first-visit").score(column(obs[:-1], np.zeros(2, int), obs[1:]))
    assert scores.ravel().tolist() == [1, 0]
