"""Against the real SBX, whose algorithms are SB3's with JAX inside."""

import numpy as np
import pytest

from explore_plugins.integrations.sb3 import BonusCallback, RolloutCallback

from .helpers import RAW, Formula, PaysFormula, clocks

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
    assert [int((batch == -1).sum()) for batch in rewards[-4:]] == [8] * 4
