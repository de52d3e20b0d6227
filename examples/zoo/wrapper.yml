# python -m rl_zoo3.train --algo ppo --env MountainCar-v0 --conf-file examples/zoo/wrapper.yml
MountainCar-v0:
  n_timesteps: 150000
  policy: MlpPolicy
  n_envs: 16
  n_steps: 128
  batch_size: 512
  normalize: {norm_obs: true, norm_reward: false}
  vec_env_wrapper:
    - explore_plugins.integrations.sb3.VecExplorationBonus: {bonus: vime}
  callback:
    - explore_plugins.integrations.sb3.BonusLogger

# python -m rl_zoo3.train --algo ppo --env Acrobot-v1 --conf-file examples/zoo/wrapper.yml
Acrobot-v1:
  n_timesteps: 100000
  policy: MlpPolicy
  normalize: {norm_obs: true, norm_reward: false}
  env_wrapper:  # one bonus for each env
    - explore_plugins.wrappers.ExplorationBonus: {bonus: rnd}
  callback:
    - explore_plugins.integrations.sb3.BonusLogger
