"""The choice of goals, with an agent that walks straight to whichever it is shown."""

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv

from explore_plugins.go_explore.random_actions import RandomActions
from explore_plugins.goals.curriculum import Curriculum
from explore_plugins.goals.density import goal_scale, rarity
from explore_plugins.goals.trip import Trip
from explore_plugins.integrations.sb3.internals.hindsight import StoredEpisodes, are_reached
from tests.goals.line import Line


def test_rarity_is_the_mean_distance_to_ten_neighbours_in_units_of_the_spread():
    rng = np.random.default_rng(0)
    crowd, goals = rng.normal(1e6, [1, 100, 0], (50, 3)), rng.normal(1e6, [1, 100, 0], (4, 3))
    spread = np.concatenate([crowd, goals])[:, :2].std(0)
    expected = [np.mean(sorted(np.linalg.norm((goal - other)[:2] / spread) for other in crowd)[:10]) for goal in goals]
    np.testing.assert_allclose(rarity(goals, crowd, goal_scale(crowd, goals)), expected)


def trip(places, **keywords):
    return Trip(np.array(places, float)[:, None], np.ones(1), 2, **{"leads_to_task": False} | keywords)


ACTIONS = RandomActions(spaces.Box(-1, 1), np.random.default_rng(0))


def test_a_trip_skips_its_trails_loops_and_ends_in_random_actions():
    walk = trip([0, 1, -5, -6, 1, 2, 3, 4])
    waypoints = []
    for place in (1, 2, 3):
        walk.advance(np.array([place]), False, ACTIONS)
        waypoints += walk.goal(None).tolist()
        assert walk.random_action is None
    assert waypoints == [3, 4, 4]
    for _ in range(10):
        walk.advance(np.array([3.6]), True, ACTIONS)
        assert walk.has_arrived
        assert walk.random_action is not None


def test_a_stuck_agent_acts_at_random_and_then_tries_again():
    walk = trip([0, 1, 2, 3])
    is_random = ""
    for _ in range(30):
        walk.advance(np.zeros(1), False, ACTIONS)
        is_random += "." if walk.random_action is None else "r"
    assert is_random.startswith(".r")
    assert set(is_random.split(".")) == {"", "r", "rr"}


def test_a_trip_to_the_task_ends_with_its_goal_and_the_policys_actions():
    walk = trip([0, 1], leads_to_task=True)
    for _ in range(10):
        walk.advance(np.ones(1), False, ACTIONS)
        assert (walk.goal("task"), walk.random_action) == ("task", None)


def train(episodes, sight, **task):
    """The agent dithers if its goal is out of sight. Returns the curriculum, the buffer and each episode's goals."""
    envs = DummyVecEnv([lambda: Line(length=40, **task)])
    line = envs.envs[0]
    buffer = HerReplayBuffer(610, envs.observation_space, envs.action_space, envs)
    curriculum = Curriculum(envs.action_space, 0.2, seed=0)
    rng = np.random.default_rng(0)
    obs = envs.reset()
    curriculum.start(obs["achieved_goal"], True)
    shown = []
    for _ in range(40 * episodes):
        curriculum.plan(obs["achieved_goal"], obs["desired_goal"], StoredEpisodes(buffer, envs))
        goals = curriculum.goals(obs["desired_goal"])
        gap = (goals - obs["achieved_goal"]) / line.unit
        actions = curriculum.actions(2 * gap.clip(-1, 1) if abs(gap) < sight else rng.uniform(-2, 2, (1, 1)))
        new_obs, rewards, dones, infos = envs.step(actions)
        final = {key: value[None] for key, value in infos[0].get("terminal_observation", {}).items()}
        buffer.add(obs, final or new_obs, actions, rewards, dones, infos)
        obs = new_obs
        reached = are_reached(envs, obs["achieved_goal"], goals, infos)
        curriculum.step(obs["achieved_goal"], reached, rewards == line.pay[1], dones)
        shown.append(goals.item() / line.unit)
    return curriculum, buffer, np.reshape(shown, (episodes, 40))


def test_the_edge_moves_out_to_a_far_goal_and_trips_then_lead_there():
    curriculum, buffer, _ = train(40, sight=8, goal=20)
    assert buffer.rewards.mean() > 0.1
    assert curriculum.metrics()["task_success"] == 0  # trips are not reported
    assert curriculum.metrics()["within_reach"] > 0


def test_an_agent_that_reaches_the_tasks_goals_is_shown_no_other():
    curriculum, _, shown = train(10, sight=99, goal=20)
    assert (shown == 20).all()
    assert curriculum.metrics() == {"task_success": 1, "task_share": 1}


@pytest.mark.parametrize("units", [{"unit": 1024}, {"unit": 1 / 1024}, {"pay": (-1000, 0)}, {"pay": (5, 5.01)}])
def test_goals_and_rewards_have_no_units(units):
    plain = train(8, sight=8)[2]
    assert (plain != 40).any()
    np.testing.assert_array_equal(train(8, sight=8, **units)[2], plain)


def test_a_trail_is_its_episode_up_to_the_step_even_across_the_buffers_end():
    _, buffer, _ = train(16, sight=8)
    achieved = buffer.next_observations["achieved_goal"][:, 0]
    trail = StoredEpisodes(buffer, None).trail(np.array([4, 0]))
    np.testing.assert_array_equal(trail, np.concatenate([achieved[600:], achieved[:5]]))
