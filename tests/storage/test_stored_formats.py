"""What an earlier release stored still opens, whole.

The files in ``data/`` are never rewritten. A new format version gets new files beside them.
"""

import pickle
import shutil
import zipfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.envs.registration import EnvSpec
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor

from explore_plugins import Explorer, PolicySearch, Transitions, WorldModel
from explore_plugins.integrations.runs import folder
from explore_plugins.integrations.runs.driver import run_one
from explore_plugins.integrations.sb3 import ThompsonPolicy
from explore_plugins.integrations.studies import compare, report
from explore_plugins.integrations.studies.study import Study
from explore_plugins.testing.harness import random_stream
from tests.helpers import DATA, assert_same_but_for_a_fade, clocks
from tests.integrations.sb3.test_action_masks import Toll

pytestmark = pytest.mark.weight_may_rest

EXPECTED = np.load(DATA / "expected-v1.npz")
STREAM = Transitions(*(EXPECTED[key] for key in ("obs", "action", "reward", "next_obs", "terminated", "truncated")))


BONUSES_V1 = ["vime", "l2", "complexity-gain", "disagreement", "gp-gain", "rnd", "icm", "ride", "e3b", "re3", "ngu"]
BONUSES_V1 += ["pseudo-counts", "hash-counts", "sum", "product"]


def assert_goes_on(explorer, stream, expected):
    """Its weight stays where release 1's fade had brought it."""
    pending = explorer.pending
    size, waiting = pending.size, pending.count
    bonuses = explorer.observe(stream)
    np.testing.assert_allclose(bonuses[0], expected[0], atol=1e-3)
    assert_same_but_for_a_fade(bonuses, expected, size, waiting)


@pytest.mark.parametrize("bonus", BONUSES_V1)
def test_explorer_v1(bonus):
    explorer = Explorer.load(DATA / f"explorer-v1-{bonus}.pt")
    assert_goes_on(explorer, STREAM, EXPECTED[bonus])


def test_explorer_v2_keeps_its_terms_and_rests_on_a_task_that_rewards_it():
    explorer = Explorer.load(DATA / "explorer-v2-auto.pt")
    np.testing.assert_allclose(explorer.score(STREAM), np.load(DATA / "scores-v2.npz")["auto"], rtol=1e-3)
    np.testing.assert_array_equal(explorer.observe_rollout(STREAM, STREAM.reward), STREAM.reward.astype(np.float32))
    assert explorer.fade_reason == "return may be rising"


def test_explorer_v2_that_counted_visits_and_had_found_nothing_explores_on():
    explorer = Explorer.load(DATA / "explorer-v2-visits.pt")
    stream = random_stream(explorer.observation_space, explorer.action_space, envs=1)
    np.testing.assert_allclose(explorer.score(stream), np.load(DATA / "scores-v2.npz")["visits"], rtol=1e-3)
    stream.reward[:] = 0
    assert all(explorer.observe(stream).any() for _ in range(3))
    assert explorer.metrics["fade_factor"] == 1


def test_todays_auto_resumes_with_the_terms_of_an_older_one():
    stored = Explorer.load(DATA / "explorer-v2-auto.pt")
    spaces = stored.observation_space, stored.action_space
    todays = Explorer("auto", *spaces, update_every=16, critic_options={"hidden": (4,)})
    todays.load_state_dict(torch.load(DATA / "explorer-v2-auto.pt", weights_only=True))
    assert todays.description == stored.description != Explorer("auto", *spaces).description
    np.testing.assert_array_equal(todays.score(STREAM), stored.score(STREAM))


@pytest.mark.parametrize("name", ["mlp", "gaussian", "ensemble", "bnn", "latent-bnn", "cvae", "gp"])
def test_model_v1(name):
    model = WorldModel.load(DATA / f"model-v1-{name}.pt")
    np.testing.assert_allclose(model.predict(STREAM.obs, STREAM.action), EXPECTED[name], atol=1e-4)
    assert model.update(STREAM)["held_out_error"] > 0
    assert not model.outcomes.has_limits


def test_model_v2():
    """Its episodes ended where the next observation was above 0.8."""
    model = WorldModel.load(DATA / "model-v2.pt")
    obs = np.array([[0.78], [0.82], [9.0]])
    assert model.outcome(obs, 0 * obs, obs)[1].tolist() == [False, True, True]


@pytest.mark.parametrize("rollout", ["particles", "moments"])
def test_policy_search_v1(rollout):
    agent = PolicySearch.load(DATA / f"search-v1-{rollout}.pt", "Explore/CartPoleSwingUp-v0")
    np.testing.assert_allclose(agent.forecast().mean, EXPECTED[rollout], atol=1e-3)
    assert len(agent.learn(1, progress=False).history) == 2


def test_policy_search_v2():
    agent = PolicySearch.load(DATA / "search-v2.pt")
    np.testing.assert_allclose(agent.predict(np.zeros(3))[0], [0.01399, 0.05149], atol=1e-4)


def test_run_folder_v1():
    run = folder.read(DATA / "run-v1")
    assert run.finished
    assert run.episodes[0].reward == run.episodes[0].length
    assert Explorer.load(DATA / "run-v1" / "explorer.pt").steps == run.settings.steps
    assert PPO.load(DATA / "run-v1" / "model.zip").num_timesteps == run.settings.steps
    assert run_one(run.settings).episodes


@pytest.mark.parametrize("posterior", ["bootstrap", "bayes"])
def test_thompson_v1(posterior):
    model = DQN.load(DATA / f"thompson-v1-{posterior}.zip", clocks(DQN), device="cpu")
    model.load_replay_buffer(DATA / f"thompson-v1-{posterior}-buffer.pkl")
    for policy in (model.policy, ThompsonPolicy.load(DATA / f"thompson-v1-{posterior}-policy.pt", "cpu")):
        np.testing.assert_allclose(policy.q_values(STREAM.obs[0]), EXPECTED[posterior], atol=1e-5)
    assert model.replay_buffer.size() == 12
    assert model.learn(8, reset_num_timesteps=False).replay_buffer.size() == 16


def test_thompson_v2_with_action_masks():
    model = DQN.load(DATA / "thompson-v2-hypermodel.zip", Toll(), device="cpu")
    model.load_replay_buffer(DATA / "thompson-v2-hypermodel-buffer.pkl")
    for policy in (model.policy, ThompsonPolicy.load(DATA / "thompson-v2-hypermodel-policy.pt", "cpu")):
        np.testing.assert_allclose(policy.q_values(1)[0], [1.82991, 2.41253, 3.01383], atol=1e-4)
    assert model.replay_buffer.next_legal[0, 0].tolist() == [True, False, True]
    assert model.learn(3, reset_num_timesteps=False).replay_buffer.size() == 16


def test_thompson_v2_keeps_its_units_and_its_form_when_it_is_saved_again(tmp_path):
    DQN.load(DATA / "thompson-v2-hypermodel.zip", device="cpu").save(tmp_path / "model.zip")
    model = DQN.load(tmp_path / "model.zip", device="cpu")
    np.testing.assert_allclose(model.policy.q_values(1)[0], [1.82991, 2.41253, 3.01383], atol=1e-4)
    assert model.q_net.units is None


def test_thompson_v3_goes_on_with_a_buffer_of_version_2():
    model = DQN.load(DATA / "thompson-v3-hypermodel.zip", Toll(), device="cpu")
    model.load_replay_buffer(DATA / "thompson-v2-hypermodel-buffer.pkl")
    np.testing.assert_allclose(model.policy.q_values(1)[0], [5.92173, 6.04099, 5.82341], rtol=1e-4)
    assert model.learn(3, reset_num_timesteps=False).replay_buffer.size() == 16


def test_study_v1(tmp_path, no_workers):
    study = shutil.copytree(DATA / "study-v1", tmp_path / "study")
    stored = report(study)
    assert (stored.rows[0].iqm, list(stored.failures.values())) == (33.0, ["the worker died\n"])
    shared = vars(Study.read(study).conditions)
    found = compare("CartPole-v1", study, algos="a2c", strategies="l2", vary={"weight": [0.5]}, seeds=1, **shared)
    labels = ["none", "l2 weight=0.5 (begun in an earlier release)", "l2 weight=0.5"]
    assert [(row.strategy, row.seeds) for row in found.rows] == [(label, 1) for label in labels]
    assert "1 of 3 runs went on from a checkpoint" in str(found)


def test_explorer_v1_with_images_waiting_for_an_update():
    explorer = Explorer.load(DATA / "explorer-v1-images.pt")
    stream = random_stream(explorer.observation_space, explorer.action_space, steps=40)
    assert_goes_on(explorer, stream[22:], np.load(DATA / "bonuses-v1.npz")["images"])


def test_thompson_v1_with_convolutions(tmp_path):
    policy = ThompsonPolicy.load(zipfile.ZipFile(DATA / "thompson-v1-images-policy.zip").extract("policy.pt", tmp_path))
    expected = np.load(DATA / "bonuses-v1.npz")["thompson"]
    np.testing.assert_allclose(policy.q_values(np.full((1, 36, 36), 200, np.uint8)), expected, atol=1e-5)


def test_a_wrapped_envs_spec_from_release_1_builds_it_again():
    env = gym.make(EnvSpec.from_json((DATA / "env-spec-v1.json").read_text(encoding="utf-8")))
    env.reset(seed=0)
    assert "intrinsic_reward" in env.step(env.action_space.sample())[-1]
    assert is_wrapped(env, Monitor)


def test_a_schedule_and_a_dataset_that_were_pickled_under_release_1():
    schedule, dataset = pickle.loads((DATA / "values-v1.pkl").read_bytes())
    assert schedule(5) == 0.5
    np.testing.assert_array_equal(dataset[1:].obs, random_stream(steps=2).obs[1:])


def test_model_v3():
    """It was fitted to 6 transitions with a pool_size of 4, and 3 more wait in its queue."""
    model = WorldModel.load(DATA / "model-v3.pt")
    assert model.queued == 3
    for _ in range(2):
        model.update(STREAM[:1, :1])
    assert model.holds(random_stream(steps=2).obs).all()


def test_policy_search_v3():
    agent = PolicySearch.load(DATA / "search-v3.pt")
    assert agent.model.dynamics.pool.kept == 6
    np.testing.assert_allclose(agent.predict(np.zeros(3))[0], [0.00414, -0.00263], atol=1e-4)
