"""A pytest plugin that gives every learn() of SB3's own tests a bonus."""

import pytest
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import CallbackList

from explore_plugins.integrations.sb3 import BonusCallback


@pytest.fixture(autouse=True)
def with_a_bonus(monkeypatch):
    stock = BaseAlgorithm._init_callback

    def init_callback(self, callback, progress_bar=False):
        callbacks = CallbackList([BonusCallback("auto", update_every=32), stock(self, callback, progress_bar)])
        callbacks.init_callback(self)
        return callbacks

    monkeypatch.setattr(BaseAlgorithm, "_init_callback", init_callback)
