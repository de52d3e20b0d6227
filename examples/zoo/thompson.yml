# python -m rl_zoo3.train --algo dqn --env Explore/DeepSea-v0 --conf-file examples/zoo/thompson.yml --gym-packages explore_plugins
Explore/DeepSea-v0:
  n_timesteps: 10000
  learning_rate: 0.01
  batch_size: 128
  train_freq: 10
  target_update_interval: 10
  # What thompson("bootstrap", n_heads=20, prior_scale=20, policy_kwargs={"net_arch": [20]}) returns:
  policy: explore_plugins.integrations.sb3.ThompsonPolicy
  policy_kwargs:
    net_arch: [20]
    posterior: bootstrap
    posterior_options: {n_heads: 20, prior_scale: 20}
  replay_buffer_class: get_class_by_name("explore_plugins.integrations.sb3.ThompsonBuffer")
  replay_buffer_kwargs: {n_steps: 1}
  exploration_initial_eps: 0.0
  exploration_final_eps: 0.0
