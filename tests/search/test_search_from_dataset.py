"""The options that PolicySearch.fit takes from its dataset."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_plugins import PolicySearch
from tests.helpers import column
from tests.integrations.studies.test_earlier_folders import run_begun_in
from tests.search.test_search import linear_log, quadratic, regulator

RIVER = "Explore/WetChicken-v0"
QUICK = {"restarts": 0, "trial_steps": 5, "horizon": 2, "seed": 0}


def river_log(n=400):
    env = gym.make(RIVER)
    actions = np.random.default_rng(0).uniform(-1, 1, (n, 2))
    states = np.array([env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)])
    return column(states[:-1], actions, states[1:])


def chosen(agent, *names):
    options = agent.recipes["model"].options | agent.recipes["rollout"].options
    return [options[name] for name in names]


def paddler(**options):
    options = {"fit_steps": 400, "hidden": (8,), **options}
    return PolicySearch(
        RIVER, model="gaussian", cost=quadratic, model_options=options, rollout_options={"updates": 3}, **QUICK
    )


def test_constant_features_do_not_hide_the_noise_of_the_others():
    river = river_log()
    obs, next_obs = (np.pad(part[:, 0], ((0, 0), (0, 30))) for part in (river.obs, river.next_obs))
    spaces = gym.spaces.Box(-10, 10, (32,)), gym.make(RIVER).action_space
    options = {"model_options": {"fit_steps": 8, "hidden": (8,)}, "rollout_options": {"updates": 3}}
    agent = PolicySearch(spaces, model="gaussian", cost=quadratic, **options, **QUICK)
    agent.fit(column(obs, river.action[:, 0], next_obs))
    assert chosen(agent, "n_particles") == [250]
    assert 0.1 < chosen(agent, "min_sd")[0] <= 0.2


def test_a_noisy_dataset_that_jumps_to_its_bounds_and_a_smooth_one_get_other_options():
    noisy = paddler().fit(river_log())
    assert chosen(noisy, "absolute", "censored", "n_particles") == [True, True, 250]
    assert 0.1 < chosen(noisy, "min_sd")[0] < 0.2
    dataset = linear_log(200)
    dataset.next_obs = dataset.obs + (dataset.next_obs - dataset.obs) / 5
    options = {"model_options": {"fit_steps": 8}, "rollout_options": {"updates": 3}}
    smooth = regulator(model="gaussian", cost=quadratic, **options).fit(dataset)
    assert chosen(smooth, "absolute", "censored", "n_particles") == [False, False, 24]
    assert chosen(smooth, "min_sd")[0] < 0.02


def test_given_options_stand_and_all_of_them_are_saved(tmp_path):
    agent = paddler(censored=False, min_sd=0.02)
    model = agent.model
    assert agent.fit(river_log()).model is model
    agent.save(tmp_path / "search.pt")
    loaded = PolicySearch.load(tmp_path / "search.pt", cost=quadratic)
    np.testing.assert_array_equal(loaded.forecast().mean, agent.forecast().mean)
    for each in (agent, loaded.fit(river_log(200))):
        assert chosen(each, "censored", "min_sd", "fit_steps", "updates", "absolute") == [False, 0.02, 400, 3, True]


def test_training_stops_early_on_a_dataset_of_noise():
    rng = np.random.default_rng(0)
    dataset = column(rng.normal(size=(100, 2)), rng.normal(size=(100, 1)), rng.normal(size=(100, 2)))
    agent = regulator(model="gaussian", cost=quadratic, rollout_options={"updates": 3}).fit(dataset)
    assert agent.model.dynamics.fit_steps == 250


def test_the_support_penalty_follows_the_gaps_in_the_log():
    """On a square grid, the gap is the same for every state."""
    grid = np.stack(np.meshgrid(np.arange(10.0), np.arange(10.0)), -1).reshape(-1, 2)
    options = {"model_options": {"fit_steps": 1}, "rollout_options": {"updates": 3}}
    agent = regulator(model="mlp", cost=quadratic, **options).fit(column(grid + 1_000, grid[:, :1], grid + 1_001))
    assert chosen(agent, "support_weight") == pytest.approx([0.03 * grid[:, 0].var(ddof=1)], rel=1e-3)


def test_the_support_penalty_does_not_vanish_among_many_features():
    obs = np.random.default_rng(0).normal(size=(200, 41))
    obs[:, 0] = 7
    options = {"model_options": {"fit_steps": 1}, "rollout_options": {"updates": 1}, "horizon": 2}
    both = spaces.Box(-9, 9, (41,)), spaces.Box(-9, 9, (1,))
    agent = PolicySearch(both, model="mlp", cost=quadratic, seed=0, **options).fit(column(obs, obs[:, 1:2], obs))
    assert chosen(agent, "support_weight") == pytest.approx([0.5 / 40])


def test_the_support_penalty_is_higher_on_a_lone_state_than_among_many():
    obs = np.random.default_rng(0).normal(size=(1_000, 2))
    obs[0] = 6
    options = {"model_options": {"fit_steps": 1}, "rollout_options": {"updates": 1}}
    agent = regulator(model="mlp", cost=quadratic, **options).fit(column(obs, obs[:, :1], obs))
    states = torch.tensor(obs[:2]).float()
    lone, among_many = sum(agent._parts.planner._straying(agent._parts.problem, states) for _ in range(20))
    assert lone > 50 * among_many


def test_trials_after_a_dataset_are_free_to_leave_it():
    agent = paddler(fit_steps=8).fit(river_log())
    assert chosen(agent, "support_weight")[0] > 0
    assert chosen(agent.learn(1, progress=False), "support_weight", "absolute") == [0, True]


def test_a_fit_that_fails_keeps_the_model_and_its_options():
    def cost(obs, action, next_obs):
        return quadratic(obs, action, next_obs) * np.nan

    options = {"model_options": {"fit_steps": 8}, "rollout_options": {"updates": 3}}
    agent = PolicySearch(RIVER, model="gaussian", cost=cost, **options, **QUICK)
    with pytest.raises(FloatingPointError), pytest.warns(UserWarning, match="always 0 or NaN"):
        agent.fit(river_log())
    assert chosen(agent, "absolute") == [False]
    assert not agent.model.dynamics.fitted


def test_a_run_from_release_1_keeps_its_step_size_through_its_trials():
    agent = {"controller": "mlp", "horizon": 2, "trial_steps": 5, "rollout_options": {"updates": 3}}
    run = run_begun_in(1, RIVER, "policy-search", "mlp", 5, agent=agent, options={"fit_steps": 2})
    run.learn()
    assert chosen(run.model, "learning_rate") == [0.03]


def test_a_plan_avoids_an_ending_that_only_cuts_the_rewards_short():
    """Each step pays 1. The state doubles, unless an action pushes it back, and an episode ends beyond ±1."""
    line = spaces.Box(-3, 3, (1,))
    obs, action = np.random.default_rng(0).uniform(-1, 1, (2, 90, 1))
    dataset = column(obs, action, 2 * obs + action)
    dataset.reward += 1
    dataset.terminated = abs(dataset.next_obs[..., 0]) > 1
    settings = {"controller": "linear", "horizon": 5, "restarts": 0, "starts": [[-0.5], [0.5]], "seed": 0}
    agent = PolicySearch(
        (line, spaces.Box(-1, 1, (1,))),
        model_options={"fit_steps": 30, "max_points": 30},
        rollout_options={"updates": 60, "n_particles": 8, "learning_rate": 0.1},
        **settings,
    ).fit(dataset)
    states = np.array([[-0.5], [0.5]])
    for _ in range(4):
        states = 2 * states + agent.predict(states)[0]
        assert (abs(states) < 1).all()
