import gymnasium as gym
import numpy as np
import pytest


def test_a_step_is_so_many_of_the_simulators_less_the_cost():
    ours = gym.make("Explore/ControlSuite-v0", task="cartpole-swingup", action_repeat=3, action_cost=0.2)
    theirs = gym.make("shimmy:dm_control/cartpole-swingup-v0")
    ours.reset(seed=1)
    theirs.reset(seed=1)
    action = np.array([-0.5])
    obs, reward, *_ = ours.step(action)
    steps = [theirs.step(action) for _ in range(3)]
    np.testing.assert_array_equal(obs, np.concatenate(list(steps[-1][0].values())))
    assert reward == pytest.approx(sum(step[1] for step in steps) - 0.3)
    endings = [ours.step(action)[2:4] for _ in range(333)]
    assert endings == [(False, False)] * 332 + [(False, True)]  # the simulator's 1,000 steps end inside the last
