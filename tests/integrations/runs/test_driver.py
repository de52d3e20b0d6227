"""A run that is stopped goes on from its checkpoint."""

import io
import signal
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from stable_baselines3 import A2C
from tqdm import tqdm

from explore_plugins import Explorer
from explore_plugins.integrations.runs import checkpoints, driver, folder, train
from explore_plugins.integrations.runs.agent_run import make_run
from explore_plugins.integrations.runs.jobs import Job, Probe
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.storage.files import MemoryFile, content_of
from tests.faulty_envs import FAULTY, steps_taken
from tests.integrations.studies.test_study_integrity import Picky

pytestmark = pytest.mark.weight_may_rest


def test_a_checkpoint_that_cannot_be_read_is_named():
    failure = driver.work(Job(RunSettings("CartPole-v1"), checkpoint=Path("seed-0.zip")), Shelf(b"damaged"))
    assert "seed-0.zip: delete it" in failure.traceback


class Shelf(driver.Link):
    """Keeps checkpoints, in place of a folder."""

    def __init__(self, *saved):
        self.saved = list(saved)

    def restore(self, run):
        if self.saved:
            checkpoints.resume(run, MemoryFile("seed-0.zip", self.saved[0]))

    def save(self, run):
        self.saved.append(content_of(checkpoints.writer(run)))


class Witness(Probe):
    def _on_rollout_start(self):
        run = self.run
        state = (
            {"steps": run.log.steps, "action": run.model.predict([0.1] * 3, deterministic=True)[0].tolist()}
            if run.log.steps
            else {}
        )
        if getattr(run.model, "replay_buffer", None):
            state |= {"buffer": run.model.replay_buffer.size(), "mean": run.envs.obs_rms.count // 10}
        if run.settings.strategy == "e3b":
            state["strategy"] = run.explorer.steps
        if run.settings.strategy == "gaussian":
            state["strategy"] = run.attachments["model"].callback.world_model.version
        self.findings[run.log.steps] = state


OFF_POLICY = {"buffer_size": 99, "learning_starts": 10, "train_freq": 20, "policy_kwargs": {"net_arch": [4]}}


@pytest.mark.parametrize(
    ("algo", "strategy", "agent", "options"),
    [
        ("ppo", "e3b", {"n_steps": 20, "batch_size": 20}, {"update_every": 8}),
        ("dqn", "bootstrap", OFF_POLICY, {}),
        ("sac", "gaussian", OFF_POLICY, {"update_every": 20, "model_steps": 2, "n_rollouts": 9}),
        ("policy-search", "gp", {"horizon": 2, "rollout_options": {"updates": 1}}, {"fit_steps": 2}),
    ],
)
@pytest.mark.filterwarnings("ignore:the cost's gradient")
def test_a_checkpoint_holds_the_agent_its_strategy_and_its_log(algo, strategy, agent, options):
    task = {"continuous": algo != "dqn", "length": 20}
    settings = RunSettings("tests.helpers:Clock-v0", algo, strategy, 60, agent=agent, options=options, env_options=task)
    job, shelf = Job(settings, Witness, Path("unused"), 0), Shelf()
    whole, resumed = driver.work(job, shelf), driver.work(job, Shelf(shelf.saved[-1]))
    assert resumed.findings == {40: whole.findings[40]}
    assert resumed.episodes == whole.episodes
    assert resumed.resumed


@pytest.mark.parametrize("strategy", ["none", "bootstrap"])
def test_a_checkpoint_holds_only_the_slots_that_are_filled(strategy):
    settings = RunSettings("Explore/DeepSea-v0", "dqn", strategy, 40, env_options={"size": 20})
    (run := make_run(settings)).learn()
    content = content_of(checkpoints.writer(run))
    assert zipfile.ZipFile(io.BytesIO(content)).getinfo("replay.pkl").file_size < 200_000
    checkpoints.resume(resumed := make_run(settings), io.BytesIO(content))
    ours, theirs = resumed.model.replay_buffer, run.model.replay_buffer
    assert ours.observations.shape == theirs.observations.shape
    np.testing.assert_array_equal(ours.observations[:50], theirs.observations[:50])


def test_a_lack_of_memory_while_resuming_is_not_blamed_on_the_checkpoint(monkeypatch):
    def too_large(*_):
        raise MemoryError

    run = make_run(RunSettings("CartPole-v1", "a2c", "none", 10))
    checkpoint = io.BytesIO(content_of(checkpoints.writer(run)))
    monkeypatch.setattr(A2C, "load", too_large)
    with pytest.raises(RuntimeError, match=r"MemoryError.*Keep it"):
        checkpoints.resume(run, checkpoint)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_after_a_signal_the_same_train_command_goes_on(stop, tmp_path, command, monkeypatch):
    monkeypatch.setattr(driver, "_REPORT_EVERY", 0)
    monkeypatch.setattr(train, "tqdm", lambda **keywords: tqdm(**keywords | {"delay": 0, "mininterval": 0}))
    (tmp_path / "signal").write_text(stop.name)
    line = f"train {FAULTY} --algo dqn --strategy rnd --seed 1 --steps 100 --out a --env-option folder={tmp_path}"
    code, _, err = command(line)
    assert (code, "50/100" in err, "mean return" in err) == (128 + stop, True, True)
    stopped = folder.read(tmp_path / "a")
    assert (stopped.finished, stopped.steps, bool(stopped.episodes)) == (False, 50, True)
    (tmp_path / "signal").unlink()
    assert "To go on with it, keep steps = 100" in command(f"{line} --steps 20")[2]
    assert command(line)[0] == 0
    assert steps_taken(tmp_path) == 51 + 52
    assert folder.read(tmp_path / "a").finished
    assert Explorer.load(tmp_path / "a" / "explorer.pt").steps == 100
    assert not (tmp_path / "a" / folder.CHECKPOINT).exists()


def test_a_stop_during_the_last_save_loses_nothing(tmp_path, command, monkeypatch):
    def interrupted(*_, **__):
        monkeypatch.setattr(A2C, "save", save)
        raise KeyboardInterrupt

    save = A2C.save
    monkeypatch.setattr(A2C, "save", interrupted)
    assert command("train CartPole-v1 --algo a2c --steps 10 --out a")[0] == 0
    assert folder.read(tmp_path / "a").finished
    assert A2C.load(tmp_path / "a" / "model.zip").num_timesteps == 10


def test_train_goes_on_from_a_checkpoint_after_a_kill_unless_its_env_has_changed(tmp_path, command, monkeypatch):
    monkeypatch.setattr(folder, "_pictures", lambda _: {})
    line = "train Picky-v0 --algo a2c --steps 20 --checkpoint-every 0 --out a"
    with monkeypatch.context() as patch:
        patch.setattr(driver, "_despite_a_stop", lambda _: None)
        command(line)
    with monkeypatch.context() as patch:
        patch.setattr(gym.spec("Picky-v0"), "max_episode_steps", 7)
        assert "the env had max_episode_steps = None, and now has 7" in command(line)[2]
    steps = []
    monkeypatch.setattr(Picky, "step", lambda *given: steps.append(1) or CartPoleEnv.step(*given))
    assert command(line)[0] == 0
    assert len(steps) == 5


@pytest.mark.parametrize(("options", "used"), [({}, 1), ({"budget": 40}, 0.25)])
def test_a_bonus_keeps_the_budget_that_the_user_gave_it(options, used):
    run = make_run(RunSettings("CartPole-v1", "a2c", "rnd", 10, options=options))
    [bonus] = run.attachments.values()
    bonus.start(run.model)
    assert bonus.explorer.weighting.budget.used(10) == used
