"""Against the real skrl."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_plugins import Explorer, Transitions
from explore_plugins.testing import check_adapter
from explore_plugins.testing.harness import same
from tests.batched import Simulator, plain_gae, same_parameters, skrl_trainer
from tests.helpers import RAW, Clock, Formula, Noise, One, Spy

pytest.importorskip("skrl")
from skrl.trainers.torch import SequentialTrainer, StepTrainer

from explore_plugins.integrations.skrl import add_bonus

QUICK = {"update_every": 16}
SCALED = {"value_preprocessor": "RunningStandardScaler", "observation_preprocessor": "RunningStandardScaler"}
ENVS = {
    "simulator": lambda make: Simulator(make, reuse=True),
    "single": lambda make: make(),
    "next step": lambda make: gym.vector.SyncVectorEnv([make] * 2),
    "same step": lambda make: gym.vector.SyncVectorEnv([make] * 2, autoreset_mode="SameStep"),
}


def trained(trainer, *bonus, **keywords):
    """Its agent."""
    agent = trainer.agents
    if bonus or keywords:
        add_bonus(trainer, *bonus, **keywords)
    trainer.train()
    return agent


def seen(explorer):
    return Transitions.concatenate(explorer.scorer.bonus.seen)


@pytest.mark.parametrize(("env", "algorithm"), [*((env, "PPO") for env in ENVS), ("simulator", "SAC")])
def test_it_conforms(env, algorithm, monkeypatch):
    def run(make_env, explorer, steps):
        trainer = skrl_trainer(ENVS[env](make_env), algorithm, timesteps=64 if env == "single" else 40)
        agent, rewards = trainer.agents, []
        update = agent.update

        def note(**keywords):
            update(**keywords)
            rewards.append(agent.memory.tensors["rewards"].clone())

        monkeypatch.setattr(agent, "update", note)
        trained(trainer, explorer)
        assert explorer.off_policy == (algorithm == "SAC")
        return rewards[-1][:40] if algorithm == "SAC" else torch.cat(rewards)

    check_adapter(run)


@pytest.mark.parametrize(
    ("algorithm", "env", "keywords"),
    [("PPO", "simulator", {"critic": False}), ("PPO", "next step", {"critic": True}), ("SAC", "single", {})],
)
def test_a_weight_of_0_changes_nothing(algorithm, env, keywords):
    def agent(*bonus, **keywords):
        return trained(skrl_trainer(ENVS[env](lambda: Clock(continuous=True)), algorithm), *bonus, **keywords)

    assert same_parameters(agent("rnd", weight=0, **QUICK, **keywords).policy, agent().policy)


@pytest.mark.parametrize(("algorithm", "options"), [("PPO", SCALED), ("A2C", {}), ("TRPO", {}), ("RPO", {})])
def test_the_critic_is_given_advantages_in_the_rewards_units_and_moves_no_return(algorithm, options, monkeypatch):
    def observe_rollout(self, steps, task, gae_lambda):
        given.append((steps, task))
        return task + steps.next_obs[..., 2]

    def agent(*bonus):
        trainer = skrl_trainer(Simulator(), algorithm, timesteps=8, gae_lambda=0.9, **options)
        for parameter in trainer.agents.value.parameters():
            parameter.data.zero_()
        return trained(trainer, *bonus)

    given = []
    monkeypatch.setattr(Explorer, "observe_rollout", observe_rollout)
    ours, plain = agent("auto").memory.tensors, agent().memory.tensors
    ((steps, task),) = given
    torch.testing.assert_close(task, plain_gae(steps.reward, 0 * task, 0, steps.terminated, gae_lambda=0.9))
    assert torch.equal(ours["returns"], plain["returns"])
    mixed = task + steps.next_obs[..., 2]
    torch.testing.assert_close(ours["advantages"][..., 0], (mixed - mixed.mean()) / mixed.std())


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_the_logged_return_is_the_tasks_and_a_users_shaper_still_applies(algorithm, tmp_path):
    experiment = {"directory": str(tmp_path), "write_interval": 100, "checkpoint_interval": 0}
    trainer = skrl_trainer(Simulator(), algorithm, experiment=experiment)
    shaper = trainer.agents.cfg.rewards_shaper = lambda rewards, *_: 4 * rewards
    agent = trained(trainer, One, extrinsic_weight=0.5, **QUICK, **RAW)
    assert (agent.memory.tensors["rewards"][:8] == 3).all()
    assert set(agent.tracking_data["Reward / Total reward (mean)"]) == {5}
    assert set(agent.tracking_data["explore/weight"]) == {1}
    assert agent.cfg.rewards_shaper is shaper


def test_a_checkpoint_holds_the_bonus_and_evaluation_leaves_it_alone(tmp_path):
    first, second = skrl_trainer(), skrl_trainer()
    explorer = add_bonus(first, **QUICK)
    first.train()
    first.eval()
    assert explorer.steps == 4 * 24
    first.agents.save(tmp_path / "agent.pt")
    loaded = add_bonus(second, **QUICK)
    second.agents.load(tmp_path / "agent.pt")
    for part in ("critic", "block"):
        assert same(loaded._whole_state()[part], explorer._whole_state()[part])
    assert loaded.steps == explorer.steps


def test_a_new_trainer_goes_on_with_the_bonus_in_the_right_rows_of_the_memory():
    first = skrl_trainer(Simulator(lambda: Clock(continuous=True, length=100)), timesteps=11)
    agent = trained(first, Formula, **RAW)
    first.cfg.timesteps = 8
    second = SequentialTrainer(env=first.env, agents=agent, cfg=first.cfg)
    explorer = add_bonus(second, Formula, **RAW)
    second.train()
    assert explorer.steps == 2 * 16
    t, action = agent.memory.tensors["observations"][..., 0], agent.memory.tensors["actions"][..., 0]
    noise = agent.memory.tensors["rewards"][..., 0] - 1 - ((t + 1) ** 2 - t) / 10 - action
    assert ((noise > 0) & (noise < 1)).all()


def test_a_step_trainer_has_a_bonus_and_a_budget():
    trainer = skrl_trainer()
    stepper = StepTrainer(env=trainer.env, agents=trainer.agents, cfg=vars(trainer.cfg) | {"timesteps": 32})
    explorer = add_bonus(stepper, **QUICK)
    for _ in range(16):
        stepper.train()
    assert explorer.weighting.budget.used(explorer.steps) == 0.5


def test_the_bonus_may_see_the_states():
    trainer = skrl_trainer(Simulator(), timesteps=8)
    explorer = add_bonus(trainer, Spy, use_states=True, **RAW)
    trainer.train()
    assert seen(explorer).next_obs[:6, 0, 0].tolist() == [2, 4, 6, 8, 10, 2]


def test_flat_tensors_are_read_as_their_spaces():
    image = spaces.Box(0, 255, (16, 16, 3), np.uint8)
    pair = spaces.Tuple([spaces.Discrete(3), spaces.MultiDiscrete([2, 5])])
    space = spaces.Dict(image=image, pair=pair, state=spaces.Box(-1, 1, (2,)))
    trainer = skrl_trainer(ENVS["same step"](lambda: Noise(space, spaces.Discrete(2))))
    explorer = add_bonus(trainer, Spy, **RAW)
    trainer.train()
    obs = seen(explorer)[-8:].obs
    parts = obs["image"].reshape(8, 2, -1), obs["pair"][0][..., None], obs["pair"][1], obs["state"]
    np.testing.assert_array_equal(np.concatenate(parts, -1), trainer.agents.memory.tensors["observations"])


def test_what_cannot_work_is_refused():
    trainer = skrl_trainer()
    agent = trainer.agents
    with pytest.raises(TypeError, match="trainer for torch first"):
        add_bonus(agent)
    with pytest.raises(ValueError, match="no state_space"):
        add_bonus(trainer, use_states=True)
    with pytest.raises(TypeError, match="one agent"):
        add_bonus(SequentialTrainer(env=trainer.env, agents=[agent, agent], scopes=[2, 2], cfg=trainer.cfg))
    add_bonus(trainer)
    with pytest.raises(ValueError, match="has a bonus already"):
        add_bonus(trainer)
    trainer.agents = agent
    agent.cfg.rollouts = 9
    with pytest.raises(ValueError, match="memory_size=9"):
        add_bonus(trainer)
