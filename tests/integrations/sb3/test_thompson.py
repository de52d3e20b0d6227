"""Thompson policies on stock DQN: training, acting and saving."""

import copy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import QRDQN
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.vec_env import VecNormalize
from torch.nn.functional import smooth_l1_loss

from explore_plugins import Posterior, available
from explore_plugins.integrations.sb3 import BonusCallback, ThompsonPolicy, thompson
from tests.helpers import QUICK, RAW, Clock, Formula, Noise, PaysFormula, clocks, same_policy

POSTERIORS = available("posterior")
IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)


def agent(posterior="bootstrap", env=None, dqn=None, net_arch=(8, 8), **keywords):
    settings = {"seed": 0, "learning_starts": 10, "buffer_size": 200, "target_update_interval": 40, "device": "cpu"}
    keywords.setdefault("tune_dqn", False)
    keywords.setdefault("policy_kwargs", {"net_arch": list(net_arch)})
    return DQN(env=env or clocks(DQN), **settings | (dqn or {}), **thompson(posterior, **keywords))


def gradients_of_one_step(model, size=32):
    """The gradients that DQN.train() computes, and the slots and envs that it sampled."""
    model.max_grad_norm = np.inf
    model.policy.optimizer.step = lambda: None
    np.random.seed(1)
    model.train(1, size)
    np.random.seed(1)
    buffer = model.replay_buffer
    picked = np.random.randint(0, buffer.size(), size), np.random.randint(0, buffer.n_envs, size)
    gradients = {name: p.grad.clone() for name, p in model.q_net.named_parameters() if p.requires_grad}
    model.q_net.zero_grad()
    return gradients, picked


def plain_head(heads, k, obs, trunk_share=1.0):
    """Head k alone, layer by layer."""
    x = heads.trunks[k if heads.separate else 0](obs)
    x = trunk_share * x + (1 - trunk_share) * x.detach()
    net = heads.heads
    own = slice(k * net.width, (k + 1) * net.width)
    x = x @ net.first_weight[:, own] + net.first_bias[own]
    for layer in net.later:
        x = x.relu() @ layer.weight[k] + layer.bias[k]
    return x


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior_scale": 3},
        {"mask_prob": 0.5, "prior_scale": 0},
        {"shared_layers": 1, "mask_prob": 0.5},
        {"shared_layers": 2, "normalize_gradient": False},
        {"separate": True, "double": False},
    ],
    ids=str,
)
def test_gradients_equal_a_plain_per_head_loop(options):
    model = agent(n_heads=4, dqn={"gamma": 0.9, "learning_rate": 0.05}, scale_rewards=False, **options).learn(110)
    ours, picked = gradients_of_one_step(model)
    buffer, online, target = model.replay_buffer, model.q_net.posterior, model.q_net_target.posterior
    stores = buffer.observations, buffer.actions, buffer.rewards, buffer.next_observations, buffer.masks
    obs, action, reward, next_obs, mask = (torch.tensor(store[picked]) for store in stores)
    goes_on = torch.tensor(1 - buffer.dones[picked] * (1 - buffer.timeouts[picked]))
    share = 1 / 4 if options.get("normalize_gradient", True) else 1

    def q(network, k, x):
        factor = online.scale.factor if online.scale else online.prior_scale
        prior = factor * plain_head(online.prior, k, x) if online.prior else 0
        return plain_head(network.learned, k, x, share) + prior

    for k in range(4):
        with torch.no_grad():
            best = q(online if options.get("double", True) else target, k, next_obs).argmax(1, keepdim=True)
            goal = reward + 0.9 * goes_on * q(target, k, next_obs).gather(1, best)[:, 0]
        kept = mask[:, k]
        (
            smooth_l1_loss(q(online, k, obs).gather(1, action)[kept, 0], goal[kept], reduction="sum") / (4 * 32)
        ).backward()
    expected = {name: p.grad for name, p in model.q_net.named_parameters() if p.requires_grad}
    torch.testing.assert_close(ours, expected, atol=1e-6, rtol=1e-4)


def test_a_masked_out_head_gets_no_gradient_and_empty_masks_do_no_harm():
    model = agent(n_heads=3, mask_prob=0.5, net_arch=[8]).learn(60)
    model.replay_buffer.masks[..., 1] = False
    last = gradients_of_one_step(model)[0]["posterior.learned.heads.later.0.weight"]
    assert [bool(head.any()) for head in last] == [True, False, True]
    model.replay_buffer.masks[:] = False
    assert not any(gradient.any() for gradient in gradients_of_one_step(model)[0].values())


def test_masks_are_drawn_once_and_independently():
    model = agent(n_heads=20, mask_prob=0.3).learn(100)
    masks = model.replay_buffer.masks[:50].copy()
    model.learn(50, reset_num_timesteps=False)
    np.testing.assert_array_equal(model.replay_buffer.masks[:50], masks)
    assert masks.mean() == pytest.approx(0.3, abs=0.04)
    assert len(np.unique(masks.reshape(100, 20), axis=0)) > 95


def test_every_head_is_trained_and_the_priors_never_are():
    model = agent(env=Noise(IMAGE, spaces.Discrete(2)), n_heads=3)
    before = copy.deepcopy(model.q_net.posterior)
    after = model.learn(30).q_net.posterior
    assert (before.learned.heads.later[0].weight != after.learned.heads.later[0].weight).flatten(1).any(1).all()
    assert not torch.equal(next(before.learned.trunks.parameters()), next(after.learned.trunks.parameters()))
    torch.testing.assert_close(before.prior.state_dict(), after.prior.state_dict(), atol=0, rtol=0)


def test_the_kl_term_of_bayes_reaches_the_gradient():
    model = agent("bayes", noise_sd=2.0, prior_sd=1.0).learn(60)
    posterior = model.q_net.posterior
    state = posterior.context.generator.get_state()
    with_kl, _ = gradients_of_one_step(model)
    posterior.penalty(64).backward()
    expected = {name: p.grad.clone() for name, p in model.q_net.named_parameters()}
    posterior.context.generator.set_state(state)
    posterior.noise_sd = 0
    without, _ = gradients_of_one_step(model)
    torch.testing.assert_close({name: with_kl[name] - without[name] for name in expected}, expected)


class Identifiable(Posterior):
    """Member k always takes action k."""

    def __init__(self, context):
        super().__init__(context, n_members=3)
        self.offset = torch.nn.Parameter(torch.zeros(()))

    def forward(self, obs):
        return torch.eye(3)[:, None].expand(3, len(obs), 3) + self.offset


def heads_by_episode(model, start=0):
    actions = model.replay_buffer.actions[start : model.replay_buffer.size(), :, 0]
    episodes = actions.T.reshape(actions.shape[1], -1, 5)
    assert (episodes == episodes[..., :1]).all(), "a head changed inside an episode"
    return episodes[..., 0]


@pytest.mark.parametrize("eval_envs", [1, 2, 3])
@pytest.mark.parametrize("deterministic", [False, True])
def test_a_head_never_changes_inside_an_episode_even_during_evaluation(eval_envs, deterministic):
    settings = {"learning_starts": 0, "gradient_steps": 0, "train_freq": 5}
    evaluation = EvalCallback(clocks(DQN, eval_envs), eval_freq=3, deterministic=deterministic, verbose=0)
    heads = heads_by_episode(agent(Identifiable, dqn=settings).learn(200, callback=evaluation))
    assert all(set(own) == {0, 1, 2} for own in heads)
    assert (heads[0] != heads[1]).any()
    np.testing.assert_array_equal(heads, heads_by_episode(agent(Identifiable, dqn=settings).learn(200)))


def test_a_callback_that_asks_about_the_current_observation_changes_no_head():
    class Asks(BaseCallback):
        def _on_step(self):
            return bool(self.model.predict(self.model._last_obs))

    settings = {"learning_starts": 0, "gradient_steps": 0, "train_freq": 5}
    runs = [heads_by_episode(agent(Identifiable, dqn=settings).learn(100, callback)) for callback in (Asks(), None)]
    np.testing.assert_array_equal(*runs)


def test_a_second_learn_draws_new_heads():
    model = agent(Identifiable, clocks(DQN, 20, length=99), {"learning_starts": 0, "train_freq": 2})
    actions = model.learn(40).learn(40).replay_buffer.actions
    assert (actions[0] == actions[1]).all()
    assert (actions[1] != actions[2]).any()


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_many_short_calls_are_one_run(posterior):
    whole = agent(posterior, n_steps=3).learn(48)
    pieces = agent(posterior, n_steps=3)
    while pieces.num_timesteps < 48:
        pieces.learn(1, reset_num_timesteps=False)
    assert same_policy(whole, pieces)


@pytest.mark.parametrize("by_set_env", [False, True])
def test_every_reset_between_short_calls_draws_new_heads(by_set_env):
    model = agent(Identifiable, clocks(DQN, 20, length=99), {"learning_starts": 0, "train_freq": 1})
    model.learn(1)
    if by_set_env:
        model.set_env(model.get_env())
    actions = model.learn(1, reset_num_timesteps=not by_set_env).replay_buffer.actions
    assert (actions[0] != actions[1]).any()


def test_an_episode_that_never_ends_gets_a_new_head_every_five_horizons():
    settings = {"learning_starts": 0, "gradient_steps": 0, "gamma": 0.9, "buffer_size": 1_600}
    actions = agent(Identifiable, clocks(DQN, 8, length=-1), settings).learn(1_600).replay_buffer.actions[..., 0]
    changes = np.flatnonzero(np.diff(actions, axis=0).any(1)) + 1
    assert changes.tolist() == [50, 100, 150]


def test_successors_do_not_move_batch_statistics():
    class Normed(Identifiable):
        def __init__(self, context):
            super().__init__(context)
            self.norm = torch.nn.BatchNorm1d(3)

        def forward(self, obs):
            return super().forward(obs) + self.norm(obs)

    model = agent(Normed).learn(60)
    assert model.q_net.posterior.norm.num_batches_tracked == model._n_updates


def test_without_a_seed_the_global_one_repeats_the_networks():
    def unseeded():
        torch.manual_seed(3)
        return agent(dqn={"seed": None})

    assert same_policy(unseeded(), unseeded())
    assert all(map(torch.is_tensor, unseeded().policy.state_dict().values()))


def test_bayes_keeps_one_weight_sample_an_episode():
    class Draws(BaseCallback):
        def _on_step(self):
            seen.append(self.model.policy._training_draws.draws[:, 0].clone())
            return True

    seen = []
    agent("bayes", dqn={"learning_starts": 0, "train_freq": 5}).learn(60, callback=Draws())
    episodes = torch.stack(seen).T.reshape(12, 5)
    assert (episodes == episodes[:, :1]).all()
    assert len(episodes.unique()) == 12


def test_outside_training_a_head_lasts_until_episode_start():
    model, obs = agent(Identifiable), np.zeros((30, 3), np.float32)
    first = model.predict(obs)[0]
    np.testing.assert_array_equal(model.predict(obs)[0], first)
    second = model.predict(obs, episode_start=np.arange(30) >= 10)[0]
    np.testing.assert_array_equal(second[:10], first[:10])
    assert (second[10:] != first[10:]).any()


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_vote_disagreement_and_plain_q_values(posterior):
    model = agent(posterior).learn(64, log_interval=None)
    obs = np.random.default_rng(0).normal(size=(50, 3)).astype(np.float32)
    values = model.policy.q_values(obs)
    for row, action in enumerate(model.predict(obs, deterministic=True)[0]):
        votes = np.bincount(values[:, row].argmax(-1), minlength=3)
        assert action == max(range(3), key=lambda a: (votes[a], values[:, row, a].mean()))
    np.testing.assert_allclose(model.policy.disagreement(obs), values.std(0).mean(-1), 1e-5)
    assert model.policy.disagreement(obs[0]).shape == model.predict(obs[0])[0].shape == ()
    np.testing.assert_allclose(model.q_net(torch.tensor(obs)).detach(), values.mean(0), atol=1e-5)
    assert model.logger.name_to_value["explore/disagreement"] > 0


@pytest.mark.parametrize("posterior", POSTERIORS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4),
        IMAGE,
        spaces.Box(0, 255, (7, 7, 3), np.uint8),
        spaces.Dict(picture=IMAGE, x=spaces.Box(0, 1, (2,)), n=spaces.Discrete(3)),
    ],
)
def test_trains_on_any_observation_with_n_step_returns_and_a_bonus(posterior, space, tmp_path):
    model = agent(posterior, Noise(space, spaces.Discrete(2)), n_steps=3)
    before = copy.deepcopy(model.policy)
    model.learn(24, callback=BonusCallback("vime", **QUICK))
    assert type(model) is DQN
    assert all(parameter.isfinite().all() for parameter in model.policy.parameters())
    assert not torch.equal(*(torch.tensor(p.parameters_to_vector()) for p in (before, model.policy)))
    model.save_replay_buffer(tmp_path / "buffer.pkl")
    model.load_replay_buffer(tmp_path / "buffer.pkl")
    assert model.replay_buffer.sample(4).rewards.shape == (
        4 * (model.replay_buffer.members + model.replay_buffer.n_unrewarded),
        1,
    )


def test_images_get_the_papers_network():
    atari = Noise(spaces.Box(0, 255, (4, 84, 84), np.uint8), spaces.Discrete(6))
    heads = agent(env=atari, policy_kwargs={}, n_heads=2, prior_scale=0).q_net.posterior.learned
    assert [p.shape[0] for p in heads.trunks.parameters() if p.ndim == 4] == [32, 64, 64]
    assert heads.heads.first_weight.shape == (3136, 2 * 512)
    assert heads.heads.later[0].weight.shape == (2, 512, 6)


@pytest.mark.parametrize("normalize", [False, True])
def test_n_step_samples_equal_sb3s_with_the_algorithms_gamma(normalize):
    envs = VecNormalize(clocks(DQN, wrapper=PaysFormula)) if normalize else clocks(DQN, wrapper=PaysFormula)
    model = agent(env=envs, n_heads=2, n_steps=3, scale_rewards=False, dqn={"gamma": 0.7, "buffer_size": 50}).learn(64)
    stock = NStepReplayBuffer(50, envs.observation_space, envs.action_space, "cpu", 2, n_steps=3, gamma=0.7)
    vars(stock).update({key: value for key, value in vars(model.replay_buffer).items() if key != "gamma"})
    samples = []
    for buffer in (model.replay_buffer, stock):
        np.random.seed(0)
        samples.append(buffer.sample(100, model.get_vec_normalize_env()))
    ours, theirs = samples
    for field in ("actions", "dones", "rewards", "discounts"):
        torch.testing.assert_close(getattr(ours, field), getattr(theirs, field).repeat(2, 1), check_dtype=False)
    torch.testing.assert_close(ours.observations.obs, theirs.observations)
    torch.testing.assert_close(ours.next_observations.obs, theirs.next_observations)


def test_an_n_step_return_stops_at_the_reset_of_a_second_learn():
    batch = agent(env=Clock(length=99), n_steps=3, n_heads=1).learn(8).learn(8).replay_buffer.sample(200)
    assert (batch.next_observations.obs[:, 0] > batch.observations.obs[:, 0]).all()
    assert not batch.dones.any()


@pytest.mark.parametrize("n_steps", [1, 3])
def test_learns_from_a_bonus_as_if_the_env_paid(n_steps):
    ours = agent(n_steps=n_steps, mask_prob=0.5).learn(80, callback=BonusCallback(Formula, **RAW))
    assert same_policy(
        ours, agent(env=clocks(DQN, wrapper=PaysFormula), n_steps=n_steps, mask_prob=0.5).learn(80), 1e-4
    )


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_the_seed_repeats_a_run_and_one_set_of_keywords_serves_many(posterior):
    keywords = thompson(posterior, policy_kwargs={"net_arch": [8]})
    assert list(keywords) == [
        *("policy", "policy_kwargs", "replay_buffer_class", "replay_buffer_kwargs"),
        *("exploration_initial_eps", "exploration_final_eps"),
    ]
    a, b, other = (DQN(env=clocks(DQN), seed=s, learning_starts=10, **keywords).learn(60) for s in (0, 0, 1))
    assert same_policy(a, b)
    assert not same_policy(a, other)


@pytest.mark.parametrize("posterior", POSTERIORS)
def test_model_and_policy_load_as_they_were_saved(posterior, tmp_path):
    model, obs = agent(posterior).learn(60), np.ones((4, 3), np.float32)
    model.save(tmp_path / "model.zip")
    model.policy.save(tmp_path / "policy.pt")
    assert same_policy(DQN.load(tmp_path / "model.zip", device="cpu"), model)
    for policy in (ThompsonPolicy.load(tmp_path / "policy.pt", "cpu"), copy.deepcopy(model.policy)):
        np.testing.assert_array_equal(policy.q_values(obs), model.policy.q_values(obs))
        assert policy.predict(obs)[0].shape == (4,)


def test_a_policys_file_runs_no_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save({"data": Payload(), "state_dict": {}}, tmp_path / "policy.pt")
    with pytest.raises(ValueError, match=r"would run the code of .*pathlib"):
        ThompsonPolicy.load(tmp_path / "policy.pt")
    assert not (tmp_path / "ran").exists()


def test_a_policy_loads_with_stock_classes_and_with_those_that_are_trusted(tmp_path):
    space = spaces.Dict(image=IMAGE, flags=spaces.MultiBinary(2), place=spaces.MultiDiscrete([2, 3]))
    stock = {"activation_fn": torch.nn.Tanh, "optimizer_class": torch.optim.RMSprop, "net_arch": [4]}
    policy = agent(env=Noise(space, spaces.Discrete(2)), policy_kwargs=stock, n_heads=2).policy
    policy.save(tmp_path / "policy.pt")
    loaded = ThompsonPolicy.load(tmp_path / "policy.pt", "cpu")
    obs = loaded.observation_space.sample()
    np.testing.assert_array_equal(loaded.q_values(obs), policy.q_values(obs))

    agent(Identifiable).policy.save(tmp_path / "own.pt")
    with pytest.raises(ValueError, match=r"test_thompson.Identifiable.*trusted="):
        ThompsonPolicy.load(tmp_path / "own.pt")
    assert ThompsonPolicy.load(tmp_path / "own.pt", trusted=[Identifiable]).q_values(np.zeros(3)).shape == (3, 3)


def test_heads_go_on_changing_after_a_model_and_its_buffer_are_loaded(tmp_path):
    model = agent(Identifiable, dqn={"learning_starts": 0, "train_freq": 5}).learn(40)
    model.save(tmp_path / "model.zip")
    model.save_replay_buffer(tmp_path / "buffer.pkl")
    loaded = DQN.load(tmp_path / "model.zip", clocks(DQN), device="cpu")
    loaded.load_replay_buffer(tmp_path / "buffer.pkl")
    loaded.learn(150, reset_num_timesteps=False)
    assert all(set(own) == {0, 1, 2} for own in heads_by_episode(loaded, start=20))
    np.testing.assert_array_equal(loaded.replay_buffer.masks[:20], model.replay_buffer.masks[:20])


def test_a_buffer_from_another_kind_of_model_is_refused():
    model = agent(dqn={"learning_starts": 0})
    model.replay_buffer = agent(n_heads=3).replay_buffer
    with pytest.raises(ValueError, match=r"\(3, 1.0, 1\), and the model \(10, 1.0, 1\)"):
        model.learn(10)
    model.replay_buffer = agent(n_steps=3).learn(10).replay_buffer
    with pytest.raises(ValueError, match="n_steps"):
        model.train(1)
    model.replay_buffer = agent(env=Clock()).learn(10).replay_buffer
    with pytest.raises(ValueError, match="is of 1 envs, and the model has 2"):
        model.train(1)
    model.replay_buffer = ReplayBuffer(10, model.observation_space, model.action_space, n_envs=2)
    with pytest.raises(TypeError, match="cannot train from a ReplayBuffer"):
        model.learn(10)


@pytest.mark.filterwarnings("ignore:`n_steps=3` is ignored")
@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: QRDQN(env=Clock(), **thompson()), "serves DQN, not QRDQN"),
        (lambda: agent(dqn={"n_steps": 3}), r"write thompson\(..., n_steps=n\)"),
        (lambda: agent(dqn={"optimize_memory_usage": True}), "drop optimize_memory_usage"),
        (lambda: agent(env=Noise(IMAGE, spaces.Discrete(3, start=1))), "start at 0"),
        (lambda: agent(separate=True, shared_layers=1), "share no layers"),
        (lambda: agent(shared_layers=3), "net_arch has only 2 layers"),
        (lambda: agent(mask_prob=0), "'mask_prob' of posterior 'bootstrap' cannot be 0"),
        (lambda: agent(heads=3), "its options are n_heads"),
        (lambda: thompson(net_arch=[8]), "net_arch goes inside policy_kwargs"),
        (lambda: copy.deepcopy(agent().policy).set_training_mode(True), "belongs to no DQN"),
        (lambda: agent("vime"), "unknown posterior 'vime'; choose from bayes, bootstrap"),
        (lambda: DQN(thompson()["policy"], Clock(), policy_kwargs=thompson()["policy_kwargs"]), "every keyword"),
    ],
)
def test_what_cannot_work_raises_at_construction(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_model_that_named_no_posterior_keeps_the_one_that_it_got(monkeypatch, tmp_path):
    DQN(env="CartPole-v1", **thompson() | {"policy_kwargs": {}}).save(tmp_path / "model.zip")
    monkeypatch.setitem(ThompsonPolicy.__init__.__kwdefaults__, "posterior", "bayes")
    assert type(DQN.load(tmp_path / "model.zip").policy.q_net.posterior).__name__ == "Hypermodel"


def test_a_nan_observation_raises_at_once():
    with pytest.raises(ValueError, match="next_obs of env 0 at step 7"):
        agent(env=Clock(nan_at=7)).learn(50)


def test_deep_sea_10_is_solved_where_plain_dqn_fails():
    def share_of_successes(**keywords):
        settings = {"learning_rate": 1e-2, "batch_size": 128, "train_freq": 10, "target_update_interval": 10}
        env = gym.make("Explore/DeepSea-v0", size=10)
        return np.mean(DQN(env=env, seed=0, device="cpu", **settings, **keywords).learn(7_000).ep_success_buffer)

    assert share_of_successes(**thompson("bootstrap", policy_kwargs={"net_arch": [20]})) > 0.8
    assert share_of_successes(policy="MlpPolicy", policy_kwargs={"net_arch": [20]}) < 0.1
