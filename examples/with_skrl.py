"""skrl's PPO in a maze whose only reward is at its far end. It needs the skrl extra."""

from skrl.envs.wrappers.torch import wrap_env
from skrl.utils.runner.torch import Runner

from explore_plugins.envs.torch_maze import TorchMaze
from explore_plugins.integrations.skrl import add_bonus

network = [{"name": "net", "input": "OBSERVATIONS", "layers": [64, 64], "activations": "elu"}]
config = {
    "seed": 0,
    "models": {
        "separate": True,
        "policy": {"class": "GaussianMixin", "network": network, "output": "ACTIONS"},
        "value": {"class": "DeterministicMixin", "network": network, "output": "ONE"},
    },
    "memory": {"class": "RandomMemory", "memory_size": 24},
    "agent": {
        "class": "PPO",
        "rollouts": 24,
        "learning_epochs": 5,
        "mini_batches": 4,
        "entropy_loss_scale": 0.01,
        "time_limit_bootstrap": True,
        "observation_preprocessor": "RunningStandardScaler",
    },
    "trainer": {"class": "SequentialTrainer", "timesteps": 1_000, "headless": True, "close_environment_at_exit": False},
}
env = wrap_env(TorchMaze(num_envs=1024), "isaaclab")
runner = Runner(env, config)
explorer = add_bonus(runner.trainer, "auto")
runner.run("train")

print(f"the bonus's weight is {explorer.weight:.2g}: {explorer.fade_reason}")
print("the returns are in: tensorboard --logdir", runner.agent.experiment_dir)
