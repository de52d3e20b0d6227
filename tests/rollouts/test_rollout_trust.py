"""How far imagined steps are trusted, where they end, and what a bonus adds to them."""

from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.callbacks import CallbackList
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins import Explorer, WorldModel, make_model
from explore_plugins.data.collect import as_transitions, play, random_actions
from explore_plugins.integrations.runs import folder
from explore_plugins.integrations.runs.agent_run import make_run
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.sb3 import BonusCallback, RolloutCallback
from explore_plugins.models.limits import Limits
from explore_plugins.testing.harness import random_stream
from tests.helpers import RAW, Formula, Noise, clocks, column, formula, same_policy, tiny
from tests.integrations.sb3.test_replay import last_sample
from tests.rollouts.test_rollouts import LINE, SMALL, marked


def test_the_unexplained_share_is_that_of_the_noise_in_the_change_or_in_the_reward():
    obs, action, noise = np.random.default_rng(0).normal(size=(3, 4_000, 1))
    steps = column(obs, action, obs + action + noise / 2)
    model = make_model("mlp", LINE, LINE, seed=0, holdout=0.5, fit_steps=300)
    model.fit(steps)
    assert model.unexplained() == pytest.approx(0.25 / 1.25, abs=0.03)
    steps.reward = action + np.random.default_rng(1).normal(size=action.shape)
    model.fit(steps)
    assert model.unexplained() == pytest.approx(0.5, abs=0.1)


def with_noise_features(memory, drives=0.0):
    """The first feature is moved by the action, and by ``drives`` times the second. The other three are noise."""
    rng = np.random.default_rng(0)
    obs, fresh = rng.normal(size=(2, 1_000, 4))
    action = rng.normal(size=(1_000, 1))
    next_obs = memory * obs + (1 - memory**2) ** 0.5 * fresh
    next_obs[:, 0] = obs[:, 0] + action[:, 0] + drives * obs[:, 1]
    return column(obs, action, next_obs)


def unexplained_in(steps, **functions):
    known = {"reward": lambda obs, action, _: obs[:, 0] + action[:, 0], "termination": lambda obs, *_: obs[:, 0] > 1}
    model = make_model("mlp", spaces.Box(-10, 10, (4,)), LINE, seed=0, holdout=0.5, **known | functions)
    model.fit(steps, 150)
    return model.unexplained()


@pytest.mark.parametrize("memory", [0.0, 0.98])
def test_noise_that_bears_on_nothing_is_not_held_against_the_model(memory):
    assert unexplained_in(with_noise_features(memory)) < 0.03


@pytest.mark.parametrize(
    ("drives", "functions"),
    [
        (1.0, {}),
        (0.0, {"reward": lambda obs, action, next_obs: next_obs[:, 1]}),
        (0.0, {"termination": lambda obs, action, next_obs: next_obs[:, 1] > 1}),
    ],
    ids=["feature", "reward", "ending"],
)
def test_noise_counts_where_something_depends_on_it(drives, functions):
    """The model misses half of the variance of white noise's change, and that is one of two features."""
    assert unexplained_in(with_noise_features(0.0, drives), **functions) == pytest.approx(0.25, abs=0.06)


def test_a_collision_among_the_held_out_transitions_does_not_switch_the_model_off():
    obs, action = np.random.default_rng(0).normal(size=(2, 200, 1))
    model = make_model("mlp", LINE, LINE, seed=0, holdout=0.5, reward=lambda obs, *_: obs[:, 0])
    model.fit(column(obs, action, obs + action), 100)
    model.holdout = 1
    metrics = model.update(column(obs[:1], action[:1], obs[:1] + 30), 1)
    assert metrics["held_out_error"] > 5
    assert model.unexplained() == pytest.approx(3**2 / 100, abs=0.03)


def test_ants_contact_forces_do_not_switch_the_model_off():
    env = gym.make("Ant-v5")
    act = random_actions(env.action_space, 0)
    steps = as_transitions(list(islice(play(env, lambda *_: act(), 0), 1_500)))
    known = {"reward": lambda obs, action, next_obs: next_obs[:, 13], "termination": lambda obs, *_: obs[:, 0] > 1}
    model = make_model("gaussian", env.observation_space, env.action_space, seed=0, **known)
    model.fit(steps, 200)
    assert model.unexplained() < 0.6


def test_a_good_model_gives_long_rollouts_and_most_of_the_batch():
    agent = tiny(SAC, "Pendulum-v1", learning_starts=396)
    agent.learn(400, RolloutCallback(update_every=400, n_rollouts=20, fit_steps=800, hidden=(16,)), log_interval=None)
    logged = agent.logger.name_to_value
    assert logged["explore/imagined_share"] == 0.9
    assert logged["explore/rollout_length"] > 5


class Lottery(Noise):
    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, self.np_random.normal(), *rest


def test_a_useless_model_leaves_the_agent_as_it_was_and_says_so():
    def agent():
        return tiny(DQN, Lottery(LINE, spaces.Discrete(2)), train_freq=20)

    with pytest.warns(UserWarning, match="so the agent learns from real steps alone"):
        ours = agent().learn(240, RolloutCallback(holdout=0.5, **SMALL), log_interval=None)
    assert ours.logger.name_to_value["explore/imagined_share"] == 0
    assert same_policy(ours, agent().learn(240))


def test_limits_are_found_where_a_feature_ends_episodes_and_nowhere_else():
    next_obs = torch.randn(2_000, 4, generator=torch.Generator().manual_seed(0))
    ended = (next_obs[:, 1].abs() > 2) | (next_obs[:, 3] < -1.5)
    limits = Limits.fit(next_obs, ended)
    np.testing.assert_allclose(limits.bounds, [np.inf, 2, np.inf, np.inf, np.inf, 2, np.inf, 1.5], atol=0.05)
    assert limits.explain_all
    assert not Limits.fit(next_obs, next_obs[:, 0] + next_obs[:, 1] > 2).explain_all


def test_hoppers_falls_are_learned_from_a_thousand_steps(tmp_path):
    def random_steps(n, seed):
        act = random_actions(env.action_space, seed)
        return as_transitions(list(islice(play(env, lambda *_: act(), seed), n)))

    env = gym.make("Hopper-v5")
    model = make_model("mlp", env.observation_space, env.action_space, seed=0)
    model.fit(random_steps(1_000, 0), steps=1)
    model.save(tmp_path / "model.pt")
    test = random_steps(2_000, 1)[:, 0]
    for each in (model, WorldModel.load(tmp_path / "model.pt")):
        ended = each.outcome(test.obs, test.action, test.next_obs)[1]
        assert (ended != test.terminated).sum() < 0.05 * test.terminated.sum()


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("normalize", [False, True])
def test_a_bonus_reaches_real_and_imagined_rows_alike(order, normalize):
    envs = VecNormalize(clocks(DQN), norm_reward=False, clip_obs=1e6) if normalize else clocks(DQN)
    callbacks = [marked(ratio=0.5), CallbackList([BonusCallback(Formula, extrinsic_weight=2, **RAW)])]
    batch = last_sample(tiny(DQN, envs), *callbacks[::order], steps=48)
    obs, next_obs = batch.observations.numpy(), batch.next_observations.numpy()
    if normalize:
        obs, next_obs = envs.unnormalize_obs(obs), envs.unnormalize_obs(next_obs)
    bonuses = [formula(*step, False) for step in zip(obs, batch.actions[:, 0].tolist(), next_obs, strict=True)]
    np.testing.assert_allclose(np.sort(batch.rewards[:, 0].numpy() - bonuses), [-14] * 100 + [2] * 100, atol=1e-3)


def test_a_bonus_of_weight_zero_leaves_the_rollouts_as_they_were():
    options = {key: SMALL[key] for key in ("fit_steps", "hidden")}
    bonus = BonusCallback("disagreement", weight=0, update_every=8, **options)
    assert same_policy(*(tiny(SAC, clocks(SAC)).learn(48, each) for each in ([marked(), bonus], marked())))


def test_the_same_model_is_trained_once_for_both_and_by_the_bonus_when_it_is_alone(tmp_path):
    def weights(dynamics):
        return dynamics.network.first_weight.detach().clone()

    options = {key: SMALL[key] for key in ("fit_steps", "hidden")}
    rollouts = marked(update_every=8)
    bonus = BonusCallback("disagreement", update_every=8, **options)
    other = BonusCallback("disagreement", update_every=8, **options, members=3)
    agent = tiny(DQN, clocks(DQN)).learn(48, [rollouts, bonus, other])
    shared = weights(rollouts.world_model.dynamics)
    bonus.explorer.save(tmp_path / "explorer.pt")
    assert torch.equal(weights(Explorer.load(tmp_path / "explorer.pt").scorer.bonus.model), shared)
    assert "model_loss" in other.explorer.metrics
    bonus.explorer.observe(random_stream(agent.observation_space, agent.action_space))
    assert not torch.equal(weights(bonus.explorer.scorer.bonus.model), shared)
    assert torch.equal(weights(rollouts.world_model.dynamics), shared)


def test_a_run_joins_a_model_to_a_bonus_and_goes_on_with_both(tmp_path):
    options = {"update_every": 20, "n_rollouts": 20, "fit_steps": 8, "weight": 0.7}
    settings = RunSettings("CartPole-v1", "dqn", "ensemble+disagreement", 120, options=options)
    run = make_run(settings)
    run.learn()
    folder.store(tmp_path, run, {}, finished=True)
    again = make_run(settings)
    again.resume(tmp_path)
    rollouts = again.attachments["model"].callback
    assert (again.explorer.weight, again.explorer.steps, rollouts.update_every) == (0.7, 120, 20)
    assert rollouts.world_model.version == 6
    assert again.explorer.scorer.bonus.model.fit_steps == 8


def test_a_memorised_reward_is_not_trusted():
    obs, action, reward = np.random.default_rng(0).normal(size=(3, 200, 1))
    steps = column(obs, action, obs + action)
    steps.reward = reward
    model = make_model("mlp", LINE, LINE, seed=0, fit_steps=300)
    model.fit(steps)
    assert model.unexplained() > 0.7


def test_a_rare_reward_and_an_ending_are_learned_even_where_nearly_all_is_held_out():
    obs = np.linspace(0, 1, 400)[:, None]
    obs[-1] = 3
    steps = column(obs, obs, 2 * obs)
    steps.reward, steps.terminated = 50.0 * (obs > 2), obs > 2
    model = make_model("mlp", LINE, LINE, seed=0, holdout=0.9, fit_steps=300)
    model.fit(steps)
    reward, ended = model.outcome(obs[-2:], obs[-2:], 2 * obs[-2:])
    np.testing.assert_allclose(reward, [0, 50], atol=1)
    assert ended.tolist() == [False, True]
