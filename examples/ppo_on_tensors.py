"""PPO in one file, on ``gymnasium.vector`` with tensor observations. The lines that add the bonus are marked."""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

from explore_plugins import Explorer, Transitions

TOTAL_STEPS = 100_000
N_ENVS = 16
N_STEPS = 128
EPOCHS = 10
MINIBATCHES = 4
GAMMA = 0.99
GAE_LAMBDA = 0.95
CLIP = 0.2

device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
torch.manual_seed(0)
envs = gym.make_vec("MountainCar-v0", N_ENVS, "sync", vector_kwargs={"autoreset_mode": "SameStep"})
space = envs.single_observation_space
explorer = Explorer("auto", space, envs.single_action_space, seed=0)  # bonus


def tensor(array):
    return torch.as_tensor(array, device=device)


def network(outputs):
    return nn.Sequential(nn.Linear(2, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)).to(device)


actor = network(envs.single_action_space.n)
critic = network(1)
optimizer = torch.optim.Adam([*actor.parameters(), *critic.parameters()], lr=1e-3, eps=1e-5)
centre = tensor(space.high + space.low) / 2
spread = tensor(space.high - space.low) / 8


def policy(obs):
    return Categorical(logits=actor((obs - centre) / spread))


def value(obs):
    return 10 * critic((obs - centre) / spread)[..., 0]


def collect(obs):
    """A rollout, and the observations that the next one starts from."""
    rows = []
    for _ in range(N_STEPS):
        action = policy(obs).sample()
        new_obs, reward, terminated, truncated, info = envs.step(action.cpu().numpy())
        next_obs = new_obs.copy()
        running_returns[:] += reward
        for env in np.flatnonzero(terminated | truncated):
            next_obs[env] = info["final_obs"][env]  # and not the reset
            returns.append(running_returns[env])
            running_returns[env] = 0
        rows.append((obs, action, tensor(reward).float(), tensor(next_obs), tensor(terminated), tensor(truncated)))
        obs = tensor(new_obs)
    return Transitions(*map(torch.stack, zip(*rows, strict=True))), obs


def estimate_advantages(rollout):
    next_values = value(rollout.next_obs) * ~rollout.terminated
    advantages = rollout.reward + GAMMA * next_values - value(rollout.obs)
    goes_on = ~(rollout.terminated | rollout.truncated)
    for step in reversed(range(N_STEPS - 1)):
        advantages[step] += GAMMA * GAE_LAMBDA * goes_on[step] * advantages[step + 1]
    return advantages


def train(obs, actions, advantages, targets):
    old_log_probs = policy(obs).log_prob(actions).detach()
    advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    for _ in range(EPOCHS):
        for rows in torch.randperm(len(obs)).chunk(MINIBATCHES):
            ratio = (policy(obs[rows]).log_prob(actions[rows]) - old_log_probs[rows]).exp()
            clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
            policy_loss = -torch.min(ratio * advantages[rows], clipped * advantages[rows]).mean()
            value_loss = (value(obs[rows]) - targets[rows]).square().mean()
            optimizer.zero_grad()
            (policy_loss + 0.5 * value_loss).backward()
            for part in (actor, critic):
                nn.utils.clip_grad_norm_(part.parameters(), 0.5)
            optimizer.step()


returns = []
running_returns = np.zeros(N_ENVS)
obs = tensor(envs.reset(seed=0)[0])
for step in range(0, TOTAL_STEPS, N_ENVS * N_STEPS):
    with torch.no_grad():
        rollout, obs = collect(obs)
        advantages = estimate_advantages(rollout)
        targets = advantages + value(rollout.obs)
    explorer.set_budget(step, TOTAL_STEPS)  # bonus
    advantages = explorer.observe_rollout(rollout, advantages, gae_lambda=GAE_LAMBDA)  # bonus
    train(rollout.obs.flatten(0, 1), rollout.action.flatten(), advantages.flatten(), targets.flatten())

print("the mean of the last returns:", np.mean(returns[-50:] or [-200]))
