import copy
from functools import partial
from itertools import groupby

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3
from packaging.version import Version
from stable_baselines3.common.vec_env import DummyVecEnv

from explore_plugins import PolicySearch, make_model
from explore_plugins.integrations.sb3 import (
    BonusCallback,
    ModelVecEnv,
    NoiseCallback,
    RolloutCallback,
    VecExplorationBonus,
    thompson,
)
from explore_plugins.testing.harness import random_stream
from explore_plugins.wrappers import ExplorationBonus, VectorExplorationBonus
from tests.combinations import ADAPTERS, OFF_POLICY, OWN_LOOP, PAGE, SPACES, all_pairs, every_cell, page, pairs_of
from tests.helpers import Noise

EVERY_CELL = list(every_cell())
CELLS = all_pairs(EVERY_CELL)
ROWS = {row: list(cells) for row, cells in groupby(EVERY_CELL, lambda cell: cell[:3])}  # far quicker to collect
STEPS = 32


class Task(Noise):
    def action_masks(self):
        space = self.action_space
        binary = isinstance(space, gym.spaces.MultiBinary)
        return np.ones(gym.spaces.flatdim(space) * (2 if binary else 1), bool)


def task_of(cell):
    return Task(*(copy.deepcopy(SPACES[name]) for name in (cell.observations, cell.actions)))


def agent_for(cell, env, **keywords):
    name = cell.algorithm
    policy = ("MultiInput" if cell.observations == "Dict" else "Mlp") + ("Lstm" if name == "RecurrentPPO" else "")
    settings = {"policy": f"{policy}Policy", "policy_kwargs": {"net_arch": [4]}, "seed": 0, "device": "cpu"}
    if name in OFF_POLICY:
        settings |= {"learning_starts": 16, "batch_size": 4, "buffer_size": 64, "train_freq": 8}
    elif name == "ARS":
        settings |= {"n_delta": 1}
    else:
        settings |= {"n_steps": 16} | ({} if name == "A2C" else {"batch_size": 16})
        settings |= {"n_epochs": 1} if "PPO" in name else {"n_critic_updates": 1} if name == "TRPO" else {}
    if name == "RecurrentPPO":
        settings["policy_kwargs"]["lstm_hidden_size"] = 4
    return (getattr(stable_baselines3, name, None) or getattr(sb3_contrib, name))(env=env, **settings | keywords)


def train(cell, env, callback=None, **keywords):
    agent = agent_for(cell, env, **keywords)
    before = agent.policy.parameters_to_vector()
    agent.learn(STEPS, callback)
    assert np.isfinite(agent.policy.parameters_to_vector()).all()
    # ARS takes no step where the returns are equal.
    assert cell.algorithm == "ARS" or (agent.policy.parameters_to_vector() != before).any()
    return agent


def with_bonus(cell, task, **options):
    """The adapter, and the agent that it trained."""
    if cell.adapter == "BonusCallback":
        return (adapter := BonusCallback(cell.strategy, **options)), train(cell, task(), adapter)
    wrapper, env = {
        "ExplorationBonus": (ExplorationBonus, task),
        "VecExplorationBonus": (VecExplorationBonus, lambda: DummyVecEnv([task])),
        "VectorExplorationBonus": (VectorExplorationBonus, lambda: gym.vector.SyncVectorEnv([task] * 2)),
    }[cell.adapter]
    adapter = wrapper(env(), cell.strategy, **options, **({"monitor": False} if cell.algorithm == "ARS" else {}))
    return adapter, act_at_random(adapter) if cell.algorithm == OWN_LOOP else train(cell, adapter)


def run_bonus(cell, task):
    adapter, _ = with_bonus(cell, task, update_every=8, **({"train_steps": 1} if cell.strategy in ON_A_MODEL else {}))
    assert adapter.explorer.steps >= STEPS
    is_constant = cell.strategy in ("first-visit", "counts")  # on random observations, and then centred to 0
    paid = adapter.explorer.score if is_constant else adapter.explorer.bonus
    assert paid(random_stream(SPACES[cell.observations], SPACES[cell.actions], 4, 2)).any()


def act_at_random(env):
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(STEPS):
        _, reward, terminated, _, _ = env.step(env.action_space.sample())
        assert np.isfinite(reward).all()
        if terminated is True:
            env.reset()


def run_posterior(cell, task):
    agent = train(cell, task(), **thompson(cell.strategy, policy_kwargs={"net_arch": [4]}))
    assert agent.policy.disagreement(agent.observation_space.sample()) > 0


def run_noise(cell, task):
    if cell.algorithm == "RecurrentPPO" and not cell.refusal and Version(sb3_contrib.__version__) < Version("2.8"):
        with pytest.raises(TypeError, match="upgrade sb3-contrib"):
            train(cell, task(), NoiseCallback(cell.strategy))
        return
    noisy, plain = (train(cell, task(), callback).policy for callback in (NoiseCallback(cell.strategy), None))
    assert (noisy.parameters_to_vector() != plain.parameters_to_vector()).any()


def run_model(cell, task):
    options, own_spaces = {"fit_steps": 1}, (SPACES[cell.observations], SPACES[cell.actions])
    known = {"reward": lambda obs, action, next_obs: next_obs[:, 0], "termination": lambda obs, *_: obs[:, 0] > 0.9}
    trusting = {"rollout_options": {"cut": False}}
    if cell.adapter == "RolloutCallback":
        callback = RolloutCallback(
            cell.strategy, ratio=0.9, update_every=16, n_rollouts=4, **options, **known, **trusting
        )
        train(cell, task(), callback)
        assert callback._imagination.rows.buffer.size()
    elif cell.adapter == "ModelVecEnv":
        model = make_model(cell.strategy, *own_spaces, seed=0, **options, **known)
        model.fit(random_stream(*own_spaces, steps=8))
        train(cell, ModelVecEnv(model, n_envs=1, horizon=4, **trusting))
    else:
        quick = {"model_options": options, "rollout_options": {"updates": 2}, "horizon": 2, "seed": 0}
        agent = PolicySearch(task(), model=cell.strategy, cost=known["reward"], **quick).learn(1, progress=False)
        assert agent.predict(own_spaces[0].sample())[0] in own_spaces[1]


ON_A_MODEL = ("vime", "l2", "disagreement", "max-info", "gp-gain", "complexity-gain")
RUNNERS = {"bonus": run_bonus, "posterior": run_posterior, "noise": run_noise, "model": run_model}


@pytest.mark.parametrize("cell", CELLS, ids="-".join)
def test_a_cell_trains_or_is_refused_by_name(cell):
    try_cell(cell)


@pytest.mark.combinations
@pytest.mark.parametrize("row", ROWS, ids="-".join)
def test_every_cell_of_the_table(row, subtests):
    for cell in ROWS[row]:
        with subtests.test("-".join(cell)):
            try_cell(cell)


def try_cell(cell):
    run, task = RUNNERS[ADAPTERS[cell.adapter][0]], partial(task_of, cell)
    if cell.refusal:
        with pytest.raises((TypeError, ValueError), match=cell.refusal):
            run(cell, task)
    else:
        run(cell, task)


ROUTES = {
    (cell.adapter, cell.algorithm): cell
    for cell in EVERY_CELL
    if cell.strategy == "rnd" and cell.observations == "Box" and cell.algorithm != OWN_LOOP and not cell.refusal
}


@pytest.mark.parametrize("cell", ROUTES.values(), ids="-".join)
def test_the_bonus_reaches_each_learner_through_each_adapter(cell):
    def parameters(weight):
        _, agent = with_bonus(cell, partial(task_of, cell), update_every=4, weight=weight)
        return agent.policy.parameters_to_vector()

    assert (parameters(0) == parameters(0)).all()
    assert (parameters(0) != parameters(100)).any()


def test_the_cells_hold_every_pair():
    assert set().union(*map(pairs_of, CELLS)) == set().union(*map(pairs_of, EVERY_CELL))


def test_the_docs_table_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python -m tests.combinations"
