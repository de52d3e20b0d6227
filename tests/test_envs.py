import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import explore_plugins  # noqa: F401


@pytest.mark.filterwarnings("ignore:.*Box observation space m")
@pytest.mark.parametrize("name", [name for name in gym.registry if name.startswith("Explore/")])
def test_passes_gymnasiums_checker(name):
    assert check_env(gym.make(name).unwrapped, skip_render_check=True) is None


def episode(name, policy):
    env = gym.make(name)
    obs, _ = env.reset(seed=0)
    observations, rewards, done = [], [], False
    while not done:
        obs, reward, terminated, truncated, _ = env.step(policy(obs))
        observations.append(obs), rewards.append(reward)
        done = terminated or truncated
    return np.array(observations), rewards


@pytest.mark.parametrize("name", ["Explore/SparseMountainCar-v0", "Explore/NoisyMountainCar-v0"])
def test_mountain_car_pays_only_at_the_goal(name):
    _, rewards = episode(name, lambda obs: np.copysign([1.0], obs[1]).astype(np.float32))
    assert rewards == [0] * (len(rewards) - 1) + [1]
    assert episode(name, lambda obs: np.zeros(1, np.float32))[1] == [0] * 500


def test_the_tv_is_standard_noise_near_the_valley_floor_only():
    swinging, _ = episode("Explore/NoisyMountainCar-v0", lambda obs: np.copysign([1.0], obs[1]).astype(np.float32))
    np.testing.assert_array_equal(swinging[:, 2] != 0, np.abs(swinging[:, 0] + np.pi / 6) < 0.15)
    resting, _ = episode("Explore/NoisyMountainCar-v0", lambda obs: np.zeros(1, np.float32))
    assert resting[:, 2].std() == pytest.approx(1, abs=0.1)
