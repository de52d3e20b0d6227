"""A bonus in the actor's objective, against the algorithms' losses written out in full."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import TQC, CrossQ
from sb3_contrib.common.utils import quantile_huber_loss
from stable_baselines3 import DDPG, SAC, TD3
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from torch.distributions import Normal

from explore_plugins import Explorer
from explore_plugins.data.replay_buffers import stretch_lengths
from explore_plugins.integrations.sb3 import BonusCallback, RolloutCallback
from explore_plugins.testing.harness import same
from explore_plugins.weights.action_critic import ActionCritic
from tests.helpers import Clock, Noise, explorer, same_policy

ROWS = 16
NOISE = torch.linspace(-1.5, 1.5, 2 * ROWS).view(ROWS, 2)
SMALL_MODEL = {"hidden": (8,), "batch_size": 8}


class Drift(gym.Env):
    """A point that the action pushes, far from the origin. It pays ``reward`` at every seventh step."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))
    action_space = spaces.Box(np.float32([-1, 0]), np.float32([3, 0.5]))

    def __init__(self, reward=0.0):
        self.reward = reward

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        self.place = self.np_random.normal(20, 3, 2).astype(np.float32)
        return self.place, {}

    def step(self, action):
        self.t += 1
        self.place = self.place + np.sin(action)
        return self.place, self.reward * (self.t % 7 == 0), self.t == 15, False, {}


def agent(algorithm=SAC, env=None, **keywords):
    policy_kwargs = {"net_arch": [8]} | ({"batch_norm": False} if algorithm is CrossQ else {})
    settings = {"learning_starts": 20, "batch_size": ROWS, "buffer_size": 200, "train_freq": 10, "gradient_steps": 1}
    if algorithm in (TD3, CrossQ):
        settings["policy_delay"] = 1
    settings |= {"policy": "MlpPolicy", "policy_kwargs": policy_kwargs, "seed": 0, "device": "cpu"}
    return algorithm(env=env or Drift(), **settings | keywords)


def bonus(name="auto", **keywords):
    options = SMALL_MODEL if name == "max-info" else {"critic": True}
    return BonusCallback(name, update_every=30, **options | keywords)


class LastUpdate(BaseCallback):
    """Keeps the last update's batch, and the gradients that its optimizers are given. It moves no weight."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.monkeypatch = monkeypatch
        self.gradients = {}

    def _on_step(self):
        return True

    def _on_rollout_end(self):
        model = self.model
        if model.num_timesteps < model._total_timesteps:
            return
        self.batch = model.replay_buffer.sample(ROWS, env=model.get_vec_normalize_env())
        self.monkeypatch.setattr(model.replay_buffer, "sample", lambda *_, **__: self.batch)
        self.monkeypatch.setattr(Normal, "rsample", lambda normal: normal.loc + normal.scale * NOISE)
        model.lr_schedule = lambda _: 0.0
        model.tau = 0.0
        for name in ("actor", "critic"):
            network = getattr(model, name)
            network.optimizer.register_step_pre_hook(lambda *_, name=name, network=network: self._keep(name, network))

    def _keep(self, name, network):
        self.gradients[name] = torch.cat([each.grad.flatten() for each in network.parameters()])


def gradient(loss, network):
    return torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(network.parameters()))])


def task_value(model, obs, action):
    values = model.critic(obs, action)
    if isinstance(model, TQC):
        return values.mean((1, 2))
    if isinstance(model, TD3):
        return values[0][:, 0]
    return torch.cat(values, 1).amin(1)


def bonus_value(subject, obs, action):
    critic = subject.action_critic()
    if subject.description != "max-info":
        return critic(obs, action)
    ensemble = subject.scorer.bonus.model
    units = ensemble.units
    members = ensemble.network((torch.cat([obs, action], 1) - units.mean[:4]) / units.scale[:4])[..., :2]
    gain = torch.log(1 + members.var(0, correction=0) / 1e-6).mean(1)
    successor = obs + units.mean[4:] + units.scale[4:] * members.mean(0)
    return gain / critic.score_sd + critic(successor, action.detach())


def mean_slope(values, action):
    return torch.autograd.grad(values.sum(), action, retain_graph=True)[0].norm(dim=1).mean()


@pytest.mark.parametrize(
    ("algorithm", "name", "reward", "keywords"),
    [
        (SAC, "max-info", 0, {}),
        (SAC, "auto", 1, {"ent_coef": 1e-4, "n_steps": 3}),
        (TQC, "auto", 0, {"ent_coef": 1e-4}),
        (CrossQ, "auto", 1, {}),
        (TD3, "max-info", 1, {}),
    ],
)
def test_the_gradients_are_those_of_the_losses_written_out(algorithm, name, reward, keywords, monkeypatch):
    envs = VecNormalize(make_vec_env(lambda: Drift(reward)))
    model = agent(algorithm, envs, **keywords)
    callback = bonus(name, budget=10**6, weight_options={"strength": 2})
    last = LastUpdate(monkeypatch)
    model.learn(60, [callback, last])
    batch = last.batch
    obs = batch.observations

    alpha = log_prob = 0.0
    if algorithm is TD3:
        action = model.actor(obs)
    else:
        alpha = keywords.get("ent_coef") or model.log_ent_coef.exp().item()
        action, log_prob = model.actor.action_log_prob(obs)
    raw_obs = obs * torch.tensor(np.sqrt(envs.obs_rms.var)).float() + torch.tensor(envs.obs_rms.mean).float()
    raw_action = torch.tensor([1, 0.25]) + torch.tensor([2, 0.25]) * action
    task = task_value(model, obs, action)
    novelty = bonus_value(callback.explorer, raw_obs, raw_action)
    slope = max(mean_slope(task, action) * (2 if reward else 8), 3 * alpha * 2**0.5)
    beta = slope / mean_slope(novelty, action)
    expected = gradient((alpha * log_prob - task - beta * novelty).mean(), model.actor)
    torch.testing.assert_close(last.gradients["actor"], expected, rtol=1e-3, atol=1e-3 * expected.abs().max())

    if algorithm is TD3:  # whose critic is left alone
        return
    with torch.no_grad():
        bootstrap = model.critic if algorithm is CrossQ else model.critic_target
        ahead = bootstrap(batch.next_observations, model.actor(batch.next_observations))
        discounts = (1 - batch.dones) * (model.gamma if batch.discounts is None else batch.discounts)
    values = model.critic(obs, batch.actions)
    if algorithm is TQC:
        targets = batch.rewards + discounts * ahead.flatten(1).sort().values[:, :-4]
        loss = quantile_huber_loss(values, targets[:, None], sum_over_quantiles=False)
    else:
        targets = batch.rewards + discounts * torch.minimum(*ahead)
        loss = sum((each - targets).square().mean() for each in values) / 2
    torch.testing.assert_close(last.gradients["critic"], gradient(loss, model.critic), rtol=1e-3, atol=1e-5)


def test_the_bonus_critic_finds_the_values_of_value_iteration():
    # Four states in a row, of which the last leads to itself. The second action is deadly.
    scores = np.array([1.0, 0.0, 2.0, 5.0])
    ahead = np.array([1, 2, 3, 3])
    standard = (scores[ahead] - scores[ahead].mean()) / scores[ahead].std()
    discount = 0.99**69  # a half
    onward = np.zeros(4)
    for _ in range(50):
        worth = 69 * standard + onward[ahead]
        onward = discount * worth

    critic = ActionCritic.beside(explorer("frontier", spaces.Box(0, 1, (4,)), spaces.Box(0, 1, (1,))).scorer.context)
    state = torch.arange(128) % 4
    dies = torch.arange(128) >= 64
    start = torch.eye(4)[state], dies[:, None].float()
    end = torch.eye(4)[ahead][state], torch.zeros(128, 1)
    for _ in range(250):
        critic.learn(start, end, torch.tensor(scores[ahead]).float()[state], dies, torch.full((128,), 69))
    with torch.no_grad():
        np.testing.assert_allclose(critic(torch.eye(4), torch.zeros(4, 1)), onward, atol=2)
        np.testing.assert_allclose(critic(torch.eye(4), torch.ones(4, 1)), discount * worth.min(), atol=2)


def test_a_stretch_stops_with_its_episode_and_at_the_latest_step():
    buffer = ReplayBuffer(16, Drift.observation_space, Drift.action_space, n_envs=2)
    for step in range(11):  # so slots 0 to 2 are the latest
        buffer.add(*np.zeros((3, 2, 2)), np.zeros(2), np.array([step == 5, False]), [{}, {}])
    lengths = [stretch_lengths(buffer, np.arange(8), np.full(8, env), most=4).tolist() for env in (0, 1)]
    assert lengths == [[3, 2, 1, 3, 2, 1, 4, 4], [3, 2, 1, 4, 4, 4, 4, 4]]


def has_steered(callback):
    return callback.explorer.state_dict()["content"]["action_critic"] is not None


class Rewards(BaseCallback):
    def _on_step(self):
        return True

    def _on_rollout_end(self):
        self.sampled = self.model.replay_buffer.sample(ROWS).rewards


class OwnBuffer(ReplayBuffer):
    pass


class OwnSAC(SAC):
    def train(self, *args, **keywords):
        super().train(*args, **keywords)


@pytest.mark.parametrize(
    ("algorithm", "settings", "keywords", "steers"),
    [
        (DDPG, {}, {}, True),
        (SAC, {"use_sde": True}, {}, True),
        (SAC, {}, {"name": "auto", "critic": None}, False),
        (SAC, {}, {"critic": False}, False),
        (SAC, {}, {"weight": 0.3}, False),
        (SAC, {}, {"state": lambda obs, info: obs, "state_space": Drift.observation_space}, False),
        (SAC, {"replay_buffer_class": OwnBuffer}, {}, False),
        (OwnSAC, {}, {}, False),
    ],
)
def test_the_bonus_reaches_the_actor_or_the_rewards_and_never_both(algorithm, settings, keywords, steers):
    callback = bonus(**{"name": "max-info"} | keywords)
    rewards = Rewards()
    agent(algorithm, **settings).learn(50, [callback, rewards])
    assert has_steered(callback) == steers
    assert bool(rewards.sampled.any()) != steers


@pytest.mark.parametrize(
    ("algorithm", "keywords"),
    [(OwnSAC, {}), (SAC, {"name": "rnd"}), (SAC, {"weight": 0.3}), (SAC, {"critic_options": {"gamma": 0.9}})],
)
def test_a_critic_that_cannot_steer_is_refused(algorithm, keywords):
    with pytest.raises(ValueError, match=r"[dD]rop critic"):
        agent(algorithm).learn(1, bonus(**keywords))


def test_a_dict_of_observations_steers_by_its_chosen_parts():
    space = spaces.Dict({"place": spaces.Box(-1, 1, (2,)), "room": spaces.Discrete(3), "rest": spaces.Box(0, 1, (5,))})
    envs = VecNormalize(make_vec_env(lambda: Noise(space, Drift.action_space), 2), norm_obs_keys=["place"])
    callback = bonus(obs_keys=["place", "room"])
    agent(env=envs, policy="MultiInputPolicy").learn(60, callback)
    assert callback.explorer.action_critic().units.mean[2:5].sum() == pytest.approx(1)


@pytest.mark.weight_may_rest
@pytest.mark.parametrize(
    ("env", "keywords"), [(Clock(continuous=True), {}), (Drift(), {"weight_options": {"strength": 0}})]
)
def test_a_dense_task_or_no_strength_trains_as_if_there_were_no_bonus(env, keywords):
    runs = [agent(env=copy.deepcopy(env)).learn(60, each) for each in (bonus(**keywords), None)]
    assert same_policy(*runs)


@pytest.mark.weight_may_rest
@pytest.mark.parametrize(("paying", "rests"), [(range(0, 64, 3), True), ([9], False), (range(64, 128, 3), False)])
def test_only_a_common_reward_before_any_steering_puts_the_bonus_to_rest(paying, rests):
    rewards = iter(np.isin(np.arange(130), paying))
    callback = BonusCallback(critic=True, update_every=64, budget=10**6)
    agent(env=gym.wrappers.TransformReward(Drift(), lambda _: float(next(rewards))), gradient_steps=0).learn(
        130, callback
    )
    assert (callback.explorer.fade_reason == "return may be rising") == rests


def test_many_calls_with_a_new_callback_each_are_one_run(tmp_path):
    whole = bonus()
    model = agent().learn(110, whole)
    parts = agent().learn(60, bonus())
    parts.learn(50, second := bonus(), reset_num_timesteps=False)
    assert same_policy(model, parts)

    second.explorer.save(tmp_path / "explorer.pt")
    critics = (each.action_critic().state_dict() for each in (whole.explorer, Explorer.load(tmp_path / "explorer.pt")))
    assert same(*map(dict, critics))


def test_of_two_bonuses_the_first_that_can_steers():
    callbacks = [bonus(critic=None), bonus(), bonus("max-info")]
    agent().learn(50, callbacks)
    assert [has_steered(callback) for callback in callbacks] == [False, True, False]


@pytest.mark.parametrize("target", [-3.0, -1.0, 0.0, 0.5])
def test_the_least_slope_leaves_the_entropy_above_its_target(target):
    callback = bonus()
    model = agent(env=Clock(continuous=True), target_entropy=target).learn(1, callback)
    actions = torch.linspace(-1, 1, 2_001)
    best = torch.distributions.Categorical(
        logits=callback._steering._least_slope() * actions / model.log_ent_coef.exp()
    )
    assert best.entropy() + np.log(0.001) > target


class Interrupts(BaseCallback):
    def _on_step(self):
        if self.num_timesteps == 55:
            raise KeyboardInterrupt
        return True


def test_hooks_that_an_interruption_left_behind_do_nothing():
    models = []
    for remove in (False, True):
        model = agent()
        with pytest.raises(KeyboardInterrupt):
            model.learn(100, [callback := bonus(), Interrupts()])
        pickle.dumps(model.critic._forward_pre_hooks)
        if remove:
            callback._steering.detach()
        models.append(model.learn(20))
    assert same_policy(*models)


def test_max_info_steers_by_the_ensemble_of_the_rollouts():
    rollouts = RolloutCallback(update_every=25, n_rollouts=8, model_steps=2, ratio=0.5, **SMALL_MODEL)
    callback = bonus("max-info")
    agent().learn(60, [rollouts, callback])
    weights = (
        each.network.first_weight for each in (rollouts.world_model.dynamics, callback.explorer.scorer.bonus.model)
    )
    assert torch.equal(*weights)
    assert callback.explorer.action_critic().units.count
