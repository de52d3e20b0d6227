"""Random generators: the env's own, and those that it must not draw from."""

import itertools
import random
import threading
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from explore_plugins.simulators.rewindable import Rewindable

from .helpers import Corridor, assert_pieces_agree, play

pytestmark = pytest.mark.usefixtures("no_earlier_threads")


class Noisy(Corridor):
    """Draws at every step."""

    def step(self, action):
        self.place = 30
        return super().step(action)


def global_states():
    return np.random.get_state(legacy=False), random.getstate()


def with_private_generator(cls, make=np.random.default_rng):
    env = cls(happen=lambda env: env.rng.random())
    env.rng = make(0)
    return env


STRAY = {
    "the global np.random": lambda cls: cls(happen=lambda env: np.random.rand()),
    "the global random": lambda cls: cls(happen=lambda env: random.random()),
    r"\w+\.action_space\.sample\(\)": lambda cls: cls(happen=lambda env: env.action_space.sample()),
    r"\w+\.rng, which reset": with_private_generator,
    r"\w+\.rng, which": partial(with_private_generator, make=random.Random),
    r"\w+\.rng,": partial(with_private_generator, make=np.random.RandomState),
}


@pytest.mark.parametrize("source", STRAY)
def test_a_stray_draw_is_refused_by_name(source):
    before = global_states()
    with pytest.raises(ValueError, match=f"Noisy draws from {source}.*self.np_random"):
        Rewindable(STRAY[source](Noisy))
    np.testing.assert_equal(global_states(), before)


@pytest.mark.parametrize("source", STRAY)
def test_a_late_stray_draw_is_refused_when_it_happens(source):
    env = Rewindable(STRAY[source](Corridor))
    env.reset(0)
    play(env, [1] * 29)
    with pytest.raises(ValueError, match=f"Corridor draws from {source}"):
        env.step(1)


@pytest.mark.parametrize(
    ("begin", "source"),
    [
        (lambda env: setattr(env, "goal", np.random.rand()), "the global np.random"),
        (lambda env: setattr(env, "rng", np.random.default_rng()), "Corridor.rng"),
    ],
)
def test_a_reset_that_ignores_its_seed_is_refused_though_no_observation_shows_it(begin, source):
    with pytest.raises(ValueError, match=f"draws from {source}"):
        Rewindable(Corridor(begin))


def test_a_reset_may_seed_the_global_generator_and_draw_from_it():
    def begin(env):
        np.random.seed(env.np_random_seed)
        env.goal = np.random.rand()

    assert_pieces_agree(lambda: Corridor(begin, lambda env: env.goal), "python", [1] * 40)
    before = global_states()
    Rewindable(Corridor(begin)).reset(123)
    np.testing.assert_equal(global_states(), before)


def test_the_learners_generators_are_neither_refused_nor_rewound():
    borrowed = Corridor()
    borrowed.learners = [np.random.default_rng(0), np.random.rand]
    env = Rewindable(borrowed)
    env.reset(0)
    snapshot = env.save()
    draws = []
    for _ in range(3):
        env.restore(snapshot)
        draws.append((borrowed.learners[0].random(), np.random.rand()))
        env.step(env.action_space.sample())
    assert [own for own, _ in draws] == np.random.default_rng(0).random(3).tolist()
    assert len({shared for _, shared in draws}) == 3


def test_another_threads_draws_are_not_the_envs():
    asked, answered = threading.Event(), threading.Event()

    def draw():
        asked.wait(10)
        np.random.rand()
        answered.set()
        asked.clear()
        asked.wait(10)

    env = Rewindable(Corridor(happen=lambda env: asked.set() or answered.wait(10)))
    thread = threading.Thread(target=draw)
    thread.start()
    env.reset(0)
    outcomes = play(env, [1] * 30)
    while thread.is_alive():
        asked.set()
        thread.join(0.01)
    assert outcomes[-1][0][1] == 1


def test_an_env_that_remembers_earlier_episodes_is_refused():
    count = itertools.count()
    env = Noisy(lambda env: setattr(env, "episode", next(count)), lambda env: env.episode)
    with pytest.raises(ValueError, match=r"Noisy cannot be restored.*observation of step 1 with seed 0.*reset\(seed"):
        Rewindable(env)


@pytest.mark.parametrize("simulator", ["python", "replay"])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_without_the_same_luck_the_generators_go_on(simulator, make):
    def noisy():
        return Noisy(lambda env: setattr(env, "dice", [make(env.np_random_seed)]), lambda env: env.dice[0].random())

    env = Rewindable(noisy(), simulator)
    env.reset(1)
    play(env, [0] * 3)
    snapshot = env.save()
    env.env.reset(seed=2)  # as a learner would
    draws = []
    for _ in range(4):
        env.restore(snapshot, same_luck=False)
        draws.append(env.step(0)[0][1])
    reference = make(2)
    assert draws == [reference.random() for _ in range(4)]


def test_later_resets_do_not_repeat():
    env, plain = Rewindable(gym.make("CartPole-v1")), gym.make("CartPole-v1")
    env.reset(0)
    snapshot = env.save()
    env.env.reset(seed=5)
    plain.reset(seed=5)
    for _ in range(3):
        env.restore(snapshot, same_luck=False)
        np.testing.assert_equal(env.env.reset()[0], plain.reset()[0])


def test_replay_counts_its_steps_and_saves_no_state_that_other_luck_reached():
    env = Rewindable(gym.make("Pendulum-v1"), "replay")
    env.reset(0)
    play(env, [np.zeros(1, np.float32)] * 7)
    snapshot = env.save()
    before = env.steps
    env.restore(snapshot, same_luck=False)
    assert env.steps == before + 7
    with pytest.raises(ValueError, match="other luck"):
        env.save()


def test_a_snapshot_can_be_lent_to_another_instance_again_and_again():
    lender, borrower = (Rewindable(gym.make("Explore/Maze-v0", discrete=True)) for _ in range(2))
    lender.reset(0)
    snapshots, outcomes = [], []
    for step in range(70):
        snapshots.append(lender.save())
        outcomes.append(lender.step(step // 5 % 4)[:4])
    for step in [3, 3, *range(70), 3, 69]:
        borrower.restore(snapshots[step], same_luck=False)
        np.testing.assert_equal(borrower.step(step // 5 % 4)[:4], outcomes[step])
