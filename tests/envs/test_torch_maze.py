import numpy as np
import pytest
import torch

from explore_plugins.envs.maze import Maze
from explore_plugins.envs.torch_maze import TorchMaze


def test_each_copy_moves_as_the_single_maze_does():
    maze = TorchMaze(6, distance=2, max_episode_length=40, show_final_obs=True)
    singles = [Maze(distance=2, dynamics="force") for _ in range(6)]
    ages, goals, time_outs = np.zeros(6), 0, 0
    obs = maze.observations()["policy"]
    for actions in torch.randn(100, 6, 2) + 0.4:
        for single, (x, y, *velocity) in zip(singles, obs.tolist(), strict=True):
            single.reset()
            single.x, single.y, single.velocity = x, y, velocity
        groups, reward, terminated, truncated, extras = maze.step(actions)
        obs = groups["policy"]
        steps = [single.step(action) for single, action in zip(singles, actions, strict=True)]
        ages += 1
        np.testing.assert_allclose(extras["final_obs"]["policy"], [step[0] for step in steps], atol=1e-5)
        assert reward.tolist() == [step[1] for step in steps] == terminated.tolist()
        assert truncated.tolist() == ((ages == 40) & ~terminated.numpy()).tolist()
        done = terminated | truncated
        assert ((obs[done] - torch.tensor([1.5, 1.5, 0, 0])).abs() <= 0.1).all()
        ages[done.numpy()] = 0
        goals += terminated.sum()
        time_outs += truncated.sum()
    assert goals
    assert time_outs


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="num_envs"):
        TorchMaze(0)
    with pytest.raises(ValueError, match=r"needs \(3, 2\)"):
        TorchMaze(3).step(torch.zeros(2))
