"""The two-line wrapper: it works with any RL library, because it only changes the reward."""

import gymnasium as gym
from stable_baselines3 import PPO

from explore_plugins.integrations.sb3 import BonusLogger
from explore_plugins.wrappers import ExplorationBonus

curious = ExplorationBonus(gym.make("MountainCar-v0"), "vime")
env = gym.wrappers.NormalizeObservation(curious)  # for the policy; the bonus needs the raw observations

model = PPO("MlpPolicy", env, seed=0, verbose=1)
model.learn(40_000, callback=BonusLogger(curious))  # optional: logs the bonus under explore/
