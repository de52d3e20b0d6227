import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO

from explore_plugins import Explorer, available
from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.testing.harness import VECTOR, random_stream

from .helpers import QUICK, clocks, explorer, same_policy, tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("bonus", available("bonus"))
@pytest.mark.parametrize("space", [VECTOR, spaces.Box(0, 255, (16, 16, 3), np.uint8)])
def test_a_checkpoint_moves_between_devices(bonus, space, tmp_path):
    engine, stream = explorer(bonus, space, device="cuda"), random_stream(space)
    engine.observe(stream)
    engine.save(tmp_path / "e.pt")
    for device in ("cpu", "cuda"):
        loaded = Explorer.load(tmp_path / "e.pt", device=device)
        np.testing.assert_allclose(np.median(loaded.score(stream) / engine.score(stream)), 1, rtol=0.01)
        assert np.isfinite(loaded.observe(stream)).all()


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_the_callback_takes_the_algorithms_device_and_leaves_its_generator_alone(algorithm):
    callback = BonusCallback("vime", weight=0, **QUICK)
    ours = tiny(algorithm, clocks(algorithm), device="cuda").learn(64, callback=callback)
    assert all(parameter.is_cuda for parameter in callback.explorer._bonus.parameters())
    assert same_policy(ours, tiny(algorithm, clocks(algorithm), device="cuda").learn(64))
