"""SAC learns Pendulum from a few episodes, with nine tenths of each batch imagined by an ensemble."""

from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy

from explore_plugins.integrations.sb3 import RolloutCallback

model = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e-3, policy_kwargs={"net_arch": [64, 64]}, seed=0)
model.learn(2_000, callback=RolloutCallback())
print("mean return:", evaluate_policy(model, model.get_env())[0])
