"""No SB3 learner: tabular Q-learning on ``gymnasium.vector``, with a count bonus on a chain of 20 states."""

import gymnasium as gym
import numpy as np

from explore_plugins.wrappers import VectorExplorationBonus

ENVS, SIZE = 16, 20
envs = gym.make_vec("Explore/Chain-v0", ENVS, size=SIZE, one_hot=True, shuffle=True)
envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)  # beneath the bonus, so that it counts the task's return
envs = VectorExplorationBonus(envs, "hash-counts", normalizer="none", weight=1.0, update_every=64)

rng, values = np.random.default_rng(0), np.zeros((SIZE, 2))
state, resetting = envs.reset(seed=0)[0].argmax(1), np.zeros(ENVS, bool)
for _ in range(50_000 // ENVS + SIZE):
    action = np.where(rng.random(ENVS) < 0.1, rng.integers(2, size=ENVS), values[state].argmax(1))
    obs, reward, terminated, truncated, _ = envs.step(action)
    target = reward + 0.95 * values[obs.argmax(1)].max(1) * ~terminated
    real = ~resetting  # the step after an episode's end only resets that env
    values[state[real], action[real]] += 0.5 * (target - values[state, action])[real]
    state, resetting = obs.argmax(1), terminated | truncated

print("the mean of the last returns, where the best is 11:", np.mean(envs.env.return_queue))
