"""The callback: the cheapest way to give an SB3 algorithm a bonus."""

from sb3_contrib import TRPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins.integrations.sb3 import BonusCallback

envs = VecNormalize(make_vec_env("MountainCar-v0", n_envs=16), norm_reward=False)
model = TRPO("MlpPolicy", envs, n_steps=128, batch_size=512, seed=0, verbose=1)

bonus = BonusCallback("auto")
model.learn(150_000, callback=bonus)
print(bonus.explorer.metrics)
