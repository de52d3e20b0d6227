"""Against the real SBX, whose algorithms are SB3's with JAX inside."""

import numpy as np
import pytest
import torch

from explore_plugins.integrations.sb3 import BonusCallback, NoiseCallback, RolloutCallback
from tests.fake_gpu import GPU, FakeGPU
from tests.helpers import RAW, Formula, PaysFormula, clocks

sbx = pytest.importorskip("sbx")
jax = pytest.importorskip("jax")
SMALL = {"seed": 0, "policy_kwargs": {"net_arch": [4]}}


def test_ppo_learns_as_if_the_env_paid_the_bonus():
    def trained(callback=None, wrapper=None):
        envs = clocks(None, continuous=True, wrapper=wrapper)
        return sbx.PPO("MlpPolicy", envs, n_steps=16, batch_size=32, n_epochs=1, **SMALL).learn(64, callback)

    ours, paid = trained(BonusCallback(Formula, **RAW)), trained(wrapper=PaysFormula)
    np.testing.assert_allclose(ours.rollout_buffer.advantages, paid.rollout_buffer.advantages, atol=1e-4)


def dqn(wrapper=None):
    return sbx.DQN(
        "MlpPolicy", clocks(None, wrapper=wrapper), learning_starts=8, batch_size=10, gradient_steps=4, **SMALL
    )


def test_dqn_learns_as_if_the_env_paid_the_bonus():
    ours, paid = dqn().learn(48, BonusCallback(Formula, **RAW)), dqn(PaysFormula).learn(48)
    for own, expected in zip(*(jax.tree.leaves(model.policy.qf_state.params) for model in (ours, paid)), strict=True):
        np.testing.assert_allclose(own, expected, atol=1e-6)


def test_every_gradient_step_gets_its_share_of_imagined_rows():
    model, rewards = dqn(), []
    train = model._train

    def noting(carry, indices):
        jax.debug.callback(rewards.append, carry["data"].rewards[indices])
        return train(carry, indices)

    model._train = noting
    imagined = {"reward": lambda obs, *_: obs[:, 0] * 0 - 1, "rollout_options": {"cut": False}}
    model.learn(48, RolloutCallback("mlp", ratio=0.8, update_every=16, n_rollouts=20, model_steps=2, **imagined))
    assert [int((batch == -1).sum()) for batch in rewards[-20:]] == [8] * 20
    assert (model.gradient_steps, model.logger.name_to_value["explore/extra_updates"]) == (4, 16)


def imagining():
    return RolloutCallback("mlp", ratio=0.5, update_every=16, n_rollouts=20, fit_steps=2, hidden=(4,))


def test_imagined_rows_stay_on_the_cpu_with_the_buffer_where_torch_has_a_gpu(monkeypatch):
    monkeypatch.setattr("stable_baselines3.common.buffers.get_device", torch.device)
    model, callback = dqn(), imagining()
    model.device = GPU
    with FakeGPU():
        model.learn(32, callback)
    assert callback.world_model.device == GPU
    assert model.logger.name_to_value["explore/imagined_share"] == 0.5


def sac(**keywords):
    return sbx.SAC("MlpPolicy", clocks(None, continuous=True), learning_starts=8, gradient_steps=0, **SMALL, **keywords)


def test_imagined_steps_leave_the_real_episodes_their_gsde_noise():
    model, callback = sac(use_sde=True), imagining()
    model.learn(16, callback)
    key = model.policy.noise_key
    first, second = (callback._imagination._act(np.zeros((20, 3), np.float32), 0) for _ in range(2))
    assert len(np.unique([first, second])) == 40
    assert model.policy.noise_key is key


def test_the_noise_callback_names_sbx_as_what_it_cannot_serve():
    with pytest.raises(TypeError, match="torch policy, and this SAC has none, as in SBX"):
        sac().learn(1, NoiseCallback())
