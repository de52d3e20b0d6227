"""The model, the planner and the controller that trials choose."""

import copy

import numpy as np
import pytest
from gymnasium import spaces

from explore_plugins import PolicySearch, make_model
from explore_plugins.search import choices, parts, policy_search
from explore_plugins.search.choices import (
    BALANCING,
    GENERAL,
    REACHING,
    Method,
    challenger,
    likeliest_model,
    suitable_methods,
)
from explore_plugins.search.planners.evolution import Evolution
from explore_plugins.search.planners.particles import Particles
from explore_plugins.search.shaped_cost import never
from explore_plugins.search.trials import Trial
from tests.helpers import column
from tests.search.test_endings import Ledge
from tests.search.test_search import quadratic

LINE = spaces.Box(-9, 9, (1,))


@pytest.mark.parametrize(("law", "name"), [(lambda x, u: np.sin(3 * x), "gp"), (lambda x, u: x * u / 4, "mechanical")])
def test_the_model_that_predicts_later_transitions_best_is_chosen(law, name):
    def new_model(recipe):
        return make_model(recipe.name, LINE, LINE, reward=never, termination=never, seed=0, options=recipe.options)

    obs, action = np.random.default_rng(0).uniform(-2, 2, (2, 40, 1))
    assert likeliest_model(column(obs, action, obs + law(obs, action)), (), new_model).name == name


@pytest.mark.parametrize(
    ("terminated", "horizon", "close", "methods"),
    [
        (False, 100, False, [GENERAL]),
        (False, 25, True, [GENERAL, REACHING]),
        (False, 100, True, [REACHING, GENERAL]),
        (True, 25, False, [BALANCING, GENERAL]),
    ],
)
def test_methods_are_ranked_by_the_task(terminated, horizon, close, methods):
    assert suitable_methods([Trial(9, 0, terminated, None)], horizon, close) == methods


def test_other_methods_take_turns_at_doubling_waits_while_returns_stall():
    stalled = [Trial(10, 1.0, False, None)] * 14
    turns = {n: challenger(stalled[: n + 1], 10, [GENERAL, REACHING]) for n in range(14)}
    assert {n: method for n, method in turns.items() if method} == {3: GENERAL, 6: REACHING, 12: GENERAL}
    assert challenger([*stalled[:3], Trial(10, 2.0, False, None)], 10, [GENERAL]) is None


@pytest.mark.parametrize(("last", "rival"), [(50.0, None), (49.0, GENERAL)])
def test_a_return_at_its_ceiling_is_not_stalled(last, rival):
    history = [Trial(10, reward, False, None) for reward in (7.0, 50.0, 50.0, 50.0, last)]
    assert challenger(history, 10, [GENERAL]) == rival


@pytest.fixture
def balancer(monkeypatch):
    """A search at its defaults, which has chosen its parts."""
    monkeypatch.setitem(Evolution.__init__.__kwdefaults__, "generations", 12)
    monkeypatch.setattr(choices, "_MODELS", [("mechanical", {"midpoint": False, "fit_steps": 10})])
    agent = PolicySearch(Ledge(), cost=quadratic, horizon=8, trial_steps=8, random_trials=3, restarts=0, seed=0)
    return agent.learn(3, progress=False)


def names(agent):
    return [agent.recipes[kind].name for kind in ("model", "rollout", "controller")]


def test_the_chosen_parts_balance_and_are_saved_and_give_way_to_a_dataset(balancer, tmp_path, monkeypatch):
    balancer.save(tmp_path / "search.pt")
    loaded = PolicySearch.load(tmp_path / "search.pt", Ledge(), cost=quadratic)
    assert names(loaded) == ["mechanical", "evolution", "linear"]
    assert loaded.learn(1, progress=False).history == balancer.learn(1, progress=False).history
    assert not balancer.history[-1].terminated
    monkeypatch.setattr(Particles, "improve", lambda *_: None)
    obs = np.linspace(-1, 1, 5)[:, None]
    assert names(loaded.fit(column(obs, obs, 3 * obs))) == ["gp", "particles", "rbf"]


def test_a_challenger_takes_over_only_if_it_is_better_and_an_interruption_changes_nothing(balancer, monkeypatch):
    def interrupted(planner, problem):
        raise KeyboardInterrupt

    monkeypatch.setattr(policy_search, "challenger", lambda *_: Method("particles", "linear"))
    monkeypatch.setattr(Evolution, "improve", lambda *_: None)
    before = balancer.predict([0.1])[0]
    monkeypatch.setattr(Particles, "improve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        balancer.learn(1, progress=False)
    monkeypatch.setattr(Particles, "improve", lambda *_: None)
    assert names(balancer.learn(1, progress=False))[1:] == ["evolution", "linear"]
    assert balancer.predict([0.1])[0] == before
    good = copy.deepcopy(balancer._parts.problem.controller.state_dict())
    monkeypatch.setattr(Particles, "improve", lambda _, problem: problem.controller.load_state_dict(good))
    balancer._parts.problem.controller.bias.data.fill_(9)
    assert names(balancer.learn(1, progress=False))[1:] == ["particles", "linear"]


@pytest.mark.parametrize("given", [{"rollout": "particles"}, {"model": "gp", "controller_options": {"n_basis": 3}}])
def test_a_part_that_is_named_or_given_options_stays(given, monkeypatch):
    monkeypatch.setattr(Particles, "improve", lambda *_: None)
    monkeypatch.setattr(parts, "likeliest_model", None)
    agent = PolicySearch(Ledge(), cost=quadratic, horizon=2, random_trials=1, seed=0, **given)
    monkeypatch.setattr(agent.model.dynamics, "fit_steps", 2)
    assert names(agent.learn(1, progress=False)) == ["gp", "particles", "rbf"]
