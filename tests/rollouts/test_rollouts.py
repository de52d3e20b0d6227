"""Imagined steps: the rollout plugin, the model as an env, and the callback."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TRPO
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins import DynamicsModel, Rollout, WorldModel, make_model
from explore_plugins.integrations.sb3 import BonusCallback, ModelVecEnv, RolloutCallback, learn_in_model, thompson
from explore_plugins.plugins.recipe import Recipe
from explore_plugins.rollouts.base import make_rollout
from tests.helpers import Clock, Noise, One, clocks, column, covering, same_policy, tiny
from tests.integrations.sb3.test_replay import Samples, last_sample

LINE = spaces.Box(-10, 10, (1,))
SMALL = {"update_every": 20, "n_rollouts": 50, "fit_steps": 16, "model_steps": 1, "hidden": (8,)}


class Drift(DynamicsModel):
    """Knows that s′ = s + 1. Its uncertainty is |s|, and it breaks at s = 7."""

    def learn(self, steps):
        return {}

    def moments(self, x):
        s = x[:, :1] * self.units.scale[0] + self.units.mean[0]
        return torch.where((s - 7).abs() < 0.5, torch.inf, 0 * s), s**2, s * 0

    def draw(self, n):
        return torch.zeros(n, 1)


def drift(**keywords):
    """Real states lie in [0, 2.5]."""
    s = np.linspace(0, 2.5, 641)[:, None]
    functions = {"reward": lambda obs, action, next_obs: next_obs[:, 0], "termination": lambda *t: t[2][:, 0] < -5}
    model = make_model(Drift, LINE, LINE, seed=0, **functions | keywords)
    model.fit(column(s, s * 0, s + 1))
    return model


def imagine(start, model=None, horizon=20, **options):
    rollout = make_rollout(Recipe.of("rollout", "particles", options), model or drift())
    return rollout.run(np.array([[start]]), np.zeros_like, horizon)[:, 0]


def test_a_rollout_ends_at_its_horizon_or_where_it_is_first_unsure():
    """The threshold is 0.95 × 2.5."""
    np.testing.assert_allclose(imagine(0.0, margin=1).obs[:, 0], [0, 1, 2], atol=1e-3)
    assert len(imagine(0.0, horizon=2).obs) == 2
    assert len(imagine(3.0, margin=1).obs) == 0


@pytest.mark.parametrize(("options", "last"), [({}, 9), ({"margin": 3.6}, 8)])
def test_by_default_it_is_cut_at_a_multiple_of_the_uncertainty_of_first_steps(options, last):
    """Their 95th percentile is 0.95 × 2.5. No transition need be held out."""
    steps = imagine(8.0, drift(holdout=0), **options)
    np.testing.assert_allclose(steps.obs[:, 0], range(8, last + 1), atol=1e-3)


def test_the_default_cut_spares_actions_that_were_not_tried_in_a_state():
    s = np.linspace(-1, 1, 400)[:, None]
    model = make_model("gp", LINE, LINE, seed=0, max_points=40, fit_steps=30)
    model.fit(column(s, s, s + np.sin(3 * s)))  # whose policy is a = s, and which is now tried with a = 0
    assert len(imagine(0.5, model, horizon=1).obs) == 1
    assert model.uncertainty(torch.tensor([[0.5]]), torch.zeros(1, 1)) > 4 * model.held_out_uncertainty().max()


def test_a_diverging_rollout_is_cut_even_without_the_threshold():
    steps = imagine(0.0, cut=False)
    np.testing.assert_allclose(steps.next_obs[:, 0], range(1, 8), atol=1e-3)
    assert np.isfinite(steps.reward).all()


def test_steps_are_clipped_and_stop_at_a_termination():
    np.testing.assert_allclose(imagine(8.5, cut=False, horizon=3).next_obs[:, 0], [9.5, 10, 10], atol=1e-3)
    assert imagine(-8.0, cut=False).terminated.tolist() == [True]


def test_steps_may_go_as_far_beyond_the_space_as_the_data_does():
    s = np.linspace(0, 2.5, 41)[:, None]
    model = make_model(Drift, spaces.Box(0, 1, (1,)), LINE, seed=0, holdout=0)
    model.fit(column(s, s * 0, s + 1), steps=1)
    np.testing.assert_allclose(imagine(0.0, model, cut=False, horizon=3).next_obs[:, 0], [1, 2, 2.5], atol=1e-3)


@pytest.mark.parametrize("weight", [-2.0, 3.0])
def test_uncertainty_makes_the_reward_pessimistic_or_optimistic(weight):
    steps = imagine(1.0, horizon=2, uncertainty_weight=weight)
    np.testing.assert_allclose(steps.reward, [2 + weight, 3 + 2 * weight], atol=1e-3)


def test_what_a_rollout_cannot_do_is_refused():
    with pytest.raises(ValueError, match="needs epistemic variance"):
        imagine(0.0, make_model("mlp", LINE, LINE), uncertainty_weight=-1)
    with pytest.raises(ValueError, match=r"reward= must return shape \(n,\)"):
        imagine(0.0, drift(reward=lambda obs, action, next_obs: obs))
    with pytest.raises(ValueError, match="reward= gave NaN"):
        imagine(0.0, drift(reward=lambda obs, action, next_obs: (obs[:, 0] - 1).log()))


@pytest.mark.parametrize(
    ("start", "keywords", "length", "time_limit", "cut"),
    [
        (0.0, {"rollout_options": {"margin": 1}}, 4, True, True),
        (8.0, {"rollout_options": {"cut": True}}, 3, True, True),
        (8.0, {"horizon": 5}, 5, True, False),
        (-8.0, {"rollout_options": {"cut": False}}, 1, False, False),
    ],
    ids=["margin", "cut", "no cut by default", "termination"],
)
def test_the_model_env_ends_episodes_as_sb3_expects(start, keywords, length, time_limit, cut):
    envs = ModelVecEnv(drift(), [[start]], n_envs=3, **keywords)
    envs.reset()
    for step in range(1, length + 1):
        obs, _, dones, infos = envs.step(np.zeros((3, 1)))
        assert dones.tolist() == [step == length] * 3
    assert (obs == start).all()
    assert (infos[2]["TimeLimit.truncated"], infos[2]["cut"]) == (time_limit, cut)
    assert infos[2]["terminal_observation"] == pytest.approx(min(start + length, 10), abs=1e-3)


def test_a_rollout_of_ones_own_needs_only_a_step():
    class Mean(Rollout):
        def step(self, obs, action, draws):
            next_obs = self.context.model.predict(obs, action).mean
            return next_obs, *self.context.model.outcome(obs, action, next_obs), obs[:, 0] > 2.5

    envs = ModelVecEnv(drift(), [[0.0]], n_envs=1, rollout=Mean)
    envs.reset()
    rewards, dones = zip(*(envs.step(np.zeros((1, 1)))[1:3] for _ in range(4)), strict=True)
    np.testing.assert_allclose(np.ravel(rewards), [1, 2, 3, 4], atol=1e-3)
    assert np.ravel(dones).tolist() == [False, False, False, True]


def test_the_model_env_keeps_a_draw_for_an_episode():
    s = np.linspace(0, 1, 50)[:, None]
    model = make_model("ensemble", LINE, LINE, seed=0, hidden=(4,))
    model.update(column(s, s, s))
    envs = ModelVecEnv(model, n_envs=64, horizon=2, rollout_options={"cut": False})
    assert np.isin(envs.reset(), s.astype(np.float32)).all()
    first = envs._draws.clone()
    envs.step(np.zeros((64, 1)))
    assert torch.equal(envs._draws, first)
    twin = pickle.loads(pickle.dumps(envs))
    np.testing.assert_array_equal(twin.step(np.zeros((64, 1)))[0], envs.step(np.zeros((64, 1)))[0])
    assert not torch.equal(envs._draws, first)


class Target(gym.Env):
    """Pays −|s′|, where s′ = s + a."""

    observation_space, action_space = spaces.Box(-3, 3, (1,)), spaces.Box(-1, 1, (1,))
    steps = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.s = self.np_random.uniform(-2, 2, 1).astype(np.float32)
        return self.s, {}

    def step(self, action):
        self.steps += 1
        self.s = np.clip(self.s + action, -3, 3)
        return self.s, -abs(self.s.item()), False, self.steps % 10 == 0, {}


@pytest.mark.parametrize("algorithm", [PPO, pytest.param(TRPO, marks=pytest.mark.combinations)])
def test_a_stock_algorithm_learns_inside_the_model_from_few_real_steps(algorithm):
    env = Target()
    model = make_model(
        "ensemble",
        env.observation_space,
        env.action_space,
        seed=0,
        hidden=(32,),
        fit_steps=200,
        reward=lambda *t: -t[2][:, 0].abs(),
    )
    agent = tiny(
        algorithm,
        VecNormalize(ModelVecEnv(model, n_envs=64, horizon=10)),
        batch_size=256,
        gamma=0.5,
        learning_rate=0.02,
    )
    rounds = learn_in_model(agent, env, 250, steps_per_round=100, imagined_steps=8_000)
    assert env.steps == rounds[-1].real_steps == 250
    assert np.mean(rounds[-1].returns) > np.mean(rounds[0].returns) / 2
    assert [episode["r"] for episode in agent.ep_info_buffer] == [r for each in rounds for r in each.returns]


def test_a_deterministic_agent_explores_the_real_env():
    env = Target()
    model = make_model("mlp", env.observation_space, env.action_space, seed=0, fit_steps=2, holdout=0)
    noise = NormalActionNoise(np.zeros(1), np.full(1, 0.3))
    agent = tiny(TD3, ModelVecEnv(model, n_envs=2), action_noise=noise, learning_starts=99)
    learn_in_model(agent, env, 200, steps_per_round=100, imagined_steps=8)
    obs, action = model.dynamics.pool.rows[:, :2].T.numpy()
    assert action[:100].std() == pytest.approx(3**-0.5, abs=0.08)
    assert np.std(action[100:] - agent.predict(obs[100:, None])[0][:, 0]) == pytest.approx(0.3, abs=0.07)


def test_whole_number_observations_are_rounded():
    counts, s = spaces.Box(0, 99, (1,), int), np.arange(40)[:, None]
    model = make_model("gp", counts, LINE, seed=0, absolute=True)
    model.fit(column(s, s * 0, s + 1), steps=50)
    envs = ModelVecEnv(model, [[20]], n_envs=50, rollout_options={"cut": False})
    envs.reset()
    assert envs.step(np.zeros((50, 1)))[0].mean() == pytest.approx(21, abs=0.1)


def marked(**keywords):
    """A callback whose imagined transitions can be told by their reward of −7."""
    return RolloutCallback("ensemble", reward=lambda obs, *_: obs[:, 0] * 0 - 7, **SMALL | {"ratio": 0.9} | keywords)


@pytest.mark.parametrize(("algorithm", "normalize"), covering([DQN, SAC, TD3], [False, True]))
@pytest.mark.parametrize("ratio", [0.25, 1.0])
def test_imagined_rows_reach_training_at_the_ratio_and_never_the_buffer(algorithm, normalize, ratio):
    envs = VecNormalize(clocks(algorithm), norm_reward=False) if normalize else clocks(algorithm)
    model, sampler = tiny(algorithm, envs, gradient_steps=3), Samples()
    model.learn(48, callback=[marked(ratio=ratio), sampler], log_interval=None)
    assert (sampler.batch.rewards == -7).float().mean() == ratio
    assert sampler.batch.actions.abs().max() <= (2 if algorithm is DQN else 1)
    assert model.gradient_steps == 3
    assert b"explore_plugins" not in sampler.pickled
    for buffer in (model.replay_buffer, pickle.loads(sampler.pickled)):
        assert type(buffer) is ReplayBuffer
        assert buffer.size() == 24
        assert (buffer.rewards[:24] == 1).all()
    assert model.logger.name_to_value["explore/held_out_error"] > 0
    assert 0 < model.logger.name_to_value["explore/rollout_length"] <= 10


def test_imagined_rows_are_scaled_and_normalised_like_real_ones():
    envs = VecNormalize(clocks(SAC), norm_reward=False)
    callback = RolloutCallback(
        "ensemble", ratio=1, horizon=1, reward=lambda obs, action, _: obs[:, 0] + 100 * action[:, 0], **SMALL
    )
    model = tiny(SAC, envs)
    batch = last_sample(model, callback, steps=48)
    obs, action = envs.unnormalize_obs(batch.observations.numpy()), model.policy.unscale_action(batch.actions.numpy())
    np.testing.assert_allclose(batch.rewards[:, 0], obs[:, 0] + 100 * action[:, 0], atol=1e-3)


def test_imagined_n_step_returns_stay_inside_their_rollout():
    callback = marked(ratio=1, horizon=4, termination=lambda obs, *_: obs[:, 0] > 99, rollout_options={"cut": False})
    last_sample(tiny(DQN, clocks(DQN), n_steps=3, gamma=0.5), callback, steps=48)
    buffer = callback._imagination.rows.buffer
    batch = buffer._get_samples(np.arange(4, 8))
    assert batch.rewards.flatten().tolist() == [-7 * 1.75, -7 * 1.75, -7 * 1.5, -7]
    assert batch.discounts.flatten().tolist() == [0.125, 0.125, 0.25, 0.5]
    assert not batch.dones.any()
    np.testing.assert_array_equal(buffer.observations[5:8], buffer.next_observations[4:7])


@pytest.mark.parametrize("algorithm", [DQN, SAC])
def test_a_seed_repeats_a_run_and_ratio_zero_changes_nothing(algorithm):
    def trained(callback):
        return tiny(algorithm, clocks(algorithm)).learn(48, callback=callback)

    assert same_policy(trained(marked()), trained(marked()))
    assert same_policy(trained(marked(ratio=0)), trained(None))
    assert not same_policy(trained(marked()), trained(None))


def test_after_an_interrupt_training_goes_on_without_us():
    class Interrupts(Samples):
        def _on_rollout_end(self):
            if self.num_timesteps > 30:
                raise KeyboardInterrupt

    model = tiny(DQN, clocks(DQN))
    with pytest.raises(KeyboardInterrupt):
        model.learn(48, callback=[marked(), Interrupts()])
    assert (last_sample(model, steps=8).rewards == 1).all()


def test_a_new_callback_learns_from_a_filled_buffer_and_a_copy_keeps_its_model():
    model, callback = tiny(DQN, clocks(DQN)).learn(48), RolloutCallback("mlp", holdout=0, **SMALL)
    model.learn(8, callback=callback, reset_num_timesteps=False)
    for each in (callback, copy.deepcopy(callback), pickle.loads(pickle.dumps(callback))):
        assert (len(each.world_model.dynamics.pool.rows), each.world_model.queued) == (48, 8)


@pytest.mark.parametrize("algorithm", [DQN, SAC])
def test_many_short_calls_are_one_run(algorithm):
    whole, callbacks = tiny(algorithm, clocks(algorithm), train_freq=1), [marked(), marked()]
    whole.learn(70, callbacks[0])
    pieces = tiny(algorithm, clocks(algorithm), train_freq=1)
    for _ in range(35):
        pieces.learn(1, callbacks[1], reset_num_timesteps=False)
    assert [callback.world_model.version for callback in callbacks] == [3, 3]
    assert same_policy(whole, pieces)


def test_steps_that_wait_for_an_update_are_saved_with_the_model(tmp_path):
    agent, callback = tiny(DQN, clocks(DQN), train_freq=1), RolloutCallback("mlp", holdout=0, **SMALL)
    agent.learn(30, callback)
    callback.world_model.save(tmp_path / "model.pt")
    model = WorldModel.load(tmp_path / "model.pt")
    agent.learn(10, RolloutCallback(model, update_every=20, n_rollouts=10), reset_num_timesteps=False)
    assert (model.version, len(model.dynamics.pool.rows), model.queued) == (2, 40, 0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tiny(PPO, Clock()).learn(10, callback=marked()), "inside a ModelVecEnv"),
        (lambda: DQN(env=Clock(), **thompson()).learn(10, callback=marked()), "mixed into a ThompsonBuffer"),
        (
            lambda: tiny(DQN, Noise(spaces.Discrete(3), spaces.Discrete(2))).learn(10, callback=marked()),
            "Box observations",
        ),
        (lambda: tiny(DQN, Clock()).learn(10, callback=RolloutCallback(drift())), "the model was made for"),
        (lambda: tiny(DQN, Clock()).learn(48, callback=[marked(), BonusCallback("e3b")]), "an episodic bonus cannot"),
        (
            lambda: tiny(DQN, Clock()).learn(
                48, callback=[BonusCallback(One, state=lambda obs, _: obs[:1], state_space=LINE), marked()]
            ),
            "no info to compute state=",
        ),
        (lambda: tiny(DQN, Clock(nan_at=5)).learn(48, callback=marked()), "next_obs of env 0 at step 5"),
        (lambda: tiny(DQN, Clock()).learn(1, marked(n_rollouts=10**7, horizon=9)), "would take over 1 GiB"),
        (lambda: RolloutCallback(ratio=2), "ratio cannot be 2"),
        (lambda: RolloutCallback(member=2), "its options are members.*holdout.*horizon"),
        (lambda: RolloutCallback(drift(), holdout=0.5), "has its own settings"),
        (lambda: ModelVecEnv(drift(), np.zeros((4, 3))), "starts has shape"),
        (lambda: learn_in_model(tiny(PPO, Clock()), Clock(), 10), "must be a ModelVecEnv"),
    ],
)
def test_what_cannot_work_is_refused(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
