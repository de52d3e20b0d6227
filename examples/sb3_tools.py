"""A bonus beside SB3's TensorBoard logs, evaluation and checkpoints. It needs ``pip install tensorboard``."""

from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from explore_plugins.integrations.sb3 import BonusCallback, ExplorerCheckpointCallback

ENVS, STEPS = 16, 150_000
envs = VecNormalize(make_vec_env("MountainCar-v0", ENVS), norm_reward=False)
test_envs = VecNormalize(make_vec_env("MountainCar-v0", 5), training=False, norm_reward=False)
model = PPO("MlpPolicy", envs, n_steps=128, batch_size=512, seed=0, tensorboard_log="runs/tools/tensorboard")

every = max(128, STEPS // ENVS // 5)  # SB3's callbacks count steps of all the envs as one
bonus = BonusCallback("vime")
evaluation = EvalCallback(test_envs, eval_freq=every)
# SB3's own CheckpointCallback works too, but does not save the bonus.
checkpoints = ExplorerCheckpointCallback(bonus, every, "runs/tools/checkpoints", save_vecnormalize=True)
model.learn(STEPS, callback=[bonus, evaluation, checkpoints])

print("the best evaluation, which holds no bonus:", evaluation.best_mean_reward)
print("for the curves under explore/, run: tensorboard --logdir runs/tools/tensorboard")
