"""When the teacher searches and teaches, on scripted agents whose right treatment is known."""

import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from explore_plugins import Demonstration
from explore_plugins.go_explore import teacher as teacher_module
from explore_plugins.go_explore.demonstrations import noise_spreads, replayed, with_other_noise
from explore_plugins.go_explore.lesson import Lesson, Outcome
from explore_plugins.go_explore.scout import Order, Report
from explore_plugins.go_explore.teacher import SEARCHING, TEACHING, TRYING, WATCHING, Teacher
from explore_plugins.go_explore.trails import Trajectory
from explore_plugins.simulators.rewindable import Rewindable
from explore_plugins.storage import checkpoint

pytestmark = pytest.mark.weight_may_rest
LENGTH = 100


def episode(score, steps=LENGTH, **keywords):
    rewards = np.append(np.zeros(steps - 1), score)
    return Demonstration(np.zeros((steps + 1, 1), np.float32), np.zeros(steps, int), rewards, True, **keywords)


def teacher_of(searches=True, given=()):
    return Teacher(envs=1, seed=0, searches=searches, restarts=True, given=given)


def play(teacher, returns):
    for score in returns:
        teacher.add_outcome(0, Outcome(float(score), 205, terminated=False))


def find(teacher, score=None, steps=1_000, is_spent=False):
    found = None if score is None else episode(score, seed=0, snapshots=[None] * LENGTH)
    teacher.add_report(Report(steps, Order(steps), "python", found, 1, score or 0, is_spent, search={}))


def test_an_agent_that_improves_is_left_alone():
    teacher = teacher_of()
    find(teacher, steps=100)
    noise = np.random.default_rng(0).normal(size=2_000)
    for score in np.linspace(0, 40, 2_000) + noise:
        play(teacher, [score])
        assert teacher.order(10**6) is None
        assert teacher.restart(0) is None


@pytest.mark.parametrize("level", [0, -200, 0.1])
def test_equal_returns_bring_a_search_after_one_round(level):
    teacher = teacher_of()
    play(teacher, [level] * 9)
    assert teacher.phase == WATCHING
    play(teacher, [level])
    order = teacher.order(10**6)
    assert order.steps > 10_000
    assert order.bar == pytest.approx(level, rel=1e-5)


def test_a_search_leaves_half_of_the_budget():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    assert teacher.order(5_000).most_steps == teacher.order(5_000).steps == 2_500


@pytest.mark.parametrize("is_spent", [False, True])
def test_the_share_of_a_search_in_vain_shrinks(is_spent):
    teacher = teacher_of()
    shares = []
    for _ in range(4):
        for _ in range(10 ** len(shares)):
            play(teacher, [5] * 10)
            if (order := teacher.order(10**9)) and order.steps:
                find(teacher, steps=min(order.steps, 4_000) if is_spent else order.steps, is_spent=is_spent)
        shares.append(teacher.own_steps / teacher.agent_steps)
    assert shares == sorted(shares, reverse=True)
    assert shares[-1] < (0.02 if is_spent else 0.3)


def test_short_episodes_do_not_cut_a_search_into_scraps():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    lengths = []
    for _ in range(1_000):
        teacher.add_outcome(0, Outcome(0.0, 1, True))
        if order := teacher.order(10**6):
            lengths.append(order.steps)
            find(teacher, steps=order.steps)
    assert min(lengths) >= 250
    assert sum(lengths) == pytest.approx(math.sqrt(200_000 * 3_050), abs=250)


def test_a_return_that_is_not_finite_is_refused():
    teacher = teacher_of()
    with pytest.raises(ValueError, match="env 0 has the return nan"):
        play(teacher, [math.nan])
    assert teacher.state_dict()["returns"]["round"] == []


def stalled_with_random_starts():
    teacher = teacher_of()
    rng = np.random.default_rng(0)
    while teacher.phase != SEARCHING:
        play(teacher, rng.uniform(0, 1, 10))
    find(teacher, 3.0)
    assert teacher.phase == TRYING
    assert teacher.restart(0).step == 0
    return teacher


@pytest.mark.parametrize(("from_there", "phase"), [(2.95, WATCHING), (0.5, TEACHING)])
def test_an_episode_is_taught_only_if_the_agent_does_worse_from_the_same_start(from_there, phase):
    teacher = stalled_with_random_starts()
    for _ in range(8):
        teacher.add_outcome(0, Outcome(from_there, LENGTH, True, lesson=teacher.lessons))
    assert teacher.phase == phase


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1_000, 0), (0.01, -5)])
def test_a_lesson_ends_when_the_agent_matches_it_from_true_starts(scale, shift):
    teacher = teacher_of()
    play(teacher, [shift] * 10)
    find(teacher, shift + scale)
    play(teacher, [shift + 0.5 * scale] * 20 + [shift + 0.9 * scale] * 15)
    assert teacher.phase == TEACHING
    play(teacher, [shift + 0.9 * scale])
    assert teacher.phase == WATCHING
    assert teacher.restart(0) is None


def mastered_without_an_ending(returns):
    teacher = teacher_of()
    play(teacher, [0] * 10)
    key = replace(episode(100, seed=0, snapshots=[None] * LENGTH), terminated=False)
    teacher.add_report(Report(1_000, Order(1_000), "python", key, 1, 100, search={}))
    play(teacher, returns)
    assert teacher.lesson is None
    return teacher


def test_the_search_goes_on_at_once_after_a_stage_of_a_game():
    teacher = mastered_without_an_ending([0] * 4 + [100] * 16)
    assert teacher.order(10**6).bar == pytest.approx(105)


def test_an_agent_that_goes_beyond_a_lesson_is_left_alone():
    assert mastered_without_an_ending(range(90, 106)).phase == WATCHING


def test_failures_do_not_raise_the_bar_above_an_agents_ceiling():
    teacher = mastered_without_an_ending([100] * 16)
    assert teacher.returns.bar(np.array([0, 0, 0, 0, 100, 100, 100, 100])) == pytest.approx(105)
    assert teacher.returns.bar(np.array([0, 0, 0, 0, 100, 100, 100, 101])) == pytest.approx(405)


def test_a_forgotten_lesson_is_taught_again_with_no_search():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    find(teacher, 1)
    play(teacher, [1] * 16 + [0, 1] * 9)
    assert teacher.lesson is None
    play(teacher, [0, 0])
    assert teacher.phase == TEACHING
    assert teacher.lesson.pass_score == 0.75
    assert teacher.order(10**6).replay.score == 1


def half_learned():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    find(teacher, 1)
    while teacher.lesson:
        play(teacher, [1, 0, 1, 0, 1])
    return teacher


def test_a_lesson_that_chance_keeps_from_mastery_is_learned_and_its_imitation_goes_on():
    teacher = half_learned()
    assert teacher.phase == WATCHING
    assert teacher.keep_from == teacher.shaky_lesson.pass_score == 0.75
    better = episode(4.0)
    teacher.add_outcome(0, Outcome(4.0, LENGTH, True, episode=better))
    assert teacher.lesson is None
    assert teacher.successes == [better]


def test_a_half_learned_lesson_is_forgotten_only_well_below_its_own_level():
    teacher = half_learned()
    play(teacher, [1, 0, 1, 0, 0] * 8)
    assert teacher.lesson is None
    play(teacher, [0] * 10)
    assert teacher.lesson.was_forgotten


def test_imitation_outlasts_a_mastered_lesson_only_once_that_has_been_forgotten():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    find(teacher, 1)
    play(teacher, [1] * 16)
    assert (teacher.shaky_lesson, teacher.keep_from) == (None, math.inf)
    play(teacher, [0] * 11 + [1] * 16)
    assert teacher.shaky_lesson.support == 1
    play(teacher, [1] * 194)
    assert (teacher.shaky_lesson, teacher.keep_from) == (None, math.inf)


def matches_to_wean(lesson):
    matches = 0
    while not lesson.is_weaned:
        lesson.review(1)
        matches += 1
    return matches


def test_weaning_slows_after_a_miss_on_thin_support_and_not_after_one_on_full_support():
    steady, early, late = (Lesson(1, episode(1), level=0) for _ in range(3))
    early.review(0)
    assert matches_to_wean(early) == matches_to_wean(steady) == matches_to_wean(late) == 194  # 0.98¹⁹⁴ < 0.02
    late.review(0)
    late.support = 1
    assert matches_to_wean(late) == 390  # at 0.99


def test_a_mastered_lessons_successes_last_until_the_next_lesson():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    find(teacher, 1)
    for _ in range(16):
        teacher.add_outcome(0, Outcome(1.0, 205, True, episode=episode(1.0)))
    assert (teacher.lesson, len(teacher.successes)) == (None, 16)
    while teacher.phase != SEARCHING:
        play(teacher, [1])
    find(teacher, 5)
    assert (teacher.phase, teacher.successes) == (TEACHING, [])


def test_a_lesson_without_progress_is_given_up():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    find(teacher, 1.0)
    play(teacher, [0] * 100)
    assert teacher.phase == SEARCHING


def test_practice_settles_where_the_agent_is_learning():
    demonstration = episode(1.0, snapshots=list(range(LENGTH)))
    lesson = Lesson(1, demonstration, level=0)
    rng = np.random.default_rng(0)
    steps = []
    for _ in range(600):
        if restart := lesson.restart(demonstration, rng):
            assert restart.snapshot == restart.step
            steps.append(restart.step)
            lesson.add(Outcome(float(restart.step >= 60), 10, True, 1, restart.step))
    assert steps[0] > 95
    assert np.mean(steps[-200:]) == pytest.approx(60, abs=2)


def test_practice_that_is_cut_short_does_not_pass_by_the_costs_that_it_was_spared():
    demonstration = Demonstration(np.zeros((301, 1)), np.zeros(300), -np.ones(300), terminated=True)
    lesson = Lesson(1, demonstration, level=-1_000)
    assert not lesson.add(Outcome(-35, 35, False, 1, step=290))
    assert lesson.add(Outcome(-35, 35, True, 1, step=290))


def test_without_a_search_a_rare_success_is_the_lesson():
    teacher = teacher_of(searches=False)
    assert teacher.keep_from == math.inf
    play(teacher, [0] * 10)
    assert 0 < teacher.keep_from < 1e-9
    assert teacher.order(10**6) is None
    success = episode(1.0)
    teacher.add_outcome(0, Outcome(1.0, LENGTH, True, episode=success))
    assert teacher.demonstration is success


def test_practice_that_outlasts_its_lesson_is_not_taken_for_a_rare_success():
    teacher = teacher_of(searches=False, given=[episode(1.0)])
    play(teacher, [0] * 110)
    assert teacher.phase == SEARCHING
    teacher.add_outcome(0, Outcome(1.0, 1, True, teacher.lessons, LENGTH - 1, episode(1.0, 1)))
    assert teacher.phase == SEARCHING


def test_of_a_large_dataset_the_best_episodes_that_fit_are_kept(monkeypatch):
    monkeypatch.setattr(teacher_module, "_KEPT_BYTES", 2 * episode(1.0).nbytes)
    teacher = teacher_of(given=[episode(score) for score in (5, 1, 4, 2, 3)])
    play(teacher, [0] * 10)
    assert [each.score for each in teacher.examples] == [4, 5]


def test_of_the_users_episodes_that_beat_the_agent_the_middle_one_is_the_lesson():
    teacher = teacher_of(given=[episode(score, seed=7) for score in (0, 9, 2, 3)])
    play(teacher, [0] * 10)
    assert teacher.demonstration.score == 3
    assert [each.score for each in teacher.examples] == [2, 9]
    assert teacher.order(10**6).replay.seed == 7


def test_demonstrations_that_are_no_better_are_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="no demonstration scores more than the agent's 2"):
        play(teacher_of(given=[episode(1.0)]), [2] * 10)


def test_a_loaded_teacher_goes_on_with_its_lesson_and_asks_for_its_states():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    find(teacher, 1.0)
    for _ in range(9):
        teacher.add_outcome(0, Outcome(1.0, 5, True, 1, 90, episode(1.0, 5)))
    other = teacher_of()
    other.load_state_dict(checkpoint.unpack("", checkpoint.pack("teacher", 1, teacher.state_dict()), "teacher", 1))
    assert other.metrics() == teacher.metrics()
    assert len(other.successes) == 9
    assert other.restart(0) is None
    order = other.order(10**6)
    other.add_report(Report(LENGTH, order, "python", teacher.demonstration))
    assert any(other.restart(0) for _ in range(5))


def test_only_the_features_that_no_action_moves_are_redrawn():
    env = Rewindable(gym.make("Explore/Maze-v0", dynamics="car", noise_features=3, noise_memory=0.98))
    rng = np.random.default_rng(0)
    shown = replayed(env, Trajectory(0, rng.uniform(-1, 1, (30, 2)).astype(np.float32), np.zeros(30)))
    noise = noise_spreads(env, shown, rng)
    assert (noise > 0).tolist() == [False] * 4 + [True] * 3
    other = with_other_noise(Demonstration(shown.observations, shown.actions, shown.rewards, noise=noise), rng, False)
    assert ((other.observations != shown.observations).all(0) == (noise > 0)).all()


@pytest.mark.parametrize("constants", [False, True])
def test_a_goal_that_each_reset_draws_is_redrawn_only_on_request(constants):
    env = Rewindable(gym.make("Reacher-v5"))
    rng = np.random.default_rng(0)
    shown = replayed(env, Trajectory(0, rng.uniform(-1, 1, (30, 2)).astype(np.float32), np.zeros(30)))
    noisy = Demonstration(shown.observations, shown.actions, shown.rewards, noise=noise_spreads(env, shown, rng))
    has_changed = (with_other_noise(noisy, rng, constants).observations != shown.observations).any(0)
    assert np.flatnonzero(has_changed).tolist() == ([4, 5] if constants else [])  # the target's coordinates


def test_half_of_the_envs_only_practise_and_the_share_of_true_starts_stays():
    teacher = Teacher(envs=4, seed=0, searches=True, restarts=True, given=())
    for env in range(12):
        teacher.add_outcome(env % 4, Outcome(0.0, 205, terminated=False))
    find(teacher, 1)
    shares = [np.mean([teacher.restart(env) is None for _ in range(2_000)]) for env in range(4)]
    assert shares[:2] == [0, 0]
    assert np.mean(shares) == pytest.approx(0.15, abs=0.02)


def steps_until_given_up(teacher):
    find(teacher, 1)
    lesson = teacher.lesson
    while teacher.lesson:
        play(teacher, [0])
    return lesson.steps


def test_after_a_lesson_is_given_up_the_search_persists_and_later_lessons_get_longer():
    teacher = teacher_of()
    play(teacher, [0] * 10)
    first = steps_until_given_up(teacher)
    find(teacher, is_spent=True)
    assert teacher.phase == SEARCHING
    second = steps_until_given_up(teacher)
    assert steps_until_given_up(teacher) > first + second
