import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN, PPO

from explore_plugins import Explorer, PolicySearch, WorldModel, available
from explore_plugins.adapter import BatchedBonus
from explore_plugins.envs.torch_maze import TorchMaze
from explore_plugins.integrations.sb3 import BonusCallback, RolloutCallback, thompson
from explore_plugins.testing.harness import VECTOR, random_stream
from tests.batched import rsl_rl_runner, same_parameters, skrl_trainer
from tests.helpers import BRIEF_SEARCH, QUICK, clocks, explorer, same_policy, tiny

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("bonus", available("bonus"))
@pytest.mark.parametrize("space", [VECTOR, spaces.Box(0, 255, (16, 16, 3), np.uint8)])
def test_a_checkpoint_moves_between_devices(bonus, space, tmp_path):
    subject, stream = explorer(bonus, space, device="cuda"), random_stream(space)
    subject.observe(stream)
    subject.save(tmp_path / "e.pt")
    scores = subject.score(stream)
    for device in ("cpu", "cuda"):
        loaded = Explorer.load(tmp_path / "e.pt", device=device)
        assert np.median(np.abs(loaded.score(stream) - scores)) <= 0.01 * np.abs(scores).mean()
        assert np.isfinite(loaded.observe(stream)).all()


@pytest.mark.parametrize("algorithm", [PPO, DQN])
def test_the_callback_takes_the_algorithms_device_and_leaves_its_generator_alone(algorithm):
    callback = BonusCallback("vime", weight=0, **QUICK)
    ours = tiny(algorithm, clocks(algorithm), device="cuda").learn(64, callback=callback)
    assert all(parameter.is_cuda for parameter in callback.explorer.scorer.bonus.parameters())
    assert same_policy(ours, tiny(algorithm, clocks(algorithm), device="cuda").learn(64))


@pytest.mark.parametrize("posterior", available("posterior"))
def test_a_thompson_policy_trains_and_loads_on_the_cpu(posterior, tmp_path):
    model, obs = (
        DQN(env=clocks(DQN), device="cuda", **thompson(posterior, n_steps=2)).learn(200),
        np.ones(3, np.float32),
    )
    model.save(tmp_path / "model.zip")
    loaded = DQN.load(tmp_path / "model.zip", device="cpu")
    np.testing.assert_allclose(loaded.policy.q_values(obs), model.policy.q_values(obs), atol=1e-3)


@pytest.mark.parametrize("name", available("model"))
def test_a_model_imagines_and_loads_on_the_cpu(name, tmp_path):
    callback = RolloutCallback(name, update_every=20, n_rollouts=50, model_steps=2)
    tiny(DQN, clocks(DQN), device="cuda").learn(64, callback=callback)
    model, query = callback.world_model, (np.ones((2, 3)), np.array([0, 1]))
    assert all(parameter.is_cuda for parameter in model.dynamics.parameters())
    model.save(tmp_path / "model.pt")
    np.testing.assert_allclose(WorldModel.load(tmp_path / "model.pt").predict(*query), model.predict(*query), atol=1e-3)


@pytest.mark.parametrize("rollout", available("planner"))
def test_policy_search_runs_and_loads_on_the_cpu(rollout, tmp_path):
    options = {"rollout_options": BRIEF_SEARCH[rollout], "horizon": 5}
    agent = PolicySearch("Explore/CartPoleSwingUp-v0", rollout=rollout, device="cuda", seed=0, **options).learn(2)
    assert all(parameter.is_cuda for parameter in agent._parts.problem.controller.parameters())
    agent.save(tmp_path / "search.pt")
    obs = np.ones((2, 4))
    np.testing.assert_allclose(
        PolicySearch.load(tmp_path / "search.pt").predict(obs)[0], agent.predict(obs)[0], atol=1e-3
    )


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
@pytest.mark.parametrize("bonus", available("bonus"))
def test_under_rsl_rl_the_bonus_trains_on_the_gpu_and_loads_on_the_cpu(bonus, algorithm, tmp_path):
    add_bonus = pytest.importorskip("explore_plugins.integrations.rsl_rl").add_bonus
    runner, on_cpu = (rsl_rl_runner(algorithm=algorithm, device=device) for device in ("cuda", "cpu"))
    trained, loaded = (add_bonus(each, bonus, update_every=16) for each in (runner, on_cpu))
    runner.learn(3)
    assert trained.device.type == "cuda"
    runner.save(tmp_path / "model.pt")
    on_cpu.load(tmp_path / "model.pt", map_location="cpu")
    on_cpu.learn(1)
    assert (trained.steps, loaded.steps) == (96, 128)


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_under_skrl_the_bonus_takes_the_agents_device_and_leaves_its_generator_alone(algorithm):
    add_bonus = pytest.importorskip("explore_plugins.integrations.skrl").add_bonus
    ours = skrl_trainer(algorithm=algorithm, device="cuda")
    trained = add_bonus(ours, "rnd", weight=0, critic=algorithm == "PPO", update_every=16)
    ours.train()
    assert all(parameter.is_cuda for parameter in trained.scorer.bonus.parameters())
    plain = skrl_trainer(algorithm=algorithm, device="cuda")
    plain.train()
    assert same_parameters(ours.agents.policy, plain.agents.policy)


def test_a_batched_step_never_waits_for_the_host():
    maze = TorchMaze(64, show_final_obs=True, device="cuda")
    bonus = BatchedBonus(maze.single_observation_space, maze.single_action_space, rollout_steps=4)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for actions in torch.randn(4, 64, 2, device="cuda"):
            bonus.before_step(maze.observations(), actions)
            *outcome, extras = maze.step(actions)
            bonus.after_step(*outcome, extras["final_obs"])
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert bonus.advantages(torch.zeros(4, 64, device="cuda")).is_cuda
