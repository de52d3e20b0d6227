"""Bootstrapped DQN on DeepSea, where ε-greedy needs about 2^20 episodes to see the reward once."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

from explore_plugins.integrations.sb3 import thompson

env = gym.make("Explore/DeepSea-v0", size=20)
heads = thompson("bootstrap", n_heads=20, prior_scale=20, policy_kwargs={"net_arch": [20]})
model = DQN(env=env, learning_rate=1e-2, batch_size=128, train_freq=10, target_update_interval=10, seed=0, **heads)
model.learn(30_000)

start, _ = env.reset()
print("share of the last 100 episodes that found the reward:", np.mean(model.ep_success_buffer))
print("the heads' disagreement at the start:", model.policy.disagreement(start))
