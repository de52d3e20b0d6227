"""Steps whose bonuses nobody needs are scored together, to the same effect."""

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN

from explore_plugins import Explorer, Weight
from explore_plugins.integrations.sb3 import BonusCallback
from explore_plugins.integrations.sb3.internals.slots import SlotNotes
from explore_plugins.testing.harness import random_stream, same
from tests.helpers import Formula, clocks, explorer, same_policy, tiny

STREAM = random_stream(steps=40)


class Napping(Weight):
    """Rests between its second and its fourth update."""

    updates = 0

    def update(self, experience):
        self.updates += 1
        self.value = float(self.updates not in (2, 3))


def step_by_step(subject, stream):
    return np.concatenate([subject.observe(stream[step : step + 1]) for step in range(len(stream.reward))])


@pytest.mark.parametrize("bonus", ["auto", "rnd"])
def test_a_rest_changes_no_later_bonus_and_nor_does_a_file_written_in_it(bonus, tmp_path):
    eager, lazy = (explorer(bonus, weight=Napping) for _ in range(2))
    expected = eager.observe_scored(STREAM).bonuses
    earlier = step_by_step(lazy, STREAM[:15])
    assert (lazy.steps, lazy.backlog.count) == (45, 9)
    lazy.save(tmp_path / "explorer.pt")
    later = step_by_step(lazy, STREAM[15:])
    assert expected[24:].all()
    assert same(expected, np.concatenate([earlier, later]), 1e-4)
    assert same(later, step_by_step(Explorer.load(tmp_path / "explorer.pt", weight=Napping), STREAM[15:]))


def test_an_episodic_score_counts_the_steps_of_a_rest():
    eager, lazy = (explorer("e3b", weight=Napping) for _ in range(2))
    eager.observe_scored(STREAM[:15])
    step_by_step(lazy, STREAM[:15])
    assert same(eager.score(STREAM[15:]), lazy.score(STREAM[15:]), 1e-4)


def test_a_score_that_is_not_finite_in_a_rest_is_named_and_the_explorer_goes_on():
    class Fragile(Formula):
        def score(self, batch):
            return super().score(batch).where(batch.reward != 5, torch.nan)

    subject, stream = explorer(Fragile, weight=Napping), random_stream(steps=40)
    stream.reward[13, 2] = 5
    with pytest.raises(ValueError, match="gave nan for env 2 at step 13"):
        step_by_step(subject, stream)
    assert subject.steps == 36
    assert subject.observe(STREAM).any()


def test_off_policy_the_agent_learns_what_it_would_if_each_step_were_scored_at_once(monkeypatch):
    def trained():
        callback = BonusCallback("auto", update_every=24)
        return tiny(DQN, clocks(DQN, length=7)).learn(136, callback), callback.explorer

    lazy, waiting = trained()
    monkeypatch.setattr(SlotNotes, "is_stock", property(lambda _: False, lambda *_: None), raising=False)
    eager, current = trained()
    assert (waiting.backlog.count, current.backlog.count) == (16, 0)
    assert same_policy(lazy, eager, 1e-5)
    assert not same_policy(lazy, tiny(DQN, clocks(DQN, length=7)).learn(136), 1e-5)
