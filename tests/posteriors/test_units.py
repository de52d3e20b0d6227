"""A Thompson policy needs no scaling of rewards, and no settings of DQN."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins import available
from explore_plugins.integrations.runs.agent_run import make_run
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.sb3 import thompson
from explore_plugins.integrations.studies.plan import Arm, Conditions
from tests.helpers import Clock, Noise, clocks
from tests.integrations.sb3.test_thompson import IMAGE, agent


def sea(scale=1, shift=0):
    """Its rewards are rounded to fractions of a power of 2, which float32 scales and shifts exactly."""
    env = gym.make("Explore/DeepSea-v0", size=5)
    return gym.wrappers.TransformReward(env, lambda reward: scale * round(512 * reward) / 512 + shift)


@pytest.mark.parametrize("posterior", available("posterior"))
def test_scaled_shifted_and_normalised_rewards_give_the_same_run(posterior):
    normalised = VecNormalize(make_vec_env(sea), norm_obs=False)
    envs = sea(), sea(1_024), sea(1 / 1_024), sea(shift=3), normalised
    plain, *others = (agent(posterior, env, {"learning_rate": 0.01}).learn(60) for env in envs)
    start = sea().reset()[0]
    values = plain.policy.q_values(start)
    expected = 1_024 * values, values / 1_024, values + 3 * sum(0.99**step for step in range(5)), values
    for other, its_values in zip(others, expected, strict=True):
        np.testing.assert_array_equal(other.replay_buffer.actions, plain.replay_buffer.actions)
        np.testing.assert_allclose(other.policy.q_values(start), its_values, rtol=1e-5)


def test_a_constant_reward_counts_where_episodes_can_end_early():
    model = agent(env="CartPole-v1").learn(100)
    longest = max(episode["l"] for episode in model.ep_info_buffer)
    rewards = model.replay_buffer.sample(8).rewards
    assert 1 / rewards.max() == pytest.approx(longest**0.5, rel=0.2)
    assert rewards.min() == rewards.max()


def test_a_nan_that_the_extractor_drops_does_not_pass_for_a_reset():
    class WithoutNaN(FlattenExtractor):
        def forward(self, obs):
            return obs.nan_to_num()

    broken = np.float32([np.nan, 0, 0, 0])
    env = gym.wrappers.TransformObservation(gym.make("CartPole-v1"), lambda obs: obs + broken, None)
    model = agent(env=env, policy_kwargs={"features_extractor_class": WithoutNaN}, n_steps=3).learn(100)
    assert not model.q_net.units.has_fixed_length
    assert model.replay_buffer.dones.sum() == len(model.ep_info_buffer)


def test_a_second_learn_does_not_pass_for_an_episode_of_another_length():
    assert agent(env=sea()).learn(12).learn(12).q_net.units.has_fixed_length


def test_costs_count_for_a_tenth_until_a_reward_stands_out():
    model = agent(env=gym.make("Explore/DeepSea-v0", size=20, index=True)).learn(120)
    buffer, units = model.replay_buffer, model.q_net.units
    assert units.unit == pytest.approx(10 * 0.005, rel=0.3)  # random actions pay half of the full 0.01
    buffer.rewards[7] = 1
    assert buffer.sample(1_000).rewards.max() == units.unit == 1


def test_the_unit_goes_on_after_loading(tmp_path):
    model = agent("hypermodel", sea(100)).learn(60)
    model.save(tmp_path / "model.zip")
    loaded = DQN.load(tmp_path / "model.zip", device="cpu")
    rewards = np.float32([0, 7, -3])
    for units in (model.q_net.units, loaded.q_net.units):
        units.measure(rewards, 0.99, 999)
    np.testing.assert_array_equal(loaded.q_net.units.scaled(rewards), model.q_net.units.scaled(rewards))
    assert loaded.policy.progress.steps == model.policy.progress.steps > 0


def settings_of(model):
    return model.lr_schedule(1), model.batch_size, model.target_update_interval, model.gradient_steps


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({}, (1e-3, 128, 16, 2)),
        ({"batch_size": 64, "train_freq": 1}, (1e-3, 64, 16, 1)),
        ({"learning_rate": 1e-4, "batch_size": 32, "target_update_interval": 10_000}, (1e-4, 32, 10_000, 1)),
    ],
)
def test_only_the_settings_that_are_left_to_dqn_are_replaced_and_loading_replaces_none(given, expected, tmp_path):
    model = DQN(env=clocks(DQN), buffer_size=9, **given, **thompson())
    assert settings_of(model) == expected
    model.save(tmp_path / "model.zip")
    assert settings_of(DQN.load(tmp_path / "model.zip", clocks(DQN, 3))) == expected


def test_a_run_keeps_the_settings_that_were_given_and_equal_dqns_own():
    given = {"batch_size": 32, "gradient_steps": 1, "buffer_size": 9}
    run = make_run(RunSettings("CartPole-v1", "dqn", "hypermodel", n_envs=2, agent=given))
    assert settings_of(run.model) == (1e-3, 32, 16, 1)


def test_dqn_keeps_its_own_settings_on_images_and_on_request():
    for env, keywords in ((Noise(IMAGE, spaces.Discrete(2)), {}), (Clock(), {"tune_dqn": False})):
        assert settings_of(DQN(env=env, buffer_size=9, **thompson(**keywords))) == (1e-4, 32, 10_000, 1)


def test_a_studys_epsilon_is_for_the_arms_that_use_it():
    conditions = Conditions(10, 1, False, {"exploration_final_eps": 0.2, "buffer_size": 9}, {}, {})
    arms = [Arm("CartPole-v1", "dqn", strategy) for strategy in ("none", "hypermodel")]
    assert [make_run(conditions.settings(arm, 0, arms)).model.exploration_final_eps for arm in arms] == [0.2, 0]
