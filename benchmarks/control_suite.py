"""Does SAC find dm_control's sparse rewards, and learn them? It needs the suite extra, and sbx-rl.

The agent is SBX's SAC, whose updates take a tenth of the time of SB3's. Pin it to one core, as with taskset.

Each run adds a row to runs/control_suite.csv, and a run that has a row is not done again. TASKS and STRATEGIES in the
environment name those to run, with commas between them, and SEEDS how many seeds.
"""

import os
import pkgutil
import time
from dataclasses import replace

import gymnasium as gym
import numpy as np
from common import evaluate, header, main, mean_and_seeds, row, seeds
from records import Record, chosen
from stable_baselines3.common.callbacks import BaseCallback

from explore_plugins.integrations.sb3 import BonusCallback, RolloutCallback

RECORD = Record("control_suite")
STEPS = 50_000  # of the agent, each of which is two of the simulator's
TEST_EPISODES = 10
BAR = 700  # a run stops once its last five training episodes earn this on average
AGENT = {
    "learning_rate": 2e-3,
    "batch_size": 128,
    "tau": 0.02,
    "n_steps": 5,
    "train_freq": 10,
    "gradient_steps": 30,
}
NETWORK = [64, 64]
TASKS = {
    "cartpole-swingup_sparse": {"task": "cartpole-swingup_sparse"},
    "cartpole-swingup_sparse with a cost": {"task": "cartpole-swingup_sparse", "action_cost": 0.2},
    "acrobot-swingup": {"task": "acrobot-swingup"},
}
MORE_UPDATES = "none+updates"  # the ten updates a step that rollouts take at most
STRATEGIES = {
    "none": lambda: [],
    MORE_UPDATES: lambda: [],
    "max-info": lambda: [BonusCallback("max-info")],
    "ensemble": lambda: [RolloutCallback()],
    "ensemble+max-info": lambda: [RolloutCallback(), BonusCallback("max-info")],
}


class UntilLearned(BaseCallback):
    def _on_step(self) -> bool:
        if not self.locals["dones"][0]:
            return True
        return np.mean([episode["r"] for episode in self.model.ep_info_buffer][-5:] or [0]) < BAR


def train(task: str, strategy: str, seed: int) -> None:
    env = replace(gym.spec("Explore/ControlSuite-v0"), kwargs=TASKS[task])
    start = time.process_time()
    algorithm = pkgutil.resolve_name("sbx:SAC")
    agent = AGENT | {"gradient_steps": 100} if strategy == MORE_UPDATES else AGENT
    model = algorithm("MlpPolicy", gym.make(env), seed=seed, policy_kwargs={"net_arch": NETWORK}, **agent)
    model.learn(STEPS, [*STRATEGIES[strategy](), UntilLearned()])
    seconds = round(time.process_time() - start)
    figures = [f"{evaluate(model, env, TEST_EPISODES):.4g}", 2 * model.num_timesteps, seconds]
    RECORD.add((task, strategy, seed), figures, {"steps": STEPS, "agent": agent, "net_arch": NETWORK} | TASKS[task])


def learn() -> None:
    """each strategy on each task"""
    for seed in seeds(int(os.environ.get("SEEDS", 4))):
        for task in chosen("TASKS", TASKS):
            for strategy in chosen("STRATEGIES", STRATEGIES):
                if not RECORD.has((task, strategy, seed)):
                    train(task, strategy, seed)


def table() -> None:
    """the mean, and each seed's"""
    returns, steps = RECORD.by_arm("final_return"), RECORD.by_arm("env_steps")
    header("task", "strategy", "greedy return", "thousands of env steps")
    for task in TASKS:
        for name in STRATEGIES:
            if returns[task, name]:
                thousands = np.divide(steps[task, name], 1_000)
                row(task, f"`{name}`", mean_and_seeds(returns[task, name]), mean_and_seeds(thousands))


if __name__ == "__main__":
    main(learn, table)
