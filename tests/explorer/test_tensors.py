"""Tensors in, tensors out, with features kept on their device and images kept as bytes."""

import tracemalloc
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env

from explore_plugins import Explorer, Transitions, available
from explore_plugins.integrations.sb3 import BonusCallback, bonus_callback
from explore_plugins.storage import undo
from explore_plugins.testing import check_adapter
from explore_plugins.testing.harness import VECTOR, random_stream, same
from explore_plugins.trees import map_arrays
from explore_plugins.wrappers import VectorExplorationBonus
from tests.fake_gpu import GPU, FakeGPU
from tests.helpers import RAW, Formula, Noise, Spy, explorer, same_policy, tiny

IMAGE = spaces.Box(0, 255, (16, 16, 3), np.uint8)
MIXED = spaces.Dict(image=IMAGE, cell=spaces.MultiDiscrete([3, 2]), place=VECTOR)
ACTIONS = spaces.Discrete(2)


def tensors(stream, device="cpu"):
    return Transitions(**map_arrays(lambda array: torch.tensor(array, device=device), vars(stream)))


def test_the_fake_gpu_is_as_strict_as_a_real_one():
    with FakeGPU() as gpu:
        there = torch.ones(3).to(GPU) * 2
        assert there.device == GPU
        with pytest.raises(RuntimeError, match="two devices"):
            there + torch.ones(3)
        with pytest.raises(TypeError, match="NumPy"):
            np.asarray(there)
        assert (there.cpu() + torch.ones(3)).tolist() == [3, 3, 3]
        assert gpu.downloads == [12]


@pytest.mark.parametrize("bonus", available("bonus"))
def test_features_stay_on_the_tensors_device_and_the_bonuses_are_numpys(bonus):
    stream = random_stream(MIXED, ACTIONS, steps=16)
    stream.valid = np.arange(48).reshape(16, 3) != 20
    keywords = {"weight": 1, "update_every": 12}
    expected = explorer(bonus, MIXED, ACTIONS, **keywords).observe(stream)
    with FakeGPU() as gpu:
        subject = explorer(bonus, MIXED, ACTIONS, **keywords)
        subject.adopt(device=GPU)
        subject.diagnostics.task.endings.are_mishaps = False  # or it would fetch moments, as large as so few rows
        gpu.downloads.clear()
        paid = [subject.observe(piece) for piece in (tensors(stream[:15], GPU), tensors(stream[15:], GPU))]
        assert paid[0].device == GPU
        # Fewer numbers than the narrowest features of one update. Visits are counted on the host.
        assert max(gpu.downloads) < 12 * 32 * 4 or bonus in ("auto", "ride", "noveld", "first-visit", "counts")
        assert same(expected, torch.cat(paid).numpy(force=True), 1e-2)


def test_the_first_tensors_choose_the_device_for_the_critic_and_for_a_file(tmp_path):
    stream = random_stream()
    expected = explorer("auto").observe_rollout(stream, stream.reward)
    with FakeGPU():
        subject, given = explorer("auto"), tensors(stream, GPU)
        advantages = subject.observe_rollout(given, given.reward)
        assert all(each.is_cuda for each in (advantages, *subject.critic.parameters()))
        assert same(expected, advantages.numpy(force=True), 1e-2)
        subject.observe(given[:1])
        subject.save(tmp_path / "explorer.pt")
        later = subject.observe(given).numpy(force=True)
    assert same(later, Explorer.load(tmp_path / "explorer.pt").observe(stream), 1e-2)


def test_arrays_and_tensors_may_take_turns_and_a_plugin_reads_either_as_numpy():
    stream, subject = random_stream(MIXED, ACTIONS, steps=6), explorer(Spy, MIXED, ACTIONS, **RAW)
    kinds = [type(subject.observe(piece)) for piece in (stream[:2], tensors(stream[2:4]), stream[4:])]
    assert kinds == [np.ndarray, torch.Tensor, np.ndarray]
    assert same(Transitions.concatenate(subject.scorer.bonus.seen).obs, stream.obs)
    assert torch.is_tensor(subject.bonus(tensors(stream)))
    assert torch.is_tensor(subject.score(tensors(stream)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_tensors_of_any_precision_are_taken_and_their_graph_is_left_alone(dtype):
    stream = tensors(random_stream())
    stream.obs, stream.reward = stream.obs.to(dtype).requires_grad_(), stream.reward.to(dtype).requires_grad_()
    bonuses = explorer("icm").observe(stream)
    assert (bonuses.dtype, bonuses.requires_grad, stream.obs.grad) == (torch.float32, False, None)
    stream.next_obs[3, 1, 0] = torch.nan
    with pytest.raises(ValueError, match="next_obs of env 1 at step 3"):
        explorer().observe(stream)


@pytest.mark.parametrize("convert", [lambda stream: stream, tensors])
def test_the_caller_may_overwrite_what_it_passed(convert):
    stream, subject = convert(random_stream(MIXED, ACTIONS, steps=3)), explorer(Formula, MIXED, ACTIONS)
    subject.observe(stream)
    map_arrays(lambda array: array.__imul__(0), stream.obs)
    assert same(subject.pending.parts[0].batch.raw.obs, random_stream(MIXED, ACTIONS, steps=3).obs)


class OnTensors(gym.vector.VectorWrapper):
    def reset(self, **keywords):
        obs, info = self.env.reset(**keywords)
        return torch.tensor(obs), info

    def step(self, actions):
        *arrays, info = self.env.step(actions.numpy())
        return *map(torch.tensor, arrays), info


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_the_vector_wrapper_takes_an_env_of_tensors(mode):
    def run(make_env, explorer, steps):
        envs = gym.vector.SyncVectorEnv([make_env] * 2, autoreset_mode=mode)
        envs = VectorExplorationBonus(OnTensors(envs), explorer)
        envs.reset(seed=0)
        return torch.stack([envs.step(torch.rand(2, 1) / 4)[1] for _ in range(steps // 2)])

    check_adapter(run)


def test_a_rollout_of_images_is_scored_as_it_goes_with_the_same_result_and_no_copy_of_it(monkeypatch):
    space = spaces.Dict(image=spaces.Box(0, 255, (3, 48, 48), np.uint8), place=VECTOR)

    def trained(held_bytes):
        monkeypatch.setattr(bonus_callback, "_HELD_BYTES", held_bytes)
        model = tiny(A2C, make_vec_env(lambda: Noise(space, ACTIONS), 4), "MultiInputPolicy", n_steps=64)
        callback = BonusCallback("rnd", update_every=16)
        tracemalloc.start()  # which sees NumPy's arrays
        model.learn(256, callback)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return model, peak / (256 * 3 * 48 * 48)

    (whole, most), (in_parts, least) = trained(2**30), trained(50_000)
    assert same_policy(whole, in_parts, 1e-3)
    if whole.rollout_buffer.observations["image"].dtype != np.uint8:
        pytest.skip("this SB3 keeps images as floats, whose size hides our peak")
    assert least < 3.5 < most  # in rollouts, of which SB3 holds two


def test_an_update_copies_no_pool_and_a_failed_one_still_undoes_its_writes():
    subject, stream = explorer("l2", pool_size=40), random_stream()
    subject.observe(stream)
    model = subject.scorer.bonus.model
    state = undo.snapshot(subject.changing_state())
    held = []

    def fails(steps):
        raise KeyboardInterrupt

    model.learn = fails
    with pytest.raises(KeyboardInterrupt):
        subject.observe(random_stream(seed=1))
    assert same(state, subject.changing_state())
    with pytest.raises(KeyboardInterrupt), undo.all_or_nothing(model, model.pool.rows, held.append):
        fails(1)
    assert held[0].data_ptr() == model.pool.storage.data_ptr()


def test_observe_rollout_gives_the_advantages_that_the_callback_trains_on():
    plain = tiny(A2C, make_vec_env("MountainCar-v0", 2), gae_lambda=0.9).learn(32).rollout_buffer.advantages

    class Kept(Formula):
        is_episodic = False

        def score(self, batch):
            return batch.next_obs[..., 0]

        remember = Spy.remember
        seen = []  # noqa: RUF012

    model = tiny(A2C, make_vec_env("MountainCar-v0", 2), gae_lambda=0.9)
    model.learn(32, BonusCallback(Kept, critic=True, **RAW))
    rollout = Transitions.concatenate(Kept.seen)
    subject = Explorer(Kept, model.observation_space, model.action_space, seed=0, **RAW)
    advantages = subject.observe_rollout(rollout, plain.reshape(2, 16).T, gae_lambda=0.9)
    np.testing.assert_allclose(advantages, model.rollout_buffer.advantages.reshape(2, 16).T, rtol=1e-4)
    with pytest.raises(ValueError, match=r"advantages must be shaped \(steps, envs\)"):
        subject.observe_rollout(rollout, plain)


def test_a_loop_that_swaps_the_axes_or_scales_its_bytes_is_warned():
    stream = random_stream()
    stream.obs[:, 1:] = stream.next_obs[:, :-1]
    with pytest.warns(UserWarning, match=r"laid out as \(envs, steps\)"):
        explorer("rnd").observe(stream)
    space = spaces.Box(0, 255, (16, 16, 1), np.uint8)
    stream = random_stream(space)
    with pytest.warns(UserWarning, match="pass the bytes"):
        explorer("rnd", space).observe(replace(stream, obs=stream.obs / 255, next_obs=stream.next_obs / 255))
