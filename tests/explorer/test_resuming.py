"""An explorer that takes a state holds all of it and nothing else, or stays as it was."""

import pytest
from gymnasium import spaces
from torch import nn

from explore_plugins.testing.harness import VECTOR, random_stream, same
from tests.fake_gpu import GPU, FakeGPU
from tests.helpers import explorer

STREAM = random_stream(steps=40)


def test_a_state_from_before_the_first_rollout_takes_the_trained_critic_away():
    subject = explorer("rnd", weight=1.0)
    untrained = subject.state_dict()
    expected = subject.observe_rollout(STREAM, STREAM.reward)
    subject.load_state_dict(untrained)
    assert same(expected, subject.observe_rollout(STREAM, STREAM.reward))


def test_a_move_to_the_algorithms_device_keeps_the_budget_that_was_set_last():
    subject = explorer("rnd", budget=100)
    subject.set_budget(500, 5_000)
    with FakeGPU():
        subject.adopt(device=GPU)
    assert subject.weighting.budget.used(subject.steps) == 0.1


@pytest.mark.parametrize("name", ["observation_space", "action_space"])
def test_a_state_for_other_spaces_is_refused_though_no_tensor_shows_it(name):
    saved = explorer("counts", **{name: spaces.Discrete(5)}).state_dict()
    with pytest.raises(ValueError, match=rf"the {name} Discrete\(5\), and this one Discrete\(50\)"):
        explorer("counts", **{name: spaces.Discrete(50)}).load_state_dict(saved)


@pytest.mark.parametrize("bonus", ["frontier", "rnd"])
def test_a_state_that_fits_only_in_part_changes_nothing(bonus):
    def trained(features, stream):
        subject = explorer(bonus, weight=1.0, encoder=nn.Linear(*VECTOR.shape, features))
        subject.observe_rollout(stream, stream.reward)
        return subject

    subject = trained(4, STREAM)
    before = subject.state_dict()
    with pytest.raises(ValueError, match="does not fit"):
        subject.load_state_dict(trained(6, random_stream(seed=1, steps=70, envs=2)).state_dict())
    assert same(before, subject.state_dict())
