"""Several agents in one env, against the real TorchRL and its wrapper of PettingZoo."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from tests.helpers import RAW, Formula, Spy, seen_by

pytest.importorskip("torchrl")
from pettingzoo import ParallelEnv
from torchrl.envs import Compose, PettingZooWrapper, RewardSum, SerialEnv, StepCounter, check_env_specs

from explore_plugins.integrations.torchrl import BonusTransform
from tests.integrations.torchrl.test_torchrl import batches, in_the_buffer, in_the_collector, in_the_env

TWO_GROUPS = {"reds": ["a", "b"], "blues": ["c"]}


class Racers(ParallelEnv):
    """Each agent observes (t, its last action, its number), earns its number, and leaves after its own time."""

    def __init__(self, times=(5, 5, 5)):
        self.metadata = {"name": "racers"}
        self.possible_agents = ["a", "b", "c"]
        self.times = dict(zip(self.possible_agents, times, strict=True))

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (3,))

    def action_space(self, agent):
        return spaces.Box(-1, 1, (1,))

    def observe(self, actions):
        return {agent: np.array([self.t, actions[agent][0], "abc".index(agent)], np.float32) for agent in self.agents}

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, list(self.possible_agents)
        return self.observe(dict.fromkeys(self.agents, (0,))), {agent: {} for agent in self.agents}

    def step(self, actions):
        self.t += 1
        obs = self.observe(actions)
        over = {agent: self.t == self.times[agent] for agent in obs}
        self.agents = [agent for agent in obs if not over[agent]]
        rewards = {agent: "abc".index(agent) for agent in obs}
        return obs, rewards, over, dict.fromkeys(obs, False), {agent: {} for agent in obs}


def racers(n=0, times=(5, 5, 5), groups=None):
    def make():
        group_map = groups or {"agents": ["a", "b", "c"]}
        return PettingZooWrapper(Racers(times), group_map=group_map, use_mask=True, done_on_any=False)

    return SerialEnv(n, make) if n else make()


def in_split_trajectories(env, explorer, steps):
    return batches(env, steps, postproc=BonusTransform(env, explorer), split_trajs=True)


def formula(batch, group):
    obs, next_obs = batch[group, "observation"], batch["next", group, "observation"]
    return (next_obs[..., :1] ** 2 - obs[..., :1]) / 10 + next_obs[..., 2:] + batch[group, "action"]


@pytest.mark.filterwarnings("ignore:split_trajs")
@pytest.mark.parametrize(
    ("attach", "n"),
    [(in_the_env, 0), (in_the_env, 2), (in_the_collector, 2), (in_the_buffer, 2), (in_split_trajectories, 2)],
)
def test_each_agent_gets_its_own_bonus_until_it_leaves(attach, n):
    env = racers(n, times=(2, 4, 3))
    explorer = BonusTransform(env, Formula, **RAW).explorer
    (batch,) = attach(env, explorer, 20)
    after = batch["next", "agents"]
    is_there = batch["agents", "mask"][..., None]
    assert explorer.observation_space.shape == (3,)
    assert explorer.steps == is_there.sum() < 60
    torch.testing.assert_close(after["intrinsic_reward"], formula(batch, "agents") * is_there)
    torch.testing.assert_close(after["extrinsic_reward"], after["observation"][..., 2:])
    torch.testing.assert_close(after["reward"], after["extrinsic_reward"] + after["intrinsic_reward"])


def test_each_agent_has_its_own_episodes_and_a_step_limit_ends_them_all():
    env = racers(2, times=(2, 100, 100))
    bonus = BonusTransform(env, Spy, in_keys=[("agents", "observation")], **RAW)
    env = env.append_transform(bonus)
    batches(env.append_transform(StepCounter(3)), 12, frames_per_batch=12)
    seen = seen_by(bonus)
    assert (seen.obs[0, :, 2] == torch.tensor([0, 1, 2] * 2)).all()
    assert seen.valid[:, 0].tolist() == [1, 1, 0] * 2
    assert seen.terminated[:2, 0].tolist() == [0, 1]
    assert seen.truncated[:, 4].tolist() == [0, 0, 1] * 2


def test_each_group_takes_its_own_transform():
    env = racers(groups=TWO_GROUPS)
    with pytest.raises(ValueError, match=r"\['reds', 'blues'\]|\['blues', 'reds'\]"):
        BonusTransform(env)
    env = env.append_transform(Compose(*(BonusTransform(env, Formula, group=group, **RAW) for group in TWO_GROUPS)))
    check_env_specs(env)
    batch = env.rollout(4)
    for group in TWO_GROUPS:
        torch.testing.assert_close(batch["next", group, "intrinsic_reward"], formula(batch, group))
    with pytest.raises(ValueError, match="put it before BonusTransform"):
        env.append_transform(RewardSum()).reset()
