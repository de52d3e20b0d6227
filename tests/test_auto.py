"""What the bonus "auto" resolves to."""

import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3 import DQN, PPO

from explore_plugins import Explorer
from explore_plugins.bonuses import auto
from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.testing.harness import VECTOR, random_stream

from .helpers import clocks, explorer, tiny

EPISODIC = "e3b on inverse-dynamics"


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
