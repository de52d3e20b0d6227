"""Every number or switch that a plugin accepts changes what it does, or is refused or warned of."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from stable_baselines3 import DQN

from explore_plugins import Explorer, PolicySearch, SaturatingCost, available, make_model
from explore_plugins.integrations.sb3 import ModelVecEnv, thompson
from explore_plugins.plugins import registry
from explore_plugins.plugins.signatures import options_of
from explore_plugins.testing.harness import CONTROL, VECTOR, random_stream, same
from explore_plugins.weights.critic import BonusCritic
from tests.helpers import Clock, Formula, explorer

STREAM = random_stream(steps=24)
STREAM.next_obs[::2] = STREAM.next_obs[::2].round()  # so that some states repeat, and some lie on their bounds
STREAM.next_obs[::3] = 0
OUTCOMES = {"reward": lambda obs, *_: obs[:, 0], "termination": lambda obs, *_: obs[:, 0] > 9}
NEED_OTHER_DATA = {"discrete_below", "max_bytes", "sample_size"}  # test_counts.py and test_auto.py have them
SHORT = {"train_steps": 2, "fit_steps": 2, "updates": 3, "evaluations": 2, "iterations": 2, "imitation_steps": 3}
SHORT |= {"generations": 4}


def bonus(name, options):
    quick = {"train_steps": 2} if "model" in options_of(registry.resolve("bonus", name)) else {}
    keywords = {"weight": 1, "normalizer": "none", "update_every": 24, "seed": 0}
    return Explorer(name, VECTOR, CONTROL, options=quick | options, **keywords).observe(STREAM)


def normalizer(name, options):
    return explorer(Formula, normalizer=name, normalizer_options=options, weight=1).observe(STREAM)


def weight(name, options):
    return explorer(Formula, weight=name, weight_options=options).observe(replace(STREAM, reward=0 * STREAM.reward))


def encoder(name, options):
    return explorer(Formula, encoder=name, encoder_options=options, weight=1).observe(STREAM)


def critic(_, options):
    subject = explorer(Formula, weight=1, critic_options=options)
    return [subject.advantages(subject.observe_scored(STREAM), STREAM.reward, 0.9)[1] for _ in range(2)]


def fitted(name, options):
    world = make_model(name, VECTOR, CONTROL, seed=0, options=options, **OUTCOMES)
    world.fit(STREAM[:21])
    for step in range(21, 24):
        world.update(STREAM[step : step + 1])
    return world


def model(name, options):
    world = fitted(name, options)
    return [*world.predict(STREAM.obs, STREAM.action), world.sample(STREAM.obs, STREAM.action)]


def posterior(name, options):
    agent = DQN(
        env=Clock(), learning_starts=8, buffer_size=40, learning_rate=0.1, seed=0, **thompson(name, options=options)
    )
    return agent.learn(20).policy.q_values(np.ones(3))


def imagining(name, options):
    options = {"cut": True} | options  # the rollout's own default, which ModelVecEnv turns off
    envs = ModelVecEnv(fitted("ensemble", {"fit_steps": 2}), n_envs=64, rollout=name, rollout_options=options)
    envs.reset()
    return list(envs.step(np.ones((64, 2), np.float32))[:3])


def searched(**keywords):
    search = PolicySearch((VECTOR, CONTROL), horizon=3, seed=0, model_options={"fit_steps": 2}, **keywords)
    return search.fit(STREAM[:8]).predict(STREAM.obs[0])[0]


def searching(name, options):
    return searched(rollout=name, rollout_options=options, cost=SaturatingCost([0.5, 0, 0], 1.0))


def controller(name, options):
    return searched(controller=name, controller_options=options, rollout_options={"updates": 3}, cost=cost)


def cost(obs, action, next_obs):
    return next_obs.square().sum(1)


def cases():
    for outcome in (bonus, normalizer, weight, model, posterior, encoder, controller):
        for name in available(outcome.__name__):
            yield outcome, name, registry.resolve(outcome.__name__, name)
    yield from ((searching, name, registry.resolve("planner", name)) for name in available("planner"))
    yield imagining, "particles", registry.resolve("rollout", "particles")
    yield critic, "critic", BonusCritic


def other_values(default):
    if isinstance(default, bool):
        return [not default]
    if isinstance(default, int):
        return [max(3, default // 8) + (default == 3), 1, 3, 10 * default]
    if isinstance(default, float) or default is None:
        return [0.5 * default, 1e-3 * default, 100 * default] if default else [0.5, 2]
    return [(1,)] if isinstance(default, tuple) else []


@pytest.mark.parametrize(("outcome", "name", "cls"), [pytest.param(*c, id=f"{c[0].__name__}:{c[1]}") for c in cases()])
def test_every_option_has_an_effect_or_is_refused(outcome, name, cls):
    defaults = {key: option.default for key, option in options_of(cls).items()}
    short = {key: value for key, value in SHORT.items() if key in defaults}

    def matters(key, value):
        with warnings.catch_warnings():
            warnings.filterwarnings("error", message=f".*option {key} ")
            try:
                return not same(usual, outcome(name, short | {key: value}))
            except UserWarning:
                return True

    usual = outcome(name, short)
    idle = []
    for key, default in (defaults | short).items():
        verdicts = []
        for value in other_values(default):
            try:
                verdicts.append(matters(key, value))
            except ValueError as error:
                if key not in str(error):  # a refusal names the option
                    raise
            if any(verdicts):
                break
        if verdicts and not any(verdicts) and key not in NEED_OTHER_DATA:
            idle.append(key)
    assert idle == []
