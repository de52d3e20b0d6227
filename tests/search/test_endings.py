"""Plans in which an episode that has ended stays so."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.optimize import minimize

from explore_plugins import PolicySearch, SaturatingCost, available
from explore_plugins.search.planners.cma import evolve
from explore_plugins.search.planners.ilqr import Regulator
from explore_plugins.search.planners.particles import Particles
from tests.helpers import BRIEF_SEARCH, column
from tests.search.test_guided import linear, open_loop

NEAR_FOUR = SaturatingCost([1], 4.0)


def conveyor(rollout):
    """The state moves on by 1, whatever the action. An episode ends beyond 1.5, before the cost would fall."""
    rng = np.random.default_rng(0)
    obs = rng.choice([-1.0, 0, 1], (30, 1)) + rng.normal(0, 0.05, (30, 1))
    dataset = column(obs, rng.uniform(-1, 1, (30, 1)), obs + 1)
    dataset.terminated = dataset.next_obs[..., 0] > 1.5
    settings = {"controller": "linear", "horizon": 6, "restarts": 0, "starts": [0.0], "seed": 0, "cost": NEAR_FOUR}
    both = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,))
    options = {"model_options": {"fit_steps": 12}, "rollout_options": BRIEF_SEARCH[rollout]}
    return PolicySearch(both, rollout=rollout, **options, **settings).fit(dataset), dataset


@pytest.mark.filterwarnings("ignore:the cost's gradient")
@pytest.mark.parametrize("rollout", available("planner"))
def test_the_steps_after_an_ending_cost_as_the_worst_real_ending_did(rollout, tmp_path):
    agent, dataset = conveyor(rollout)
    worst = 1 - np.exp(-((4 - dataset.next_obs[dataset.terminated].min()) ** 2) / 2)
    agent.save(tmp_path / "search.pt")
    for each in (agent, PolicySearch.load(tmp_path / "search.pt")):
        np.testing.assert_allclose(each.forecast().cost, [1 - np.exp(-4.5), 1 - np.exp(-2), *[worst] * 4], atol=0.02)
    if rollout != "moments":
        np.testing.assert_allclose(agent.forecast().mean[:, 0], [0, 1, 2, 2, 2, 2, 2], atol=0.1)


def goal_and_cliff(cost, goal_pays=10.0):
    """The action moves the state. An episode ends at a goal beyond 1, or at a cliff beyond −1."""
    rng = np.random.default_rng(0)
    obs, action = rng.uniform(-1, 1, (2, 60, 1))
    dataset = column(obs, action, obs + action / 2)
    place = dataset.next_obs[..., 0]
    dataset.terminated = abs(place) > 1
    dataset.reward = np.select([place > 1, place < -1], [goal_pays, -10], -0.1)
    both = spaces.Box(-9, 9, (1,)), spaces.Box(-1, 1, (1,))
    options = {"model_options": {"fit_steps": 30}, "rollout_options": {"generations": 25}}
    settings = {"rollout": "evolution", "controller": "linear", "horizon": 12, "starts": [0.0], "restarts": 0}
    return PolicySearch(both, cost=cost, seed=0, **options, **settings).fit(dataset)


@pytest.mark.parametrize(("goal_pays", "enters"), [(10.0, True), (-0.1, False)])
def test_a_given_cost_shuns_a_cliff_and_not_the_goal_that_the_task_pays_for(goal_pays, enters):
    agent = goal_and_cliff(lambda obs, action, next_obs: (next_obs[:, 0] - 1.2) ** 2, goal_pays)
    assert (agent.forecast().mean.max() > 1.05) == enters


def test_a_plan_earns_a_goals_reward_once():
    agent = goal_and_cliff("learned")
    assert -10 <= agent.forecast().cost.sum() < -8
    at_the_edge = torch.linspace(0.9, 1.1, 200)[:, None].expand(3, -1, -1) * torch.tensor([1, 0, 1])[:, None, None]
    ending = 1 - agent.model.outcomes.survival(*at_the_edge)
    assert (-agent._parts.problem.cost(*at_the_edge) <= 10 * ending + 1e-4).all()


def test_ilqr_weighs_the_risk_of_an_ending_as_bfgs_does():
    def cost(state, control, after):
        return after.square().sum(-1) - 5

    def survival(state, control, after):
        return (3 + 2 * after[:, 1]).sigmoid()

    def expected_total(controls):
        state, lasts, total = torch.tensor([[2.0, 0.0]]).double(), 1, 0
        for control in torch.tensor(controls).view(-1, 1, 1):
            state = linear(state, control)
            total += lasts * cost(None, None, state).item() + 0.3 * control.item() ** 2
            lasts *= survival(None, None, state).item()
        return total

    subject = Regulator(linear, cost, 0.3, torch.ones(5, 1).double(), survival)
    plans, damping = open_loop(linear, torch.zeros(5, 1, 1).double()), torch.ones(1).double()
    for _ in range(25):
        plans, damping = subject.iterate(plans, damping)
    np.testing.assert_allclose(plans.controls.flatten(), minimize(expected_total, np.zeros(5)).x, atol=0.01)


def test_cma_es_finds_the_floor_of_a_narrow_slanted_valley():
    generator = torch.Generator().manual_seed(0)
    matrix = torch.linalg.qr(torch.randn(6, 6, generator=generator)).Q * torch.logspace(0, 3, 6)
    best = evolve(lambda rows: ((rows - 3) @ matrix).square().sum(1), torch.zeros(6), 0.1, 32, 120, generator)
    np.testing.assert_allclose(best, 3, atol=1e-3)


class Ledge(gym.Env):
    """The state doubles, unless an action pushes it back. An episode ends beyond ±1."""

    observation_space = spaces.Box(-9, 9, (1,))
    action_space = spaces.Box(-2, 2, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.uniform(-0.1, 0.1, 1).astype(np.float32)
        return self.state, {}

    def step(self, action):
        self.state = 2 * self.state + action
        return self.state, 1.0, bool(abs(self.state) > 1), False, {}


class Unpaid(Ledge):
    def step(self, action):
        return self.state, -1.0, False, False, {}


def test_while_every_reward_is_the_same_trials_stay_random_and_nothing_is_searched(monkeypatch):
    monkeypatch.delattr(Particles, "improve")
    agent = PolicySearch(Unpaid(), rollout="particles", trial_steps=10, model_options={"fit_steps": 2}, seed=0)
    with pytest.warns(UserWarning, match="every reward so far is the same"):
        agent.learn(2, progress=False)
    assert len(agent.model.dynamics.pool.rows[:, 1].unique()) == 20


def test_trials_that_end_early_turn_gentle_and_go_on_until_they_hold_a_horizon():
    options = {"model_options": {"fit_steps": 2}, "rollout_options": BRIEF_SEARCH["particles"]}
    agent = PolicySearch(Ledge(), horizon=12, seed=0, **options)
    while not agent.history or agent.history[-1].predicted_cost is None:
        agent.learn(1, progress=False)
    steps = [trial.steps for trial in agent.history]
    assert sum(steps[:-1]) < 12 <= sum(steps)
    obs, action, change = agent.model.dynamics.pool.rows[steps[0] :].T
    assert action.abs().max() <= 0.4
    assert (obs + change).abs().max() <= 1  # since the last steps are kept from the dynamics
    assert len(agent.model.outcomes.endings()[0]) == len(steps)
