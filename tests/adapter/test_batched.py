import copy
import pickle

import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode

from explore_plugins.adapter import BatchedBonus
from explore_plugins.adapter.batched_steps import BatchedSteps
from explore_plugins.envs.torch_maze import TorchMaze
from explore_plugins.testing import check_adapter
from tests.batched import Simulator
from tests.fake_gpu import GPU, FakeGPU, on_gpu
from tests.helpers import EVERY_BONUS, RAW, Clock, Spy, seen_by


def bonus_for(env, bonus, **keywords):
    return BatchedBonus(env.single_observation_space["policy"], env.single_action_space, bonus, **keywords)


def step(env, bonus, actions=None):
    """Returns the task's rewards."""
    if actions is None:
        actions = torch.rand(env.num_envs, *env.single_action_space.shape)
    bonus.before_step(env.observations()["policy"], actions)
    obs, reward, terminated, truncated, extras = env.step(actions)
    actions.zero_()
    bonus.after_step(obs["policy"], reward, terminated, truncated, extras.get("final_obs", {}).get("policy"))
    return reward.clone()


@pytest.mark.parametrize("rollout_steps", [None, 6])
def test_it_conforms_on_reused_tensors_under_inference_mode(rollout_steps):
    @torch.inference_mode()
    def run(make_env, explorer, steps):
        env = Simulator(make_env, reuse=True)
        bonus = bonus_for(env, explorer, rollout_steps=rollout_steps)
        size = rollout_steps or 1
        return torch.cat(
            [
                torch.stack([step(env, bonus) for _ in range(size)]) + bonus.intrinsic_rewards()
                for _ in range(steps // 2 // size)
            ]
        )

    check_adapter(run)


def test_without_a_final_observation_the_ending_counts_and_earns_nothing():
    env = Simulator(show_final_obs=False)
    bonus = bonus_for(env, Spy, rollout_steps=10, **RAW)
    for _ in range(10):
        step(env, bonus)
    assert bonus.intrinsic_rewards()[:, 0].tolist() == [1, 1, 1, 1, 0] * 2
    seen = seen_by(bonus)
    assert (seen.terminated | seen.truncated)[:, 0].tolist() == [0, 0, 0, 0, 1] * 2


@pytest.mark.parametrize("rollout_steps", [2, 4])
def test_a_reset_that_no_ending_announced_starts_an_episode(rollout_steps):
    env = Simulator(lambda: Clock(continuous=True, length=100))
    bonus = bonus_for(env, Spy, rollout_steps=rollout_steps, **RAW)
    for t in range(1, 9):
        step(env, bonus)
        if t == 2:
            env.reset()
        if t % rollout_steps == 0:
            bonus.intrinsic_rewards()
    assert seen_by(bonus).episode_start[:, 1].tolist() == [1, 0, 1, 0, 0, 0, 0, 0]


class CoarseMaze(TorchMaze):
    """Its states come again, so that counts differ."""

    def observations(self):
        return {"policy": (2 * super().observations()["policy"]).round()}


@EVERY_BONUS
def test_every_bonus_and_its_critic_learn_under_inference_mode_as_outside_it(bonus):
    def advantages():
        maze = CoarseMaze(4, max_episode_length=5)
        batched = bonus_for(maze, bonus, rollout_steps=4, update_every=16, seed=0)
        for rollout in torch.randn(4, 4, 4, 2, generator=torch.Generator().manual_seed(0)):
            for actions in rollout:
                step(maze, batched, actions)
            mixed = batched.advantages(torch.zeros(4, 4))
        return mixed

    outside = advantages()
    assert outside.any()
    with torch.inference_mode():
        assert torch.equal(advantages(), outside)


def test_groups_that_do_not_count_are_not_read():
    image = spaces.Box(0, 255, (16, 16, 3), np.uint8)
    space = spaces.Dict(image=image, cell=spaces.Discrete(4), text=spaces.Text(5))
    bonus = BatchedBonus(space, spaces.Discrete(2), Spy, obs_keys=["image", "cell"], **RAW)
    obs = {"image": torch.ones(3, 16, 16, 3, dtype=torch.uint8), "cell": torch.arange(3), "text": "not a tensor"}
    done = torch.tensor([False, True, False])
    bonus.before_step(obs, torch.zeros(3))
    bonus.after_step(obs, torch.zeros(3), done, done, final_obs=obs | {"cell": torch.full((3,), 3)})
    bonus.intrinsic_rewards()
    assert seen_by(bonus).next_obs["cell"].tolist() == [[0, 3, 2]]


def test_a_copy_goes_on_in_the_middle_of_a_rollout():
    maze = TorchMaze(4)
    bonus = bonus_for(maze, "auto", rollout_steps=8, update_every=8)
    for _ in range(8):
        step(maze, bonus)
    twins = copy.deepcopy(bonus), pickle.loads(pickle.dumps(bonus))
    rewards = bonus.intrinsic_rewards()
    assert rewards.any()
    assert all(torch.equal(twin.intrinsic_rewards(), rewards) for twin in twins)


def test_misuse_and_nans_are_refused():
    env = Simulator(lambda: Clock(continuous=True, nan_at=1))
    bonus = bonus_for(env, "rnd", rollout_steps=2)
    with pytest.raises(RuntimeError, match="no step has been recorded"):
        bonus.intrinsic_rewards()
    with pytest.raises(RuntimeError, match="call before_step"):
        bonus.after_step(torch.zeros(2, 3), *torch.zeros(3, 2))
    step(env, bonus)
    step(env, bonus)
    with pytest.raises(ValueError, match="next_obs of env 0 at step 1 is NaN"):
        bonus.intrinsic_rewards()
    assert bonus.explorer.steps == 0
    with pytest.raises(ValueError, match="no advantages"):
        BatchedBonus(spaces.Box(0, 1), spaces.Discrete(2), critic=True)


def test_a_rollout_is_refused_without_rollout_steps():
    env = Simulator(lambda: Clock(continuous=True))
    bonus = bonus_for(env, "rnd")
    step(env, bonus)
    with pytest.raises(RuntimeError, match="pass rollout_steps"):
        step(env, bonus)


def test_steps_are_gathered_with_no_copy_to_the_host():
    with FakeGPU() as gpu:
        steps = BatchedSteps(4, AutoresetMode.NEXT_STEP)
        for _ in range(2):
            for obs in torch.randn(4, 8, 3, device=GPU):
                steps.begin(obs, obs)
                steps.end(obs, obs[:, 0], obs[:, 1] > 0, obs[:, 2] > 0, final_obs=-obs)
            assert all(map(on_gpu, vars(steps.take()).values()))
    assert gpu.downloads == []


def test_advantages_of_the_wrong_shape_do_not_lose_the_rollout():
    maze = TorchMaze(4)
    bonus = BatchedBonus(maze.single_observation_space, maze.single_action_space, rollout_steps=2)
    for actions in torch.rand(2, 4, 2):
        bonus.before_step(maze.observations(), actions)
        bonus.after_step(*maze.step(actions)[:4])
    with pytest.raises(ValueError, match=r"\(2, 4\), not \(2, 4, 1\)"):
        bonus.advantages(torch.zeros(2, 4, 1))
    assert bonus.advantages(torch.zeros(2, 4)).shape == (2, 4)
    assert bonus.explorer.steps == 8


def test_observations_that_change_between_steps_are_warned_of():
    maze = TorchMaze(4)
    bonus = BatchedBonus(maze.single_observation_space, maze.single_action_space, rollout_steps=4, update_every=8)
    for actions in torch.rand(4, 4, 2):
        bonus.before_step({key: obs + 0.01 for key, obs in maze.observations().items()}, actions)
        bonus.after_step(*maze.step(actions)[:4])
    with pytest.warns(UserWarning, match="Every step seems to begin an episode"):
        bonus.intrinsic_rewards()


def test_numpy_arrays_are_refused_by_name_and_the_step_can_be_given_again():
    maze = TorchMaze(4)
    bonus = BatchedBonus(maze.single_observation_space, maze.single_action_space)
    actions = torch.rand(4, 2)
    with pytest.raises(TypeError, match="action must hold tensors, not ndarray"):
        bonus.before_step(maze.observations(), actions.numpy())
    bonus.before_step(maze.observations(), actions)
    obs, reward, terminated, truncated, _ = maze.step(actions)
    with pytest.raises(TypeError, match="terminated must hold tensors, not ndarray"):
        bonus.after_step(obs, reward, terminated.numpy(), truncated)
    bonus.after_step(obs, reward, terminated, truncated)
    assert bonus.intrinsic_rewards().shape == (1, 4)
