"""What the tests of rsl_rl and skrl share: tiny agents, and Gymnasium envs behind a simulator's interface."""

import gymnasium as gym
import torch

from explore_plugins.envs.torch_maze import TorchMaze
from tests.helpers import Clock

NEAR_GOAL = {"distance": 2, "max_episode_length": 10}


class Simulator:
    """As Isaac Lab's envs do, it resets inside a step. Its "critic" group is twice its "policy" group."""

    device = "cpu"
    step_dt = 1.0
    max_episode_length = 5
    unwrapped = property(lambda self: self)

    def __init__(self, make=lambda: Clock(continuous=True), num_envs=2, show_final_obs=True, reuse=False):
        self.envs = gym.vector.SyncVectorEnv([make] * num_envs, autoreset_mode="SameStep")
        self.num_envs, self.show_final_obs, self.reuse = num_envs, show_final_obs, reuse
        self.single_observation_space = gym.spaces.Dict(
            policy=self.envs.single_observation_space, critic=self.envs.single_observation_space
        )
        self.single_action_space = self.envs.single_action_space
        self.buffers = {}
        self.reset(seed=0)

    def out(self, name, values):
        values = torch.as_tensor(values)
        if not self.reuse:
            return values.clone()
        return self.buffers.setdefault(name, torch.empty_like(values)).copy_(values)

    def groups(self, name, obs):
        return {"policy": self.out(f"{name} policy", obs), "critic": self.out(f"{name} critic", 2 * obs)}

    def observations(self):
        return self.groups("obs", self.obs)

    def reset(self, seed=None):
        self.obs, _ = self.envs.reset(seed=seed)
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.int64)
        return self.observations(), {}

    def step(self, actions):
        self.obs, reward, terminated, truncated, info = self.envs.step(actions.numpy())
        done = terminated | truncated
        self.episode_length_buf = (self.episode_length_buf + 1) * torch.as_tensor(~done)
        extras = {}
        if self.show_final_obs and done.any():
            finals = self.obs * float("nan")  # only the rows of the ended envs mean anything
            finals[done] = list(info["final_obs"][done])
            extras["final_obs"] = self.groups("final", finals)
        outcome = self.out("reward", reward.astype("f")), self.out("term", terminated), self.out("trunc", truncated)
        return self.observations(), *outcome, extras

    def close(self):
        pass


def rsl_rl_runner(env=None, algorithm="PPO", log_dir=None, device="cpu", groups=("policy",), **options):
    """Its rollouts have 8 steps."""
    from rsl_rl.runners import OnPolicyRunner

    from explore_plugins.integrations.rsl_rl import MazeVecEnv

    vec_env = MazeVecEnv(4, show_final_obs=algorithm == "SAC", device=device, **NEAR_GOAL)
    if env:
        vec_env.unwrapped, vec_env.num_envs, vec_env.num_actions = env, env.num_envs, env.single_action_space.shape[0]
    if algorithm == "PPO":
        options = {"num_learning_epochs": 1, "num_mini_batches": 1} | options
        distribution, critic = "GaussianDistribution", "MLPModel"
    else:
        options = {"num_updates": 1, "batch_size": 8, "num_warmup_transitions": 8, "replay_buffer_capacity": 400}
        distribution, critic = "SquashedGaussianDistribution", "QMLPModel"
    config = {
        "num_steps_per_env": 8,
        "save_interval": 100,
        "obs_groups": {"actor": list(groups), "critic": ["policy"]},
        "algorithm": {"class_name": algorithm, **options},
        "actor": {"class_name": "MLPModel", "hidden_dims": [8], "distribution_cfg": {"class_name": distribution}},
        "critic": {"class_name": critic, "hidden_dims": [8]},
    }
    torch.manual_seed(0)
    return OnPolicyRunner(vec_env, config, log_dir, device)


def skrl_trainer(env=None, algorithm="PPO", timesteps=24, device="cpu", **options):
    """Its rollouts have 8 steps."""
    from skrl.envs.wrappers.torch import wrap_env
    from skrl.utils.runner.torch import Runner

    env = env or TorchMaze(4, device=device, **NEAR_GOAL)
    is_gymnasium = isinstance(env, gym.Env | gym.vector.VectorEnv)
    if is_gymnasium:
        env.unwrapped.device = device
    env = wrap_env(env, "gymnasium" if is_gymnasium else "isaaclab", verbose=False)

    observations = "OBSERVATIONS"
    if isinstance(env.observation_space, gym.spaces.Dict):
        observations = 'OBSERVATIONS["state"]'

    def model(kind, output, inputs=observations):
        layers = [{"name": "net", "input": inputs, "layers": [8], "activations": "elu"}]
        return {"class": f"{kind}Mixin", "network": layers, "output": output}

    kind = "Categorical" if isinstance(env.action_space, gym.spaces.Discrete) else "Gaussian"
    models = {"separate": True, "policy": model(kind, "ACTIONS")}
    if algorithm == "SAC":
        for role in ("critic_1", "critic_2", "target_critic_1", "target_critic_2"):
            models[role] = model("Deterministic", "ONE", "concatenate([OBSERVATIONS, ACTIONS])")
        options = {"batch_size": 8, "learning_starts": timesteps - 2} | options
    else:
        models["value"] = model("Deterministic", "ONE")
        options = {"rollouts": 8, "mini_batches": 1} | ({} if algorithm == "A2C" else {"learning_epochs": 1}) | options
    config = {
        "seed": 0,
        "models": models,
        "memory": {"class": "RandomMemory", "memory_size": 100 if algorithm == "SAC" else -1},
        "agent": {"class": algorithm, "experiment": {"write_interval": 0, "checkpoint_interval": 0}, **options},
        "trainer": {
            "class": "SequentialTrainer",
            "timesteps": timesteps,
            "headless": True,
            "disable_progressbar": True,
            "close_environment_at_exit": False,
        },
    }
    return Runner(env, config).trainer


def same_parameters(a, b):
    return all(torch.equal(x, y) for x, y in zip(a.parameters(), b.parameters(), strict=True))


def plain_gae(rewards, values, last_values, done, gamma=0.99, gae_lambda=0.95):
    """Each is (steps, envs), apart from the last values."""
    advantages = torch.zeros_like(rewards)
    later_value, later_advantage = last_values, 0
    for step in reversed(range(len(rewards))):
        error = rewards[step] + gamma * later_value * ~done[step] - values[step]
        advantages[step] = later_advantage = error + gamma * gae_lambda * later_advantage * ~done[step]
        later_value = values[step]
    return advantages
