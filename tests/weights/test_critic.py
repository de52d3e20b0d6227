"""The bonus's own critic, in the on-policy callback."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO

from explore_plugins import Explorer
from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.testing.harness import random_stream
from explore_plugins.weights.critic import BonusCritic
from explore_plugins.wrappers import ExplorationBonus
from tests.helpers import ON_POLICY, RAW, Clock, Formula, clocks, explorer, same_policy, tiny
from tests.integrations.sb3.test_callback import KeepsRollout, first_rollout

pytestmark = pytest.mark.weight_may_rest


def critic_and_batch(stream, **options):
    batch = explorer().scorer.featurizer(stream)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return BonusCritic(batch.context, **options), batch


@pytest.mark.parametrize(("features", "rate"), [(4, 5e-3), (48, 2e-3), (900, 1e-3)])
def test_its_step_size_falls_with_the_features(features, rate):
    context = Explorer("rnd", gym.spaces.Box(-1, 1, (features,)), gym.spaces.Discrete(2)).scorer.context
    [group] = BonusCritic.beside(context, {}).training_loop.optimizer.param_groups
    assert group["lr"] == pytest.approx(rate)


@pytest.mark.parametrize("episodic", [False, True])
def test_advantages_equal_gae_by_a_plain_loop(episodic):
    stream = random_stream(envs=1)
    stream.terminated[5::6] = True
    critic, batch = critic_and_batch(stream, gamma=0.9, episodic=episodic)
    critic.start_value.fill_(0.1)
    critic._value = lambda inputs: inputs[..., 0]  # the first feature, since the units are still 1
    bonuses = np.random.default_rng(0).normal(size=(48, 1))
    expected, later = [], 0.0
    for step in reversed(range(48)):
        next_value = stream.next_obs[step, 0, 0]
        if stream.terminated[step, 0]:
            next_value = 0 if episodic else min(0.1, next_value)
        error = bonuses[step, 0] + 0.9 * next_value - stream.obs[step, 0, 0]
        later = error + 0.9 * 0.8 * later * (not (stream.terminated[step, 0] or stream.truncated[step, 0]))
        expected.insert(0, later)
    np.testing.assert_allclose(critic(batch, bonuses, bonuses, 0.8, learn=False)[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize(("episodic", "value"), [(False, 1 / (1 - 0.8)), (True, 1 + 0.8)])
def test_it_learns_the_intrinsic_return_across_episode_ends_unless_told_otherwise(episodic, value):
    stream = random_stream(steps=32, envs=2)
    stream.truncated[:], stream.terminated[:] = False, np.arange(32)[:, None] % 2 == 1
    stream.obs[:] = stream.next_obs[:] = 0
    critic, batch = critic_and_batch(stream, gamma=0.8, episodic=episodic, hidden=(8,), learning_rate=3e-3)
    if not episodic:  # so that going on past a termination is a state that it has learned
        critic._histories = lambda *_: np.zeros((2, 32, 2, 2), np.float32)
    for _ in range(150):
        critic(batch, np.ones((32, 2)), np.ones((32, 2)), 1.0, learn=True)
    assert critic.start_value.item() == pytest.approx(value, rel=0.05)


@pytest.mark.parametrize("algorithm", ON_POLICY)
def test_the_agents_critic_learns_the_task_alone_and_the_weight_scales_the_bonuss_advantage(algorithm):
    plain = first_rollout(algorithm, clocks(algorithm))
    one, three = (
        first_rollout(algorithm, clocks(algorithm), BonusCallback(Formula, critic=True, **RAW | {"weight": weight}))
        for weight in (1, 3)
    )
    np.testing.assert_array_equal(one[1:], plain[1:])
    assert np.abs(one[0] - plain[0]).max() > 0.1
    np.testing.assert_allclose(three[0] - plain[0], 3 * (one[0] - plain[0]), atol=1e-4)


def test_until_the_task_has_any_signal_the_bonus_alone_has_unit_spread():
    envs = clocks(PPO, wrapper=lambda env: gym.wrappers.TransformReward(env, lambda _: 0.0))
    advantages = first_rollout(PPO, envs, BonusCallback(Formula, update_every=8))[0]
    assert advantages.std() == pytest.approx(1, rel=1e-4)


@pytest.mark.parametrize("frozen", [False, True])
def test_the_rollout_with_the_first_reward_teaches_the_task(frozen):
    subject, stream = explorer(Formula, update_every=100), random_stream()
    stream.reward[:] = 0
    subject.observe(stream)
    subject.frozen, rollout = frozen, stream[:5]
    for reward, factor in ((0, 0), (1, 1), (0, 1)):
        rollout.reward[2, 1] = reward
        assert subject.advantages(subject.observe_scored(rollout), rollout.obs[..., 0], 0.9)[0] == factor


def test_between_sparse_rewards_the_bonus_does_not_sink_to_the_critics_noise():
    subject, stream = explorer(Formula, update_every=100), random_stream()
    stream.reward[:] = 0
    for _ in range(16):  # so that the reward is not one that comes at once
        subject.observe(stream)
    signal = np.random.default_rng(0).normal(size=stream.reward.shape)
    stream.reward[2, 1] = 1
    stream.terminated[:] = stream.truncated[:] = False
    _, rewarded = subject.advantages(subject.observe_scored(stream), signal, 0.9)
    stream.reward[2, 1] = 0
    for _ in range(30):
        _, later = subject.advantages(subject.observe_scored(stream), 1e-3 * signal, 0.9)
    assert subject.weighting.weight.task_advantages.sd == pytest.approx(signal.std())
    assert later.std() > 0.2 * rewarded.std() > 0


@pytest.mark.parametrize("keywords", [{"weight": 0, "critic": True}, {"weight_options": {"strength": 0}}])
def test_a_silent_critic_changes_nothing(keywords):
    ours = tiny(PPO, clocks(PPO)).learn(96, callback=BonusCallback("auto", update_every=16, **keywords))
    assert same_policy(ours, tiny(PPO, clocks(PPO)).learn(96))


def test_the_critic_and_the_weight_resume_from_a_file(tmp_path):
    callback = BonusCallback("auto", update_every=20, critic_options={"gamma": 0.9})
    tiny(PPO, clocks(PPO)).learn(128, callback=callback)
    callback.explorer.save(tmp_path / "a.pt")
    kept = []
    for each in (callback.explorer, Explorer.load(tmp_path / "a.pt")):
        tiny(PPO, clocks(PPO)).learn(64, callback=[BonusCallback(each), keeper := KeepsRollout()])
        kept.append(keeper.kept)
    np.testing.assert_array_equal(*kept)


def test_a_critic_that_could_have_no_effect_is_refused():
    with pytest.raises(ValueError, match="has no advantages"):
        tiny(DQN, Clock()).learn(10, callback=BonusCallback(critic=True))
    with pytest.raises(ValueError, match="has no advantages"):
        ExplorationBonus(Clock(), critic_options={"gamma": 0.9})
    with pytest.raises(ValueError, match="drop one"):
        BonusCallback(critic=False, critic_options={"gamma": 0.9})
