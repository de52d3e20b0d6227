"""The rule of the weight "auto", on scripted runs whose right answers are known."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from explore_plugins.nn.stats import moments
from explore_plugins.weights.auto import AutoWeight
from explore_plugins.weights.base import Experience
from explore_plugins.weights.endings import Endings
from explore_plugins.weights.episodes import EpisodeTally
from explore_plugins.weights.moments import FeatureSpreads
from explore_plugins.weights.stalls import Stalls

pytestmark = pytest.mark.weight_may_rest

LENGTH = 100


class Script:
    """Feeds a weight one env's episodes, and notes its fade factor after each round's worth."""

    def __init__(self, scale=1.0, shift=0.0):
        self.weight = AutoWeight()
        self.rng = np.random.default_rng(0)
        self.scale, self.shift = scale, shift

    def episode(self, rewards, terminated=False, last_state=(9, 9), action=None):
        n = len(rewards)
        last = np.arange(n) == n - 1
        states = self.rng.normal(size=(n, 2))
        states[-1] = last_state
        self.weight.update(
            Experience(
                env=np.zeros(n, int),
                action=self.rng.uniform(-1, 1, (n, 2)) if action is None else action,
                reward=self.scale * np.asarray(rewards, float) + self.shift,
                terminated=last & terminated,
                truncated=last & (not terminated),
                episode_start=np.zeros(n, bool),
                bonus=self.rng.normal(size=n),
                next_obs=torch.as_tensor(states),
            )
        )

    def rounds(self, count, play):
        """``play(self)`` is one episode."""
        factors = []
        for _ in range(count):
            done = self.weight.rounds.count + 1
            while self.weight.rounds.count < done:
                play(self)
            factors.append(self.weight.fade_factor)
        return factors

    def task_factor(self):
        noise = self.rng.normal(size=(LENGTH, 1))
        return self.weight.advantage_factors(noise, noise, paying(0.1)[:, None], np.zeros((LENGTH, 1), bool))[0]


def paying(reward, at=50, length=LENGTH):
    return reward * (np.arange(length) == at)


def nothing(script):
    script.episode(np.zeros(LENGTH))


def goal(script):
    script.episode(paying(1, at=29, length=30), terminated=True)


def sometimes(chance, play, otherwise=nothing):
    return lambda script: (play if script.rng.random() < chance else otherwise)(script)


def dense(level, spread=0.1):
    return lambda script: script.episode(level + script.rng.normal(0, spread) + script.rng.normal(0, 0.1, LENGTH))


def time_cost(script):
    script.episode(-np.ones(LENGTH))


def quick_goal(script):
    script.episode(-np.ones(30), terminated=True)


def hits_a_wall(script):
    script.episode(-np.ones(script.rng.integers(5, 60)), terminated=True, last_state=script.rng.choice([-3, 3], 2))


def control_cost(size):
    def play(script):
        action = size * script.rng.uniform(-1, 1, (LENGTH, 2))
        script.episode(-0.1 * np.square(action).sum(1) - 0.01, action=action)

    return play


@pytest.mark.parametrize(
    "phases",
    [[nothing], [time_cost], [control_cost(1), control_cost(0.5), control_cost(0.1)], [hits_a_wall]],
    ids=["nothing", "a cost for time", "learns to spare its motors", "dies to save time"],
)
def test_saving_costs_is_no_progress(phases):
    script = Script()
    assert all(script.rounds(5, phase) == [1] * 5 for phase in phases)
    assert script.weight.reason == "no reward yet"


@pytest.mark.parametrize(("lost", "solved"), [(nothing, goal), (time_cost, quick_goal)])
def test_the_bonus_stays_through_lucky_episodes_and_goes_once_most_succeed(lost, solved):
    script = Script()
    assert script.rounds(3, lost) + script.rounds(5, sometimes(0.15, solved, lost)) == [1] * 8
    assert script.rounds(1, solved) == [0]
    assert script.weight.reason == "return may be rising"


def test_a_goal_that_random_actions_reach_is_learned_without_the_bonus():
    assert Script().rounds(3, quick_goal) == [0] * 3


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-3, 0), (1e3, 0), (1, 5), (1, -5)])
@pytest.mark.parametrize("gain", [0.01, 0.05, 1])
def test_a_return_that_rises_however_slowly_gets_no_bonus(gain, scale, shift):
    script = Script(scale, shift)
    assert not any(script.rounds(1, dense(-1 + gain * age))[0] for age in range(30))


def test_one_very_bad_episode_has_no_effect():
    def factors(outlier):
        script = Script()
        found = script.rounds(1, dense(0))
        script.episode(np.full(LENGTH, outlier))
        found += [script.rounds(1, dense(level))[0] for level in (1, 2, 3)]
        return found + script.rounds(10, dense(3))

    assert factors(-1e6) == factors(0.0)
    assert factors(0.0)[-1] == 1


def test_the_bonus_climbs_back_when_the_return_stalls_as_in_a_curriculum():
    script = Script()
    script.rounds(3, nothing)
    assert script.rounds(3, goal) == [0] * 3
    checkpoint = script.rounds(4, lambda script: script.episode(paying(1)))
    assert checkpoint == pytest.approx([1 / 3, 2 / 3, 1, 1])
    assert script.weight.reason == "return has stalled"
    assert script.task_factor() == 1


def test_a_noisy_plateau_is_a_stall_too_once_enough_episodes_show_it():
    script = Script()
    factors = script.rounds(80, sometimes(0.6, lambda script: script.episode(paying(1))))
    assert not any(factors[:20])
    assert any(factors)


def test_a_bonus_that_costs_a_solved_task_goes_at_once_and_rests_ever_longer():
    script = Script()
    script.rounds(3, nothing)
    factors = script.rounds(1, goal)
    for _ in range(130):
        factors += script.rounds(1, nothing if factors[-1] else goal)
    on = np.flatnonzero(factors)
    assert np.diff(on).tolist() == [9 + 2, 27 + 2, 81 + 2]  # a rest, the round that began it, and one to judge
    assert np.array(factors)[on] == pytest.approx([1 / 3, 1 / 9, 1 / 27, 1 / 81])


def test_a_bonus_that_works_again_and_again_is_not_kept_waiting_longer():
    script = Script()
    script.rounds(2, nothing)
    for keys in range(1, 6):
        factors = script.rounds(6, lambda script, keys=keys: script.episode(paying(keys)))
        assert factors == pytest.approx([0, 0, 0, 1 / 3, 2 / 3, 1])


def test_a_reward_that_half_of_few_long_episodes_earn_is_a_stall_in_the_end():
    stalls, rng = Stalls(), np.random.default_rng(0)
    stalls.rest()
    for _ in range(400):
        stalls.add(1.0 * (rng.random(10) < 0.3))
        if stalls.exploring:
            break
    assert stalls.exploring


@pytest.mark.parametrize("shift", [0, -1, 1, 100])
def test_a_control_cost_is_no_reward_whatever_constant_is_added(shift):
    script = Script(shift=shift)
    assert all(script.rounds(3, control_cost(size)) == [1] * 3 for size in (1, 0.5, 0.1))


@pytest.mark.parametrize("one_hot", [False, True])
def test_a_reward_for_the_action_alone_is_learned_without_the_bonus(one_hot):
    def play(script):
        action = np.eye(2)[script.rng.integers(2, size=LENGTH)] if one_hot else script.rng.uniform(-1, 1, (LENGTH, 2))
        script.episode(np.abs(action[:, 0]), action=action)

    assert Script().rounds(2, play) == [0, 0]


def test_an_easy_reward_does_not_switch_the_bonus_off_and_may_be_given_up_for_a_while():
    def easy(script):
        script.episode(paying(0.1))

    script = Script()
    assert script.rounds(5, easy) == [0, 0, 0, 1, 1]
    assert (script.weight.reason, script.task_factor()) == ("only an easy reward", 0)
    assert script.rounds(9, nothing) == [1] * 8 + [0]


@pytest.mark.parametrize(("mastered", "reason"), [(1.3, "only an easy reward"), (2, "return has stalled")])
def test_an_easy_reward_may_be_polished_by_as_much_as_luck_first_added_to_it(mastered, reason):
    script = Script()
    script.episode(paying(1))
    script.episode(paying(1.2))
    script.rounds(1, lambda script: script.episode(paying(1)))
    script.rounds(8, lambda script: script.episode(paying(mastered)))
    assert script.weight.reason == reason


def test_a_larger_reward_beyond_an_easy_one_is_learned():
    script = Script()
    script.rounds(5, lambda script: script.episode(paying(0.1)))
    script.episode(paying(1))
    script.rounds(1, lambda script: script.episode(paying(0.1)))
    assert script.task_factor() == 1
    assert script.rounds(1, lambda script: script.episode(paying(1))) == [0]


def test_first_episodes_that_are_cut_at_random_mislead_nothing():
    weight, rng, envs = AutoWeight(), np.random.default_rng(0), 64
    ages, factors = rng.integers(0, LENGTH, envs), []
    for step in range(900):
        ages += 1
        terminated = (ages >= 20) & (step >= 600)
        truncated = ages >= LENGTH
        ages[terminated | truncated] = 0
        arrays = np.arange(envs), np.zeros((envs, 1)), -np.ones(envs), terminated, truncated
        weight.update(Experience(*arrays, np.zeros(envs, bool), rng.normal(size=envs)))
        factors.append(weight.fade_factor)
    assert set(factors[:600]) == {1}
    assert factors[700] == 0


def step_of_envs(weight, rewards, terminated):
    envs = len(rewards)
    never = np.zeros(envs, bool)
    weight.update(Experience(np.arange(envs), np.zeros((envs, 1)), rewards, terminated, never, never, np.ones(envs)))


def test_one_lucky_reward_in_the_first_episodes_of_many_envs_leaves_the_bonus_on():
    weight, envs = AutoWeight(), np.arange(1_024)
    for step in range(100):
        step_of_envs(weight, 1.0 * (envs == 0) * (step == 97), terminated=envs < 0)
    assert (weight.reason, weight.fade_factor) == ("return has stalled", 1)


def test_an_env_that_never_ends_its_episode_does_not_hold_up_the_rounds():
    weight, envs = AutoWeight(), np.arange(8)
    for step in range(4_000):
        step_of_envs(weight, np.zeros(8), terminated=(envs > 0) & (step % 50 == 49))
    assert weight.rounds.count == 1 + (4_000 - 2_049) // 256
    assert len(weight.rounds.returns) < 50


def test_pre_training_without_rewards_leaves_no_trace():
    for level in (-5, 5):
        script = Script()
        script.rounds(5, nothing)
        assert not any(script.rounds(1, dense(level + age))[0] for age in range(10))


def test_a_round_outlasts_the_learners_rollout():
    weight = AutoWeight()
    never = np.zeros(LENGTH, bool)
    for _ in range(99):
        arrays = np.zeros(LENGTH, int), np.zeros((LENGTH, 1)), paying(1.0), never, paying(True), never
        weight.update(Experience(*arrays, np.zeros(LENGTH), rollout_size=10_000))
    assert weight.rounds.count == 0


def test_a_task_that_never_ends_is_judged_by_stretches():
    weight, never, factors = AutoWeight(), np.zeros(2_048, bool), []
    for stretch in range(50):
        rewards = (np.arange(2_048) < 100 * (stretch >= 30)) * 1.0
        weight.update(Experience(never * 0, np.zeros((2_048, 1)), rewards, never, never, never, np.zeros(2_048)))
        factors.append(weight.fade_factor)
    assert (factors[29], factors[-1]) == (1, 0)


def test_the_end_of_the_budget_is_for_the_task_unless_the_agent_has_nothing():
    script = Script()
    script.rounds(3, nothing)
    script.weight.budget_used = 0.75
    assert script.weight.fade_factor == 1
    goal(script)
    assert (script.weight.fade_factor, script.weight.reason) == (0, "end of the budget")
    script.weight.budget_used = 0.74
    assert script.weight.fade_factor == 1


@pytest.mark.parametrize(
    ("before", "reward", "is_death"),
    [
        (nothing, 0, True),
        (nothing, -1, True),
        (nothing, 1, False),
        (time_cost, -1, False),
        (time_cost, -50, True),
        (quick_goal, -1, False),
        (hits_a_wall, -1, True),
        (hits_a_wall, 1, False),
        (dense(-1), -0.1, False),
        (lambda script: script.episode(np.ones(30), terminated=True), 1, True),
    ],
)
def test_a_death_costs_ten_spreads_and_a_goal_nothing(before, reward, is_death):
    script = Script()
    script.rounds(1, before)
    goes_on, ends = script.weight.shape(np.zeros(2), np.full(2, float(reward)), np.array([False, True]))
    assert goes_on - ends == pytest.approx(10 * is_death)


def test_an_ending_that_may_be_a_mishap_is_not_yet_a_goal():
    endings = Endings()
    endings.usual.update(-np.ones(5))
    assert not endings.goals(-np.ones(1), np.ones(1, bool)).any()
    assert not endings.deaths(-np.ones(1), np.ones(1, bool)).any()


@given(st.integers(0, 1_000))
def test_a_clear_difference_is_welchs_t_on_scipys_ranks(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(0, 6, 15) + 1.0, rng.integers(0, 6, 25) * 1.0
    stalls = Stalls()
    stalls.best_return = stalls.lowest_median = 0.0
    t = stats.ttest_ind(*np.split(stats.rankdata([*first, *second]), [15]), equal_var=False).statistic
    assert stalls._is_clearly_better(first, than=second) == (t > 2)


@given(st.integers(0, 1_000), st.lists(st.integers(1, 119), max_size=5, unique=True))
def test_episodes_equal_those_of_a_plain_loop(seed, cuts):
    rng = np.random.default_rng(seed)
    env, reward = rng.integers(3, size=120), rng.normal(size=120)
    terminated, truncated, restarted = rng.random((3, 120)) < 0.08
    expected, running = [], {}
    for row in range(120):
        if restarted[row] and env[row] in running:
            expected.append((*running.pop(env[row]), env[row]))
        total, length = running.get(env[row], (0, 0))
        running[env[row]] = total + reward[row], length + 1
        if terminated[row] or truncated[row]:
            expected.append((*running.pop(env[row]), env[row]))
    tally, found = EpisodeTally(), []
    for rows in np.split(np.arange(120), sorted(cuts)):
        flags = terminated[rows], truncated[rows], restarted[rows]
        found += zip(*tally.add(Experience(env[rows], None, reward[rows], *flags, None))[:3], strict=True)
    np.testing.assert_allclose(sorted(found), sorted(expected), atol=1e-12)


def test_an_episode_that_a_reset_ends_counts_if_none_was_longer():
    starts = np.isin(np.arange(50), [0, 20, 25, 45])
    never = np.zeros(50, bool)
    episodes = EpisodeTally().add(Experience(never * 0, None, np.ones(50), never, never, starts, None))
    assert (episodes.lengths.tolist(), episodes.is_whole.tolist()) == ([20, 5, 20], [True, False, True])


def test_feature_spreads_are_numpys():
    rows, spreads = np.random.default_rng(0).normal(5, [1, 3], (100, 2)), FeatureSpreads()
    for part in np.split(rows, [1, 30]):
        spreads.update(len(part), *(moment.numpy() for moment in moments(torch.as_tensor(part))))
    np.testing.assert_allclose(spreads.sd, rows.std(0))
