"""Workers give what single runs give, outlive one another, and end with their command."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
import zipfile

import distributed
import gymnasium as gym
import psutil
import pytest
from gymnasium.envs.classic_control import CartPoleEnv

from explore_plugins.integrations.runs.driver import run_one
from explore_plugins.integrations.runs.jobs import Failure, Job
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.runs.workers import cluster, dispatch
from explore_plugins.integrations.studies import compare
from tests.faulty_envs import FAULTY, stalled_pid, steps_taken, wait_for
from tests.helpers import ROOT
from tests.integrations.studies.test_studies import SMALL, faulty, results

pytestmark = pytest.mark.weight_may_rest

PROGRAM = [sys.executable, "-c", "from explore_plugins.integrations.cli import main; main()"]


IMPATIENT = [*PROGRAM[:2], f"import {dispatch.__name__} as dispatch; dispatch._GRACE = 2.5; {PROGRAM[2]}"]


def test_workers_give_what_single_runs_give_on_an_env_that_only_the_caller_registered(tmp_path):
    gym.register("Mine-v0", CartPoleEnv, max_episode_steps=15)
    found = compare(
        "Mine-v0",
        tmp_path,
        strategies=["none", "vime"],
        options={"update_every": 20, "normalizer": "median"},
        vary={"weight": [0.1, 3]},
        workers=2,
        **SMALL,
    )
    assert [row.strategy for row in found.rows] == ["none", "vime weight=0.1", "vime weight=3"]
    stored = results(tmp_path)
    assert len(stored) == 6
    assert [result.log for result in stored] == [run_one(result.settings).log for result in stored]
    light, heavy = (next(size for _, size in result.log.bonuses if size) for result in stored[2::2])  # of seed 0
    assert heavy == pytest.approx(30 * light, rel=1e-4)
    assert not [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


@pytest.mark.parametrize(("fault", "message"), [("raise", "the env broke"), ("crash", "the worker died")])
def test_a_failed_run_is_reported_the_rest_finish_and_it_is_tried_again(tmp_path, command, request, fault, message):
    (tmp_path / fault).touch()
    if fault == "raise":
        request.getfixturevalue("no_workers")
    line = (
        f"compare {FAULTY} --eval-episodes 0 --algo a2c --strategy none --seeds 3 --steps 100 --out study --workers 1"
    )
    code, out, err = command(f"{line} --env-option folder={tmp_path}")
    assert code == 1
    assert "1 of 3 runs failed" in out
    assert "seed 1 failed" in err
    assert message in err
    assert message in (page := (tmp_path / "study" / "report.html").read_text())
    assert "<b>" not in page
    (tmp_path / fault).unlink()
    request.getfixturevalue("no_workers")
    assert not faulty(tmp_path, seeds=3).failures
    assert steps_taken(tmp_path) == 351


@pytest.mark.parametrize(("how", "fault"), [(signal.SIGINT, "stall"), (signal.SIGKILL, "hang")])
def test_a_stopped_study_leaves_no_worker_and_goes_on_from_its_checkpoint(tmp_path, how, fault, no_workers):
    (tmp_path / fault).touch()
    line = f"compare {FAULTY} --eval-episodes 0 --algo a2c --strategy none --seeds 2 --steps 100"
    line += " --workers 1 --checkpoint-every 0"
    arguments = [*line.split(), "--out", tmp_path / "study", "--env-option", f"folder={tmp_path}"]
    with subprocess.Popen([*IMPATIENT, *arguments], cwd=ROOT, stderr=subprocess.PIPE, text=True) as child:
        stalled_pid(tmp_path)
        family = psutil.Process(child.pid).children(recursive=True)
        child.send_signal(how)
        assert child.wait(60) == (130 if how == signal.SIGINT else -9)
        assert how == signal.SIGKILL or "1 run(s) wrote no checkpoint" in child.stderr.read()
    alive = psutil.wait_procs(family, 10)[1]
    assert [process for process in alive if process.status() != psutil.STATUS_ZOMBIE] == []
    (tmp_path / fault).unlink()
    faulty(tmp_path)
    assert steps_taken(tmp_path) == 100 + 51 + 50
    assert [(result.resumed, result.log.steps) for result in results(tmp_path / "study")] == [(False, 100), (True, 100)]
    assert not list(tmp_path.glob("study/runs/*/*.zip"))


def on_cluster(jobs, workers):
    outcomes = {}
    dispatch.run_all(jobs, outcomes.__setitem__, scheduler=workers.scheduler_address)
    return outcomes


def checkpointed_steps(path):
    return json.loads(zipfile.ZipFile(path).read("progress.json"))["log"]["steps"]


def test_a_cluster_gives_the_same_results_and_outlives_a_killed_worker_a_pause_and_ctrl_c(tmp_path, monkeypatch):
    def ctrl_c_once_under_way(_):
        if (tmp_path / "counted" / "steps").exists():
            raise KeyboardInterrupt
        return 0

    def kill():
        pid = stalled_pid(tmp_path)
        wait_for(lambda: results(tmp_path / "study"))  # or the first run's result would die with the worker
        (tmp_path / "stall").unlink()
        os.kill(pid, signal.SIGKILL)

    (tmp_path / "stall").touch()
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as workers:
        (killer := threading.Thread(target=kill)).start()
        found = faulty(tmp_path, scheduler=workers.scheduler_address, checkpoint_every=0)
        killer.join()
        assert [value for key, value in workers.scheduler.task_metadata.items() if "explore" in key] == [{}]

        monkeypatch.setattr(cluster, "_PATIENCE", 1.0)
        pauses = iter([3])
        job = Job(RunSettings("CartPole-v1", "a2c", "none", 4_000), checkpoint=tmp_path / "c.zip", checkpoint_every=0.2)
        with monkeypatch.context() as patch:
            patch.setattr(cluster.ClusterPool, "steps", lambda _: time.sleep(next(pauses, 0)) or 0)
            assert on_cluster([job], workers)[job].log.steps == 4_000

        monkeypatch.setattr(cluster, "_PATIENCE", 60.0)
        monkeypatch.setattr(cluster.ClusterPool, "steps", ctrl_c_once_under_way)
        (counted := tmp_path / "counted").mkdir()
        endless = RunSettings(FAULTY, "a2c", "none", 10**7, env_options={"folder": str(counted)})
        with pytest.raises(KeyboardInterrupt):
            on_cluster([Job(endless, checkpoint=tmp_path / "stopped.zip")], workers)
        assert checkpointed_steps(tmp_path / "stopped.zip") == steps_taken(counted)
    assert not found.failures
    assert steps_taken(tmp_path) == 100 + 51 + 50
    first, second = results(tmp_path / "study")
    assert first.log == run_one(first.settings).log
    assert (first.resumed, second.resumed, second.log.steps) == (False, True, 100)


def test_a_study_whose_process_group_is_terminated_waits_for_checkpoints_however_slow(tmp_path):
    line = f"compare {FAULTY} --algo dqn --strategy none --seeds 1 --steps 10000000 --out {tmp_path}/s"
    line += " --agent replay_buffer_class=tests.faulty_envs.SlowBuffer"
    arguments = [*IMPATIENT, *line.split(), "--env-option", f"folder={tmp_path}"]
    with subprocess.Popen(arguments, cwd=ROOT, stderr=subprocess.PIPE, start_new_session=True) as child:
        wait_for((tmp_path / "steps").exists)
        os.killpg(child.pid, signal.SIGTERM)
        assert child.wait(60) == 143
        assert b"leaked" not in child.stderr.read()  # a semaphore, by the env's progress bar
    (checkpoint,) = tmp_path.glob("s/runs/*/seed-0.checkpoint.zip")
    assert checkpointed_steps(checkpoint) == steps_taken(tmp_path)


def test_on_dask_a_run_that_kills_its_worker_takes_no_other_with_it(tmp_path, monkeypatch):
    (tmp_path / "crash").touch()
    monkeypatch.setattr(cluster, "_TRIES", 1)
    options = {"env_options": {"folder": str(tmp_path)}}
    queue = [Job(RunSettings(FAULTY, "a2c", "none", 100, seed, **options)) for seed in (1, 0)]
    scheduler = {"dashboard_address": "127.0.0.1:0", "allowed_failures": 0}
    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": scheduler}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as workers:
        outcomes = on_cluster(queue, workers)
    assert [isinstance(outcomes[job], Failure) for job in queue] == [True, False]
