import os
from collections.abc import Callable

import numpy as np
import pytest
import torch

from explore_plugins import Bonus, Explorer, LinearWeight, available
from explore_plugins.models.mlp import MLP
from explore_plugins.testing.harness import random_stream

from .helpers import Formula, explorer

STREAM = random_stream(steps=20)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "explorer.pt"


@pytest.mark.parametrize("bonus", available("bonus"))
@pytest.mark.parametrize("normalizer", available("normalizer"))
def test_later_transitions_get_the_same_bonuses(path, bonus, normalizer):
    engine = explorer(bonus, normalizer=normalizer, weight=0.3, seed=7)
    engine.observe(STREAM)
    engine.save(path)
    assert torch.load(path, weights_only=True)["version"] == 1
    loaded = Explorer.load(path)
    np.testing.assert_array_equal(loaded.observe(STREAM), engine.observe(STREAM))
    assert (loaded.steps, loaded.metrics) == (engine.steps, engine.metrics)


class Applies(Bonus):
    def __init__(self, context, *, function: Callable):
        super().__init__(context)
        self.function = function

    def score(self, batch):
        return self.function(batch.reward)


class Private(MLP):
    pass


@pytest.mark.parametrize(
    ("bonus", "code", "message"),
    [
        ("vime", {"weight": LinearWeight(1, 0, 500)}, "pass weight= again"),
        (Formula, {}, "unregistered class Formula: pass bonus= again"),
        (Applies, {"function": torch.exp}, "pass bonus= again"),
        ("l2", {"model": Private}, "the option 'model' was code"),
    ],
)
def test_code_is_passed_again_and_a_missing_piece_is_named(path, bonus, code, message):
    engine = explorer(bonus, **code)
    engine.observe(STREAM)
    engine.save(path)
    with pytest.raises(ValueError, match=message):
        Explorer.load(path)
    loaded = Explorer.load(path, bonus=None if isinstance(bonus, str) else bonus, **code)
    np.testing.assert_array_equal(loaded.observe(STREAM), engine.observe(STREAM))


def test_a_file_holds_the_defaults_that_it_was_made_with(path, monkeypatch):
    engine = explorer("l2")
    engine.observe(STREAM)
    engine.save(path)
    monkeypatch.setitem(MLP.__init__.__kwdefaults__, "hidden", (3,))
    np.testing.assert_array_equal(Explorer.load(path).observe(STREAM), engine.observe(STREAM))


def test_damaged_foreign_and_newer_files_are_refused(path):
    explorer().save(path)
    whole, packed = path.read_bytes(), torch.load(path)
    path.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(ValueError, match="is damaged"):
        Explorer.load(path)
    torch.save({"weights": torch.zeros(1)}, path)
    with pytest.raises(ValueError, match="is not an explore-plugins explorer file"):
        Explorer.load(path)
    torch.save({**packed, "version": 99}, path)
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        Explorer.load(path)


def test_loading_runs_no_code(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save(MakesFolder(), tmp_path / "file.pt")
    with pytest.raises(ValueError, match="not an explore-plugins"):
        Explorer.load(tmp_path / "file.pt")
    assert not (tmp_path / "ran").exists()


def test_a_failed_save_leaves_the_previous_file(path, monkeypatch):
    engine = explorer()
    engine.save(path)
    before = path.read_bytes()

    def fill_the_disk(content, file):
        file.write(b"half")
        raise OSError("no space left")

    monkeypatch.setattr(torch, "save", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        engine.save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
