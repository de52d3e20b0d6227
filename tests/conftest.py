import os

os.environ["OMP_NUM_THREADS"] = "1"  # before torch loads, here and in subprocesses

import pytest
from hypothesis import settings

from explore_plugins import registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture
def clean_registry():
    registry._manager.cache_clear()
    yield
    registry._manager.cache_clear()
