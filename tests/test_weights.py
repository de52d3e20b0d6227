"""The weight "auto", fixed weights, and weights as plugins."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins import Explorer, Transitions, Weight
from explore_plugins.integrations.sb3 import BonusCallback, ExplorerCheckpointCallback
from explore_plugins.testing import ConformanceError, check
from explore_plugins.testing.harness import random_stream
from explore_plugins.weights.base import Experience
from explore_plugins.weights.episodes import EpisodeTally
from explore_plugins.weights.moments import RecentMoments
from explore_plugins.wrappers import VectorExplorationBonus

from .helpers import DATA, Formula, One, clocks, explorer, same_policy, tiny
from .test_replay import last_sample

LENGTH = 20


def episodes(reward, count=60, ends_after=LENGTH, seed=0):
    """One env's episodes. ``reward(step, action, rng)`` pays them, and one that ends early terminates."""
    rng = np.random.default_rng(seed)
    stream = random_stream(steps=count * ends_after, envs=1, seed=seed)
    steps = np.tile(np.arange(ends_after), count)
    last = (steps == ends_after - 1)[:, None]
    rewards = np.array([[reward(step, action[0], rng)] for step, action in zip(steps, stream.action, strict=True)])
    early = ends_after < LENGTH
    return replace(stream, reward=rewards, terminated=last & early, truncated=last & (not early))


def after(*phases, **keywords):
    subject = explorer(Formula, update_every=100, **keywords)
    for phase in phases:
        subject.observe(phase)
    return subject


NOTHING = episodes(lambda *_: 0.0)
GOAL = episodes(lambda step, *_: float(step == 9), ends_after=10)
TIME_COST = episodes(lambda *_: -1.0)


@pytest.mark.parametrize(
    ("before", "solved"),
    [
        (NOTHING, GOAL),
        (TIME_COST, episodes(lambda *_: -1.0, ends_after=10)),
        (episodes(lambda _, __, rng: -rng.uniform(4, 6)), episodes(lambda _, __, rng: -rng.uniform(0, 1))),
        (episodes(lambda *_: 1.0, ends_after=5), episodes(lambda *_: 1.0)),
    ],
    ids=["pays once at its goal", "costs until its goal", "only costs", "pays for staying alive"],
)
def test_the_bonus_gets_out_of_the_way_of_a_solved_task(before, solved):
    assert after(before, solved).metrics["fade_factor"] < 0.01


@pytest.mark.parametrize(
    "phases",
    [
        [NOTHING],
        [TIME_COST],
        [
            episodes(lambda _, action, __: -0.1 * action @ action),
            replace(stream := episodes(lambda _, action, __: -0.001 * action @ action), action=stream.action / 10),
        ],
        [episodes(lambda step, *_: -float(step == 4), ends_after=5), NOTHING],
        [TIME_COST, episodes(lambda step, *_: -5.0 if step == 4 else -1.0, ends_after=5)],
    ],
    ids=["nothing", "a cost for time", "learns to spare its motors", "learns not to die", "dies early"],
)
def test_saving_costs_is_no_progress(phases):
    assert after(*phases).metrics["fade_factor"] == 1


def test_the_strength_follows_the_share_of_episodes_that_succeed():
    half = Transitions.concatenate([part for _ in range(30) for part in (GOAL[:10], NOTHING[:LENGTH])])
    assert after(NOTHING, half).metrics["fade_factor"] == pytest.approx(0.25)


def one_in_twenty(rewarded):
    return Transitions.concatenate([part for _ in range(20) for part in (rewarded, NOTHING[: 19 * LENGTH])])


@pytest.mark.filterwarnings("ignore:The bonus has stopped falling")
def test_a_hard_reward_that_keeps_coming_withdraws_the_bonus_until_it_is_lost():
    search = [NOTHING] * 7
    lucky = one_in_twenty(episodes(lambda step, *_: float(step >= 10), count=1))
    subject = after(*search, lucky)
    assert subject.metrics["fade_factor"] == pytest.approx(0.95**2)  # not yet twice the search's steps
    for _ in range(3):
        subject.observe(lucky)
    assert subject.metrics["fade_factor"] == 0
    for _ in range(25):
        subject.observe(NOTHING)
    assert subject.metrics["fade_factor"] == 1


def test_an_easy_reward_or_a_goal_fades_the_bonus_by_progress_alone():
    easy = one_in_twenty(episodes(lambda step, *_: float(step >= 10), count=1))
    goals = one_in_twenty(episodes(lambda step, *_: float(step == LENGTH - 1), count=1))
    assert after(easy, easy).metrics["fade_factor"] == pytest.approx(0.95**2)
    assert after(*[NOTHING] * 7, *[goals] * 4).metrics["fade_factor"] == pytest.approx(0.95**2)


def test_a_reward_in_the_first_episode_is_easy_however_many_envs_there_are():
    stream = random_stream(steps=LENGTH, envs=1_000)
    never = np.zeros((LENGTH, 1_000), bool)
    rewards = never * 0.0
    rewards[-5:, :100] = 1
    subject = explorer(Formula, update_every=1_000)
    subject.observe(replace(stream, reward=rewards, terminated=never, truncated=never))
    assert subject.metrics["fade_factor"] == 1


def test_an_agent_that_has_lost_the_trail_keeps_its_bonus_to_the_end():
    subject = after(GOAL[:10], NOTHING)
    subject.engine.weighting.follow_budget(0, 100)
    subject.engine.weighting.follow_budget(99, 100)
    assert subject.weight == 0.03


def test_a_setback_on_a_dense_task_does_not_bring_the_bonus_back():
    mastered, fallen = episodes(lambda *_: 1.0), episodes(lambda *_: 1.0, ends_after=5)
    assert after(mastered, fallen).metrics["fade_factor"] == pytest.approx(0.7 * 0.5**2)


def test_a_reward_that_every_episode_earns_alike_does_not_switch_the_bonus_off():
    assert after(episodes(lambda *_: 1.0, ends_after=5)).weight == 0.03


@pytest.mark.parametrize("weight", ["auto", 0.3])
def test_the_number_of_envs_does_not_change_the_fade(weight):
    def final_size(n_envs):
        envs = VectorExplorationBonus(gym.make_vec("CartPole-v1", n_envs), Formula, weight=weight, **LOG_MEDIAN)
        obs, _ = envs.reset(seed=0)
        envs.action_space.seed(0)
        for step in range(4_096 // n_envs + 1_550):
            balancing = (obs @ [0.1, 0.5, 10, 2] > 0).astype(int)
            obs, *_ = envs.step(envs.action_space.sample() if step < 4_096 // n_envs else balancing)
        return envs.explorer.metrics["fade_factor"]

    assert final_size(8) == pytest.approx(final_size(64), abs=0.005)
    assert final_size(8) < 0.03


LOG_MEDIAN = {"normalizer": "log-median"}


@pytest.mark.parametrize("factor", [1e-3, 1e3])
@pytest.mark.parametrize("stream", [TIME_COST, GOAL, episodes(lambda _, __, rng: rng.normal())])
def test_the_bonus_scales_with_the_tasks_rewards(stream, factor):
    stream = Transitions.concatenate([stream[:200], NOTHING[:200], stream])
    plain, scaled = (after().observe(replace(stream, reward=stream.reward * each)) for each in (1, factor))
    assert plain.any()
    np.testing.assert_allclose(scaled, factor * plain, rtol=1e-3, atol=1e-7 * factor)


def scaled_clocks(algorithm, factor):
    def scaled(env):
        return gym.wrappers.TransformReward(env, lambda reward: factor * (1 + env.unwrapped.array[2]))

    return VecNormalize(clocks(algorithm, wrapper=scaled), epsilon=1e-30)


@pytest.mark.parametrize(("algorithm", "keywords"), [(PPO, {}), (PPO, {"critic": False}), (DQN, {})])
def test_under_norm_reward_the_rewards_units_do_not_change_a_run(algorithm, keywords):
    def trained(factor, *callbacks):
        envs = scaled_clocks(algorithm, factor)
        envs.ret_rms.count = 1e-30  # SB3's prior variance of 1 has units
        return tiny(algorithm, envs, learning_rate=0.01).learn(256, callback=list(callbacks))

    plain, scaled = (trained(factor, BonusCallback(Formula, update_every=16, **keywords)) for factor in (1, 1024))
    assert same_policy(plain, scaled, 1e-3)
    assert not same_policy(plain, trained(1), 1e-3)


def test_before_any_reward_a_replayed_bonus_is_in_the_learners_units():
    envs = VecNormalize(clocks(DQN, wrapper=lambda env: gym.wrappers.TransformReward(env, lambda _: 0.0), length=999))
    batch = last_sample(tiny(DQN, envs), BonusCallback(Formula, update_every=16))
    assert 0.01 < batch.rewards.std() < 0.06


@pytest.mark.parametrize(
    ("usual", "last", "is_death"), [(0, 0, True), (0, -1, True), (0, 1, False), (-1, -1, False), (-1, -50, True)]
)
def test_dying_costs_bonus_and_reaching_the_goal_does_not(usual, last, is_death):
    subject = after(episodes(lambda *_: float(usual)))
    step = replace(NOTHING[:1], reward=np.array([[float(last)]]))
    change = subject.bonus(replace(step, terminated=~step.terminated)) - subject.bonus(step)
    assert change.item() < -10 * subject.weight if is_death else change.item() == 0


def test_dying_costs_less_where_it_is_common():
    def cost(stream):
        subject, step = after(stream), NOTHING[:1]
        return (subject.bonus(step) - subject.bonus(replace(step, terminated=~step.terminated))).item() / subject.weight

    assert (cost(episodes(lambda *_: 0.0, ends_after=5)), cost(NOTHING)) == pytest.approx((10, 30))


@given(st.integers(0, 1_000), st.lists(st.integers(1, 119), max_size=5, unique=True))
def test_episodes_equal_those_of_a_plain_loop(seed, cuts):
    rng = np.random.default_rng(seed)
    env, reward = rng.integers(3, size=120), rng.normal(size=120)
    terminated, truncated, restarted = rng.random((3, 120)) < 0.08
    expected, running = [], {}
    for row in range(120):
        total, length = (0, 0) if restarted[row] else running.get(env[row], (0, 0))
        running[env[row]] = total + reward[row], length + 1
        if terminated[row] or truncated[row]:
            expected.append(running.pop(env[row]))
    tally, found = EpisodeTally(), []
    for rows in np.split(np.arange(120), sorted(cuts)):
        flags = terminated[rows], truncated[rows], restarted[rows]
        found += zip(*tally.add(Experience(env[rows], None, reward[rows], *flags, None))[:2], strict=True)
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_recent_moments_are_exact_within_their_span():
    values, moments = np.random.default_rng(0).normal(5, 3, 100), RecentMoments(100)
    for part in np.split(values, [1, 30]):
        moments.update(part)
    assert (moments.mean, moments.sd) == pytest.approx((values.mean(), values.std()))


def test_the_bonus_tapers_within_each_learn_and_comes_back_after_it(tmp_path):
    callback = BonusCallback(Formula, update_every=16)
    saver = ExplorerCheckpointCallback(callback, 160, tmp_path)
    model = tiny(PPO, scaled_clocks(PPO, 1)).learn(320, [callback, saver])
    assert callback.explorer.metrics["weight"] == 0 < callback.explorer.weight
    assert Explorer.load(tmp_path / "rl_model_explorer_320_steps.pt", bonus=Formula).weight > 0
    model.learn(32, callback, reset_num_timesteps=False)
    assert callback.explorer.metrics["weight"] > 0


def test_a_goal_that_ends_a_dense_cost_is_no_death():
    subject = after(episodes(lambda _, __, rng: -rng.random()))
    assert subject.bonus(replace(NOTHING[:1], terminated=np.ones((1, 1), bool))) == subject.bonus(NOTHING[:1])


def test_until_an_episode_ends_a_task_is_judged_by_stretches_which_are_then_forgotten():
    endless = replace(TIME_COST, truncated=TIME_COST.terminated)
    subject = after(
        *[endless] * 4, replace(endless, reward=endless.reward / 2), *[replace(endless, reward=0 * endless.reward)] * 3
    )
    assert 0 < subject.metrics["task_progress"] < 1
    subject.observe(NOTHING[:100])
    assert subject.engine.diagnostics.task.worst_return == -4.5 * len(endless.reward)


def test_a_chosen_normalizer_keeps_its_meaning():
    assert explorer(normalizer="median").weight == explorer(normalizer="max-decay").weight == 0.3
    assert explorer(normalizer="median", weight="auto").weight == explorer(normalizer="log-median").weight == 0.03


def test_switching_to_a_number_replays_episodic_bonuses_at_the_size_that_they_were_earned():
    class Episodic(Formula):
        def remember(self, batch):
            pass

    model, callback = tiny(DQN, clocks(DQN)), BonusCallback(Episodic, update_every=16)
    before = last_sample(model, callback).rewards.std()
    callback.explorer.weight = 0
    assert 0 < last_sample(model, callback, steps=8).rewards.std() < 1.5 * before


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("number", {"weight": 0.3}),
        ("schedule", {"weight": lambda seen: 1 / (1 + seen)}),
        ("fade", {"normalizer_options": {"fade": 5}}),
        ("no_fade", {"normalizer_options": {"fade": 0}}),
        ("median", {"weight": 2, "normalizer": "median"}),
    ],
)
def test_explicit_settings_pay_what_release_1_paid(name, keywords):
    stream = random_stream(steps=100)
    stream.reward[:50] = 0
    paid = explorer("rnd", **keywords).observe(stream)
    np.testing.assert_allclose(paid, np.load(DATA / "fixed-weights-v1.npz")[name], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(
    ("rewards", "factor"),
    [
        ([0, 0, 0, 0.5, 0.5], 1 / 6),
        ([0, 1, 1, 0, 0], 1),
        ([1] * 5, 1),
        ([-1, -1, -1, -0.1, -0.1], 1),
        ([0, 0, 0, 5, -5], 1),
    ],
    ids=["pays", "paid once", "pays for being alive", "costs less", "noise"],
)
def test_a_fixed_weight_fades_only_while_the_task_pays(rewards, factor):
    phases = [replace(NOTHING[:100], reward=np.full((100, 1), reward)) for reward in rewards]
    full, faded = (after(*phases, normalizer_options={"window": 2, "fade": fade}, **LOG_MEDIAN) for fade in (0, 10))
    np.testing.assert_allclose(faded.bonus(GOAL), factor * full.bonus(GOAL), rtol=1e-6)


@pytest.mark.parametrize(("later_length", "pay"), [(5, 0), (2, 0), (10, 0.5)])
def test_a_reward_for_being_alive_pays_once_episodes_grow_longer(later_length, pay):
    phases = [episodes(lambda *_: 1.0, ends_after=length)[:100] for length in (5, later_length)]
    subject = after(*phases, normalizer_options={"window": 1, "fade": 10}, **LOG_MEDIAN)
    assert subject.metrics["fade_factor"] == pytest.approx(1 / (1 + 10 * pay))


def test_a_number_can_stand_in_for_auto_which_then_goes_on(tmp_path):
    subject = after(TIME_COST, weight_options={"strength": 3})
    reached = subject.weight
    subject.weight *= 0.5
    np.testing.assert_allclose(subject.bonus(GOAL), 0.5 * reached * subject.score(GOAL), rtol=1e-6)
    subject.save(tmp_path / "a.pt")
    for each in (subject, Explorer.load(tmp_path / "a.pt", bonus=Formula)):
        each.weight = "auto"
        assert each.weight == reached > 0


class Halving(Weight):
    def __init__(self, *, start: float = 1.0):
        self.value = start

    def update(self, experience):
        self.value /= 2


def test_a_weight_of_ones_own_is_used_checked_and_saved(tmp_path):
    check(Halving, start=3)
    subject = explorer(One, weight=Halving, weight_options={"start": 8}, update_every=2)
    assert subject.observe(NOTHING[:4]).ravel().tolist() == [8, 8, 4, 4]
    subject.save(tmp_path / "a.pt")
    with pytest.raises(ValueError, match="unregistered class Halving: pass weight= again"):
        Explorer.load(tmp_path / "a.pt", bonus=One)
    assert Explorer.load(tmp_path / "a.pt", bonus=One, weight=Halving).weight == 2
    assert Explorer.load(tmp_path / "a.pt", bonus=One, weight=0.7).weight == 0.7


def test_the_check_catches_a_weight_that_uses_its_batch():
    class Centres(Halving):
        def shape(self, bonuses, rewards, terminated):
            return bonuses - bonuses.mean()

    with pytest.raises(ConformanceError, match="batch splits"):
        check(Centres)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"weight": "atuo"}, "unknown weight 'atuo'; choose from auto"),
        ({"weight": 0.1, "weight_options": {"strength": 2}}, "weight_options are for"),
        ({"weight_options": {"strenght": 2}}, "its options are strength"),
        ({"weight": "auto", "normalizer_options": {"fade": 0}}, "fade is for a fixed weight"),
        ({"weight": Halving()}, "pass the class Halving"),
    ],
)
def test_mistakes_are_named(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        BonusCallback(**keywords)
