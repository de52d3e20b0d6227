"""What the bonus "auto" resolves to."""

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, PPO

from explore_plugins import Explorer, Transitions
from explore_plugins.bonuses import auto
from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.testing.harness import VECTOR, random_stream

from .helpers import clocks, explorer, tiny

EPISODIC = "e3b on inverse-dynamics, first-visit"
PLACE = spaces.Box(-9, 9, (2,))


@pytest.mark.parametrize(
    ("space", "lifelong"),
    [
        (VECTOR, "vime, rnd"),
        (spaces.Dict(place=VECTOR, key=spaces.Discrete(2)), "vime, rnd"),
        (spaces.Box(0, 1, (980,)), "rnd"),
        (spaces.Discrete(16), "rnd"),
        (spaces.Box(0, 255, (16, 16, 3), np.uint8), "rnd"),
    ],
)
def test_it_chooses_by_the_space(space, lifelong):
    assert explorer("auto", space).description == f"auto({lifelong}, {EPISODIC})"


@pytest.mark.parametrize(("algorithm", "terms"), [(PPO, f"vime, rnd, {EPISODIC}"), (DQN, "vime, rnd")])
def test_it_logs_its_choice_which_off_policy_is_not_episodic(algorithm, terms):
    model = tiny(algorithm, clocks(algorithm)).learn(32, callback=BonusCallback("auto"), log_interval=None)
    assert model.logger.name_to_value["explore/bonus"] == f"auto({terms})"


@pytest.mark.parametrize(("bonus", "keywords"), [("auto", {}), ("sum", {"terms": ["auto", "l2"]})])
def test_a_file_holds_the_choice(bonus, keywords, tmp_path, monkeypatch):
    engine, stream = explorer(bonus, **keywords), random_stream()
    engine.observe(stream)
    engine.save(tmp_path / "a.pt")
    monkeypatch.setattr(auto, "_FEW", 0)
    loaded = Explorer.load(tmp_path / "a.pt")
    assert "vime" in loaded.description
    np.testing.assert_array_equal(loaded.observe(stream), engine.observe(stream))


@pytest.mark.parametrize(("last_reward", "counts"), [(0.0, False), (1.0, True)])
def test_the_episodic_term_counts_only_while_episodes_do_not_end_in_death(last_reward, counts):
    stream = random_stream(steps=64)
    stream.truncated[:], stream.reward = False, last_reward * stream.terminated
    scores = []
    for ridge in (0.1, 10.0):
        engine = explorer("auto", terms={"rnd": 1, "e3b": {"ridge": ridge}})
        engine.observe(stream)
        scores.append(engine.score(stream))
    assert np.allclose(*scores) != counts


def walk(noise=0.0, dies=False, steps=40):
    """Two envs pace the cells 0, 1, 2, 1, 0, … in episodes of 10 steps, so that 8 steps in 10 return to a cell."""
    cells = np.resize([0, 1, 2, 1], 11)
    rng = np.random.default_rng(0)
    places = cells[:, None, None] + noise * rng.normal(size=(steps // 10, 11, 2, 2))
    obs, next_obs = (part.reshape(steps, 2, 2).astype(np.float32) for part in (places[:, :-1], places[:, 1:]))
    ends = np.broadcast_to(np.arange(steps)[:, None] % 10 == 9, (steps, 2))
    return Transitions(
        obs, rng.integers(0, 2, (steps, 2)), np.zeros((steps, 2)), next_obs, ends & dies, ends & ~np.array(dies)
    )


def walker():
    return Explorer("auto", PLACE, spaces.Discrete(2), seed=0, update_every=20)


def pays_first_visits_alone(subject):
    return (subject.score(walk(steps=10))[:, 0] > 0).tolist() == [True] * 2 + [False] * 8


@pytest.mark.parametrize(
    ("stream", "revisits", "counts"), [(walk(), 0.8, True), (walk(noise=0.01), 0, False), (walk(dies=True), 0.8, False)]
)
def test_it_counts_visits_where_states_repeat_and_the_agent_survives(stream, revisits, counts):
    subject = walker()
    subject.observe(stream)
    assert subject.metrics["revisits"] == pytest.approx(revisits)
    assert pays_first_visits_alone(subject) == subject.metrics["counts_visits"] == counts
    assert ("e3b/encoder_loss" in subject.metrics) != counts


def test_it_stops_counting_visits_once_the_agent_sees_only_noise():
    subject = walker()
    subject.observe(walk())
    subject.observe(walk(noise=0.01, steps=150))
    assert 0.02 < subject.metrics["revisits"] < 0.25
    assert pays_first_visits_alone(subject)
    subject.observe(walk(noise=0.01, steps=300))
    assert subject.score(walk(steps=10)).all()


def test_a_file_holds_that_it_counts_visits(tmp_path):
    subject = walker()
    subject.observe(walk()[:35])
    subject.save(tmp_path / "a.pt")
    loaded = Explorer.load(tmp_path / "a.pt")
    np.testing.assert_array_equal(loaded.observe(walk()[5:]), subject.observe(walk()[5:]))
    assert pays_first_visits_alone(loaded)


def test_a_term_that_wakes_remembers_no_earlier_episode():
    subject = walker()
    subject.observe(walk()[5:])  # so that each update falls in the middle of an episode
    assert subject.engine.bonus.terms[-1].resting is False
    subject.observe(walk(noise=0.01, steps=450))
    assert not subject.metrics["counts_visits"]
    assert not subject.engine.bonus.terms[-1].bonus.memories


def test_a_first_visit_with_nothing_to_switch_to_stays_at_work():
    subject = Explorer("auto", PLACE, spaces.Discrete(2), seed=0, update_every=20, terms=["rnd", "first-visit"])
    subject.observe(walk(noise=0.01))
    assert pays_first_visits_alone(subject)


@pytest.mark.parametrize(("last_reward", "survival"), [(-1, 1), (0, 1), (-10, 0)])
def test_where_steps_cost_an_ending_at_no_extra_cost_is_no_death(last_reward, survival):
    subject, stream = walker(), walk(dies=True)
    stream.reward = np.where(stream.terminated, last_reward, -1.0)
    subject.observe(stream)
    assert subject.metrics["survival"] == survival
