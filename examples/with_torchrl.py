"""TorchRL's PPO on MountainCar, with the bonus in the collector. It needs the torchrl extra."""

import torch
from tensordict.nn import TensorDictModule
from torch.distributions import Categorical
from torchrl.collectors import Collector
from torchrl.envs import GymEnv, ObservationNorm, RewardSum
from torchrl.modules import MLP, ProbabilisticActor, ValueOperator
from torchrl.objectives import ClipPPOLoss
from torchrl.objectives.value import GAE

from explore_plugins.integrations.torchrl import BonusTransform

TOTAL_FRAMES = 100_000
FRAMES_PER_BATCH = 2_000

torch.manual_seed(0)
env = GymEnv("MountainCar-v0", categorical_action_encoding=True).append_transform(RewardSum())
# The policy gets scaled observations, and the bonus the env's own.
scaling = ObservationNorm([-0.3, 0], [0.225, 0.0175], ["observation"], ["scaled"], standard_normal=True)
env.append_transform(scaling).set_seed(0)
bonus = BonusTransform(env, "auto", total_frames=TOTAL_FRAMES)

logits = TensorDictModule(MLP(2, 3, num_cells=[64, 64]), ["scaled"], ["logits"])
actor = ProbabilisticActor(logits, ["logits"], distribution_class=Categorical, return_log_prob=True)
critic = ValueOperator(MLP(2, 1, num_cells=[64, 64]), ["scaled"])
estimate_advantages = GAE(gamma=0.99, lmbda=0.95, value_network=critic, average_gae=True)
ppo = ClipPPOLoss(actor, critic, entropy_bonus=False)
optimizer = torch.optim.Adam(ppo.parameters(), lr=1e-3)

returns = []
for batch in Collector(env, actor, frames_per_batch=FRAMES_PER_BATCH, total_frames=TOTAL_FRAMES, postproc=bonus):
    returns += batch["next", "episode_reward"][batch["next", "done"]].tolist()  # the task's own
    with torch.no_grad():
        estimate_advantages(batch)
    for _ in range(10):
        for rows in torch.randperm(len(batch)).chunk(4):
            losses = ppo(batch[rows])
            optimizer.zero_grad()
            (losses["loss_objective"] + losses["loss_critic"]).backward()
            optimizer.step()

print("the mean of the last returns:", torch.tensor(returns[-50:]).mean().item())
