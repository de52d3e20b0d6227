"""Policy search from Minari's datasets."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch

from explore_plugins import PolicySearch
from explore_plugins.integrations.runs import folder

minari = pytest.importorskip("minari")
h5py = pytest.importorskip("h5py")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:minari")

ID = "swings-v0"
QUICK = {"horizon": 2, "restarts": 0, "rollout_options": {"updates": 1}}
TRAIN = "train Pendulum-v1 --algo policy-search --strategy mlp --option fit_steps=2 --no-progress " + (
    "--agent horizon=2 --agent restarts=0 --agent rollout_options.updates=1"
)


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Two episodes of 4 steps, as rows of obs | action | change."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gym.make("Pendulum-v1", max_episode_steps=4))
    rows = []
    for seed in range(2):
        obs, _ = env.reset(seed=seed)
        for action in np.float32([[-2], [1.5], [0], [seed]]):
            next_obs, *_ = env.step(action)
            rows.append(np.concatenate([obs, action, next_obs - obs]))
            obs = next_obs
    env.create_dataset(ID)
    return torch.tensor(np.array(rows))


def search(env="Pendulum-v1"):
    return PolicySearch(env, model="mlp", model_options={"fit_steps": 2}, starts="episodes", seed=0, **QUICK)


def test_a_dataset_its_id_and_its_folders_give_the_steps_that_were_recorded(recorded, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for source in (minari.load_dataset(ID), ID, tmp_path / ID, f"~/{ID}/data"):
        agent = search().fit(source)
        torch.testing.assert_close(agent.model.dynamics.pool.rows, recorded)
        torch.testing.assert_close(agent._parts.problem.starts, recorded[[0, 4], :3])


def test_a_filtered_dataset_gives_only_its_own_episodes(recorded):
    second = minari.load_dataset(ID).filter_episodes(lambda episode: episode.id == 1)
    torch.testing.assert_close(search().fit(second).model.dynamics.pool.rows, recorded[4:])


def test_a_dataset_of_another_task_or_of_no_name_is_refused(recorded):
    with pytest.raises(ValueError, match=f"Minari dataset {ID} was made for Box"):
        search("MountainCarContinuous-v0").fit(ID)
    with pytest.raises(ValueError, match=r"acts in Box\(-2.0, 2.0"):
        search(gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))).fit(ID)
    with pytest.raises(FileNotFoundError, match="swings-v1 is neither the id of a Minari dataset"):
        search().fit("swings-v1")
    with pytest.raises(TypeError, match="or a Minari dataset or its id, not a list"):
        search().fit(list(minari.load_dataset(ID)))


def cut_short(data):
    path = data / "main_data.hdf5"
    path.write_bytes(path.read_bytes()[:2_000])


def garble_metadata(data):
    (data / "metadata.json").write_text("{")


def miscount(data):
    path = data / "metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"total_steps": 9}))


def lose_an_episode(data):
    with h5py.File(data / "main_data.hdf5", "a") as file:
        del file["episode_1"]


def lose_an_action(data):
    with h5py.File(data / "main_data.hdf5", "a") as file:
        file["episode_1/actions"].resize(3, axis=0)


def write_a_nan(data):
    with h5py.File(data / "main_data.hdf5", "a") as file:
        file["episode_1/rewards"][2] = np.nan


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut_short, "truncated file"),
        (garble_metadata, ""),
        (miscount, "should have 9 steps, and has 8"),
        (lose_an_episode, "episode_1"),
        (lose_an_action, "episode 1 has 3 actions for its 4 steps"),
        (write_a_nan, "episode 1 has NaN or infinity among its rewards"),
    ],
)
def test_a_damaged_dataset_is_named(recorded, tmp_path, damage, cause):
    damage(tmp_path / ID / "data")
    with pytest.raises(ValueError, match=f"dataset {ID} is damaged or unreadable: .*{cause}"):
        search().fit(ID)


def test_the_command_fits_a_dataset_and_takes_no_step(recorded, command, tmp_path):
    assert f"fitted to the 8 steps of {ID}; saved in a" in command(f"{TRAIN} --dataset {ID} --out a")[1]
    assert "already saved" in command(f"{TRAIN} --dataset {ID} --out a")[1]
    agent = PolicySearch.load(tmp_path / "a" / "search.pt")
    torch.testing.assert_close(agent.model.dynamics.pool.rows, recorded)
    assert agent.history == folder.read(tmp_path / "a").episodes == []
    assert command("evaluate a --episodes 1")[0] == 0
    assert "drop --steps" in command(f"{TRAIN} --dataset {ID} --steps 9 --out b")[2]
    assert "only --algo policy-search" in command(f"train Pendulum-v1 --dataset {ID} --out b")[2]
    other_task = TRAIN.replace("Pendulum-v1", "MountainCarContinuous-v0")
    assert "was made for Box" in command(f"{other_task} --dataset {ID} --out b")[2]
    assert not (tmp_path / "b" / "run.json").exists()
