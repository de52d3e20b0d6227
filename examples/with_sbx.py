"""SBX takes the callback as SB3 does. It needs the sbx extra."""

import numpy as np
from sbx import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins.integrations.sb3 import BonusCallback

envs = VecNormalize(make_vec_env("MountainCar-v0", n_envs=16), norm_reward=False)
model = PPO("MlpPolicy", envs, n_steps=128, batch_size=512, learning_rate=1e-3, seed=0)
model.learn(100_000, callback=BonusCallback("auto"))
print("the mean of the last returns:", np.mean([episode["r"] for episode in model.ep_info_buffer][-50:] or [-200]))
