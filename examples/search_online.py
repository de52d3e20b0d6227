"""A cart-pole swings up and balances after some 15 seconds of experience."""

from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from explore_plugins import PolicySearch

agent = PolicySearch("Explore/CartPoleSwingUp-v0", model="gp", rollout="particles", seed=0).learn(trials=7)
print("returns of the trials:", [round(trial.reward, 1) for trial in agent.history])
print("mean return now, out of 25:", evaluate_policy(agent, Monitor(agent.env))[0])
print("the angle at the end, predicted:", agent.forecast().mean[-1, 1], "±", agent.forecast().sd[-1, 1])
