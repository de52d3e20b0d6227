"""Smoothing a path, in rooms whose shortest way is known."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_plugins.go_explore import step_model
from explore_plugins.go_explore.demonstrations import noise_spreads, replayed
from explore_plugins.go_explore.scout import Order, Scout
from explore_plugins.go_explore.smoothing import smoothed
from explore_plugins.go_explore.trails import Trajectory
from explore_plugins.simulators.rewindable import Rewindable

RIGHT, UP, LEFT, DOWN = (1, 0), (0, 1), (-1, 0), (0, -1)
LOOP = [UP, LEFT, DOWN, RIGHT]
LOOPING = ([RIGHT] * 5 + LOOP) * 4 + [RIGHT]  # 37 steps to x = 21
U_TURN = [RIGHT] * 12 + [UP] * 4 + [LEFT] * 12


class Room(gym.Env):
    """A point that moves by its action. The goal is x > 20.5, or with a wall, the far side of that."""

    def __init__(self, wall=False, coin=False, ends=True):
        self.wall, self.coin, self.ends = wall, coin, ends
        self.action_space = spaces.Box(-1, 1, (2,))
        vector = spaces.Box(-np.inf, np.inf, (2,))
        self.observation_space = spaces.Dict({"hiss": vector, "mood": spaces.Discrete(2), "place": vector})

    def observe(self):
        return {"hiss": self.np_random.standard_normal(2, np.float32), "mood": 1, "place": self.place.copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = np.zeros(2, np.float32)
        self.unpaid = float(self.coin)
        return self.observe(), {}

    def step(self, action):
        x, y = self.place + action
        if not (self.wall and x < 11 and 0.5 < y < 3.5):
            self.place = np.array([x, y], np.float32)
        x, y = self.place
        arrived = bool(x < 0.5 and y > 3) if self.wall else bool(x > 20.5)
        coin = self.unpaid * (y > 0.99 and x == 5)
        self.unpaid -= coin
        return self.observe(), float(arrived + coin), arrived and self.ends, False, {}


@pytest.fixture(autouse=True)
def quick_model(monkeypatch):
    monkeypatch.setattr(step_model, "_UPDATES", 100)


def smooth(actions, simulator="python", most_steps=10_000, **options):
    env = Rewindable(gym.wrappers.TimeLimit(Room(**options), 60), simulator, 0, is_tested=True)
    rng = np.random.default_rng(0)
    episode = replayed(env, Trajectory(0, np.array(actions, np.float32), np.zeros(0)))
    episode = replace(episode, noise=noise_spreads(env, episode, rng))
    steps = env.steps
    return episode, smoothed(env, episode, episode.score, most_steps, rng), env.steps - steps


def test_loops_are_cut_and_the_corrections_lead_back():
    luck = torch.get_rng_state()
    _, episode, _ = smooth(LOOPING)
    assert torch.equal(luck, torch.get_rng_state())
    assert 21 <= len(episode) <= 24

    plain = Room()
    plain.reset(seed=episode.seed)
    assert [plain.step(action)[1] for action in episode.actions] == [0] * (len(episode) - 1) + [1]

    places = np.concatenate([observations["place"][:-1] for observations, _ in episode.corrections])
    actions = np.concatenate([actions for _, actions in episode.corrections])
    path = episode.observations["place"]
    offsets = places[:, 1] - np.interp(places[:, 0], path[:, 0], path[:, 1])
    is_aside = np.abs(offsets) > 5
    assert is_aside.sum() > 20
    assert np.mean(actions[is_aside, 1] * np.sign(offsets[is_aside])) < -0.6
    for observations, _ in episode.corrections:
        np.testing.assert_array_equal(observations["hiss"], episode.observations["hiss"])


def test_a_path_is_not_cut_through_a_wall():
    _, episode, _ = smooth(U_TURN, wall=True)
    assert episode.corrections
    assert episode.score == 1


def test_a_reward_that_goes_on_is_stayed_at():
    before, after, _ = smooth(LOOPING + [RIGHT] * 2, ends=False)
    assert before.score == 3
    assert after.score > 10


def test_an_episode_whose_rewards_the_follower_misses_is_kept():
    before, after, steps = smooth(LOOPING, coin=True, most_steps=1_000)
    assert before.score == 2
    assert after is before
    assert steps <= 1_000


@pytest.mark.parametrize("keywords", [{"simulator": "replay"}, {"most_steps": 300}])
def test_no_step_is_spent_where_it_cannot_be_finished(keywords):
    before, after, steps = smooth(LOOPING, **keywords)
    assert after is before
    assert steps == 0


def test_polishing_a_reward_that_goes_on_leaves_steps_for_smoothing():
    env = Rewindable(gym.wrappers.TimeLimit(Room(ends=False), 40), "python", 0, is_tested=True)
    scout = Scout(env, {"cells": lambda obs, info: obs["place"]}, seed=0, saved=None)
    report = scout.carry_out(Order(steps=4_000, most_steps=4_000, bar=0.5))
    assert report.demonstration.corrections
    assert env.steps <= 4_000


@pytest.mark.parametrize("most_steps", [4_000, 400_000])
def test_a_way_to_a_goal_is_shortened_before_smoothing_for_as_long_as_that_is_cheap(most_steps):
    env = Rewindable(gym.wrappers.TimeLimit(Room(), 60), "python", 0, is_tested=True)
    scout = Scout(env, {"cells": lambda obs, info: obs["place"]}, seed=0, saved=None)
    searched = []

    def note_steps(search, *_):
        searched.append((scout._found_at, search.steps))
        raise KeyboardInterrupt

    scout._demonstrate = note_steps
    scout.carry_out(Order(steps=4_000, most_steps=most_steps, bar=0.5))
    [(found_at, steps)] = searched
    assert steps - found_at == min(3 * found_at, most_steps // 10)
