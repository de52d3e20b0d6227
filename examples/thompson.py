"""Thompson sampling on DeepSea, where ε-greedy needs about 2^20 episodes to see the reward once."""

import gymnasium as gym
import numpy as np
from stable_baselines3 import DQN

from explore_plugins.integrations.sb3 import thompson

env = gym.make("Explore/DeepSea-v0", size=20, index=True)
model = DQN(env=env, seed=0, **thompson())
model.learn(15_000)

start, _ = env.reset()
print("share of the last 100 episodes that found the reward:", np.mean(model.ep_success_buffer))
print("the members' disagreement at the start:", model.policy.disagreement(start))
