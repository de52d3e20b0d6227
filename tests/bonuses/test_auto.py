"""What the bonus "auto" resolves to, and the terms that it brings."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.spatial.distance import cdist
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv

from explore_plugins import Explorer, Transitions
from explore_plugins.bonuses import auto
from explore_plugins.integrations.sb3 import BonusCallback, VecExplorationBonus
from explore_plugins.testing.harness import CONTROL, VECTOR, random_stream
from explore_plugins.wrappers import ExplorationBonus
from tests.helpers import RAW, Clock, clocks, column, explorer, tiny

pytestmark = pytest.mark.weight_may_rest

LEARNED = "rnd, e3b on inverse-dynamics, first-visit"


@pytest.mark.parametrize(
    ("space", "terms"),
    [
        (VECTOR, "frontier"),
        (spaces.Box(0, 1, (2,)), "frontier"),
        (spaces.Box(-np.inf, np.inf, (348,)), "frontier"),
        (spaces.Dict(place=VECTOR, key=spaces.Discrete(2)), "frontier"),
        (spaces.Discrete(500), "counts, first-visit"),
        (spaces.Box(0, 20, (2,), np.int64), "counts, first-visit"),
        (spaces.Tuple([spaces.MultiDiscrete([9, 9]), spaces.MultiBinary(3)]), "counts, first-visit"),
        (spaces.Box(0, 1, (980,)), "feature-counts, first-visit"),
        (spaces.Box(0, 255, (7, 7, 3), np.uint8), "feature-counts, first-visit"),
        (spaces.Box(0, 1, (10, 10, 4), bool), "feature-counts, first-visit"),
        (spaces.Box(0, 1000, (2,), np.int32), "frontier"),
        (spaces.Box(0, 1000, (100,), np.int32), "frontier"),
        (spaces.Box(-10, 10, (980,)), LEARNED),
        (spaces.Box(0, 255, (16, 16, 3), np.uint8), LEARNED),
    ],
)
def test_it_chooses_by_the_space(space, terms):
    assert explorer("auto", space).description == f"auto({terms})"
    assert not explorer("auto", space, off_policy=True).episodic


@pytest.mark.parametrize(("algorithm", "episodic"), [(PPO, True), (DQN, False)])
def test_it_logs_its_choice_and_its_reason_and_off_policy_is_not_episodic(algorithm, episodic):
    callback = BonusCallback("auto", update_every=16)
    logged = tiny(algorithm, clocks(algorithm)).learn(32, callback, log_interval=None).logger.name_to_value
    assert (logged["explore/bonus"], callback.explorer.episodic) == ("auto(frontier)", episodic)
    assert (logged["explore/fade_factor"], logged["explore/fade_reason"]) == (0, "end of the budget")


@pytest.mark.parametrize(("algorithm", "episodic"), [(PPO, True), (DQN, False)])
def test_a_wrapper_chooses_for_its_learner_unasked(algorithm, episodic):
    for wrap in (
        lambda env: ExplorationBonus(env, "auto"),
        lambda env: VecExplorationBonus(DummyVecEnv([lambda: env]), "auto"),
    ):
        env = wrap(Clock())
        tiny(algorithm, env).learn(16)
        assert env.explorer.episodic == episodic


@pytest.mark.parametrize(("bonus", "keywords"), [("auto", {}), ("sum", {"terms": ["auto", "l2"]})])
def test_a_file_holds_the_choice(bonus, keywords, tmp_path, monkeypatch):
    subject, stream = explorer(bonus, weight=1, **keywords), random_stream()
    subject.observe(stream)
    subject.save(tmp_path / "a.pt")
    monkeypatch.setattr(auto, "_MEASURABLE", 0)
    loaded = Explorer.load(tmp_path / "a.pt")
    assert "frontier" in loaded.description
    np.testing.assert_array_equal(loaded.observe(stream), subject.observe(stream))


def test_the_episodic_part_counts_where_every_episode_ends_in_death():
    stream = random_stream(steps=64)
    stream.truncated[:] = stream.reward[:] = 0
    subject = explorer("auto")
    subject.observe(stream)
    lingering = column(np.zeros((5, 3), np.float32), np.zeros((5, 2), np.float32), np.zeros((5, 3), np.float32))
    assert (np.diff(subject.score(lingering)[:, 0]) < 0).all()


def wander(steps=4_000, scale=1.0):
    """Features: a place that the action moves, white noise, drifting noise, a clock, and a constant."""
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (steps, 2)).astype(np.float32)
    states = np.zeros((steps + 1, 5), np.float32)
    for step, action in enumerate(actions):
        place, _, drift, _, _ = states[step]
        states[step + 1] = 0.99 * place + action[0], rng.normal(), 0.99 * drift + rng.normal(), step / 100, 7
    states[0, 3:] = -0.01, 7
    states *= np.float32(scale)
    return column(states[:-1], actions, states[1:])


def frontier(stream, **options):
    subject = Explorer(
        "frontier", spaces.Box(-np.inf, np.inf, (5,)), CONTROL, seed=0, update_every=500, **RAW, **options
    )
    subject.observe(stream)
    return subject


def test_frontier_measures_what_the_agent_moves_and_leaves_out_noise_and_clocks():
    stream = wander()
    metric = frontier(stream).scorer.bonus.metric
    place, white, drift, clock, constant = metric(torch.as_tensor(stream.obs[:, 0])).std(0).tolist()
    assert place == pytest.approx(1, abs=0.02)
    assert drift < 0.15
    assert max(white, clock, constant) < 1e-3


def test_frontier_leaves_out_a_clock_where_final_observations_are_lacking():
    stream = wander()
    stream.lacks_next_obs = stream.truncated = np.arange(len(stream.reward))[:, None] % 20 == 19
    assert frontier(stream).scorer.bonus.metric.gains[3] == 0


def test_frontier_has_no_units():
    plain, scaled = wander(), wander(scale=[1e3, 1e-3, 1, 10, 1])
    np.testing.assert_allclose(frontier(plain).score(plain[:50]), frontier(scaled).score(scaled[:50]), rtol=0.02)


def test_frontier_equals_a_plain_loop():
    stream = wander()
    stream.truncated = np.arange(4_000)[:, None] == 3_999
    subject = frontier(stream, sample_size=64)
    bonus = subject.scorer.bonus
    known = bonus.metric(bonus.sample[:, -5:]).numpy().reshape(4, 16, 5)
    path = bonus.metric(torch.as_tensor(stream.obs[:31, 0])).numpy()
    expected = []
    for step in range(1, 31):
        rarity = np.sqrt(np.mean([cdist(path[[step]], group).min() ** 2 for group in known]))
        visits = np.exp(-0.5 * (cdist(path[[step]], path[:step]) / 0.2) ** 2).sum()
        expected.append(rarity / (1 + visits))
    np.testing.assert_allclose(subject.score(stream[:30])[:, 0], expected, rtol=1e-5)


def test_frontier_scores_the_states_of_its_sample_alike_and_above_0():
    lap = wander(steps=10)
    lap = Transitions.concatenate([lap] * 50)
    scores = frontier(lap, episodic=False).score(lap[:10])
    assert 0 < scores.min() == scores.max() < 1e-5


def test_frontiers_sample_is_uniform_over_the_run():
    clock = frontier(wander()).scorer.bonus.sample[:, 3].numpy()
    assert len(set(clock)) == 1_024
    np.testing.assert_allclose(np.histogram(clock, 4, (0, 40))[0], 256, atol=45)


@pytest.mark.parametrize(
    ("space", "familiar", "new"), [(spaces.Box(0, 1, (65,)), 0.2, 0.8), (spaces.Box(0, 255, (128,), np.uint8), 5, 21)]
)
def test_feature_counts_tell_fractions_and_bytes_apart(space, familiar, new):
    def staying(value):
        states = np.full((16, *space.shape), value, space.dtype)
        return column(states, np.zeros((16, 2), np.float32), states)

    subject = explorer("feature-counts", space, **RAW)
    subject.observe(staying(familiar))
    np.testing.assert_allclose(subject.score(staying(new)), 17 * subject.score(staying(familiar)), rtol=1e-5)


def test_a_ready_explorer_chooses_for_its_learner_too():
    ready = Explorer("auto", Clock().observation_space, Clock().action_space)
    tiny(DQN, Clock()).learn(16, BonusCallback(ready))
    assert not ready.episodic


def test_feature_counts_equal_a_plain_loop():
    space = spaces.Box(0, 3, (6,), np.int64)
    stream = random_stream(space, steps=20, envs=2)
    subject = Explorer("feature-counts", space, CONTROL, update_every=40, **RAW)
    subject.observe(stream)
    seen = stream.next_obs.reshape(-1, 6)
    fresh = random_stream(space, steps=5, envs=1, seed=1)
    expected = [
        sum(1 / (1 + np.sum(seen[:, index] == value)) for index, value in enumerate(state) if value)
        for state in fresh.next_obs[:, 0]
    ]
    np.testing.assert_allclose(subject.score(fresh)[:, 0], expected, rtol=1e-5)
