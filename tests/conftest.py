import os
import random
import signal
import sys
import threading
import warnings
from types import SimpleNamespace

os.environ["OMP_NUM_THREADS"] = "1"  # before torch loads, here and in subprocesses

import numpy as np
import pytest
import torch
from hypothesis import settings
from stable_baselines3.common.utils import set_random_seed

from explore_plugins.integrations import cli
from explore_plugins.integrations.runs import driver
from explore_plugins.integrations.runs.workers import local
from explore_plugins.integrations.studies import comparison
from explore_plugins.integrations.studies.reporting import reports
from explore_plugins.plugins import registry
from explore_plugins.weights.stalls import Stalls

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")
torch.distributions.Distribution.set_default_validate_args(False)  # a tenth of a tiny agent's time
# A suite that a shell starts in the background ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def seeded(monkeypatch):
    """Code that names no seed, as in the docs, draws the same numbers in every run and in any order of the tests."""
    set_random_seed(0)
    # NumPy's source of entropy for `seed=None`, which Gymnasium's envs and spaces use too.
    monkeypatch.setattr(np.random.bit_generator, "randbits", random.Random(0).getrandbits)


@pytest.fixture(autouse=True)
def bonus_stays_on(request, monkeypatch):
    """Most tests' tasks reward every step. The default weight would rest there, and leave them only zeros to check."""
    if not request.node.get_closest_marker("weight_may_rest"):
        monkeypatch.setattr(Stalls, "rest", lambda *_, **__: None)


@pytest.fixture
def no_earlier_threads(monkeypatch):
    """Other tests' libraries leave idle threads, which would be taken to have drawn from the global generators."""
    every_thread = threading.enumerate
    earlier = set(every_thread())
    monkeypatch.setattr(threading, "enumerate", lambda: [each for each in every_thread() if each not in earlier])


@pytest.fixture
def clean_registry():
    registry._manager.cache_clear()
    yield
    registry._manager.cache_clear()


@pytest.fixture
def no_workers(monkeypatch):
    """Studies run in this process, since each worker takes seconds to import torch. Their pages get no plots."""

    def run_here(pool, keep):
        job = pool.waiting.pop()
        with comparison.callers_random_state():
            outcome = driver.work(job, local._Link(job))
        keep(job, outcome)

    monkeypatch.setattr(local, "Slot", lambda: SimpleNamespace(kill=lambda: None))
    monkeypatch.setattr(local, "_reports", SimpleNamespace(put=lambda _: None))
    monkeypatch.setattr(local, "_stop_requests", SimpleNamespace(poll=lambda: False))
    monkeypatch.setattr(local.LocalPool, "advance", run_here)
    monkeypatch.setattr(reports, "study_figures", lambda _: {})


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(warnings, "formatwarning", warnings.formatwarning)  # which the command replaces
    monkeypatch.chdir(tmp_path)

    def call(line):
        monkeypatch.setattr(sys, "argv", ["explore-plugins", *line.split()])
        with pytest.raises(SystemExit) as exit_:
            cli.main()
        return exit_.value.code or 0, *capsys.readouterr()

    return call
