"""An explorer that takes a state holds all of it and nothing else, or stays as it was."""

from explore_plugins.testing.harness import random_stream, same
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
