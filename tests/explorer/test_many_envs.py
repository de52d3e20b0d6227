"""With more envs, the work grows and the number of calls does not."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_plugins import Explorer, Transitions
from explore_plugins.bonuses import episode_windows
from explore_plugins.nn import scaling
from explore_plugins.nn.training import minibatches
from explore_plugins.storage import undo
from explore_plugins.testing.harness import CONTROL, VECTOR, random_stream, same
from explore_plugins.trees import fetched, map_arrays
from tests.fake_gpu import GPU, FakeGPU
from tests.helpers import RAW, Formula, explorer
from tests.operations import Copies, Counter


def tensors(stream, device="cpu"):
    return Transitions(**map_arrays(lambda array: torch.tensor(array, device=device), vars(stream)))


def test_the_counters_count():
    with Copies() as gpu, Counter() as counter:
        there = torch.ones(3).to(GPU, non_blocking=True)
        assert (gpu.waits, counter.waits) == (0, 0)
        there[there > 0].sum().item()
        there[torch.tensor([0, 1])].cpu()
        assert (gpu.waits, counter.waits) == (2, 2)
    with Counter() as counter:
        (there.view(3, 1) + 1).T.exp()
    assert counter.operations == 2


@pytest.mark.parametrize(
    ("bonus", "critic", "most"), [("rnd", False, 1_000), ("rnd", True, 2_000), ("auto", True, 5_000)]
)
def test_a_rollout_takes_few_operations_and_waits(bonus, critic, most, monkeypatch):
    monkeypatch.setattr(scaling, "_CACHED", 1)  # so that these envs are cut into as many chunks as thousands would be
    options = {"terms": {"frontier": {"sample_size": 256}}} if bonus == "auto" else {}
    subject = Explorer(bonus, VECTOR, CONTROL, seed=0, **options)

    def observe(rollout):
        if critic:
            return subject.observe_rollout(rollout, rollout.reward)
        return subject.observe(rollout)

    with Copies() as gpu:
        stream = random_stream(steps=72, envs=128)
        stream.lacks_next_obs = stream.terminated
        observe(tensors(stream[:48], GPU))
        rollout = tensors(stream[48:], GPU)  # in which an update falls due
        waits = gpu.waits
        with Counter() as counter:
            result = observe(rollout)
        assert counter.waits + gpu.waits - waits <= 10
        assert result.is_cuda
        assert result.any()
    assert subject.pending.count == 8 * 128
    assert counter.operations <= most


@pytest.mark.parametrize("bonus", ["e3b", "etd", "ngu", "first-visit", "icm", "re3"])
def test_four_times_the_envs_take_no_more_operations(bonus, monkeypatch):
    monkeypatch.setattr(scaling, "_CACHED", 2**24)

    def operations(envs):
        options = {"memory_size": 64} if bonus == "re3" else {}
        subject = Explorer(bonus, VECTOR, CONTROL, seed=0, update_every=4 * envs, weight=1.0, **options)
        stream = random_stream(steps=11, envs=envs)
        subject.observe(stream[:8])
        with Counter() as counter:
            subject.observe(stream[8:])
        return counter.operations

    assert operations(128) < 1.1 * operations(32)


@pytest.mark.parametrize(
    ("envs", "update_every", "steps"),
    [(16, None, [32, 64, 96]), (256, None, [2, 4, 8, 16, 32, 64, 96]), (256, 8_000, [32, 64, 96])],
)
def test_the_default_window_grows_to_32_steps_of_many_envs(envs, update_every, steps):
    updates = []

    class Noting(Formula):
        def update(self, batch):
            updates.append(batch.shape[0] // batch.n_envs)

    Explorer(Noting, VECTOR, CONTROL, update_every=update_every).observe(random_stream(steps=100, envs=envs))
    assert np.cumsum(updates).tolist() == steps


def test_batches_grow_with_the_envs_and_not_otherwise():
    assert [minibatches(32 * envs, 128, envs) for envs in (16, 32, 64, 4_096)] == [4, 8, 16, 16]
    assert minibatches(32_768, 512, envs=16, epochs=4) == 64
    assert minibatches(24 * 4_096, 512, envs=4_096, epochs=4) == 4


def test_no_split_and_no_file_changes_a_bonus_while_the_window_grows(tmp_path):
    stream = random_stream(steps=40, envs=128)
    stream.valid = stream.reward > 0.05
    whole, split = (Explorer("rnd", VECTOR, CONTROL, seed=0) for _ in range(2))
    pieces = []
    for start, stop in pairwise([0, 3, 5, 18, 40]):
        pieces.append(split.observe(stream[start:stop]))
        split.save(tmp_path / "explorer.pt")
        split = Explorer.load(tmp_path / "explorer.pt")
    expected = whole.observe(stream)
    assert expected[20:].any()
    assert same(expected, np.concatenate(pieces), 1e-3)


@pytest.mark.parametrize("bonus", ["frontier", "etd", "pseudo-counts", "first-visit", "e3b"])
def test_all_envs_at_once_score_as_each_does_alone_step_by_step(bonus, monkeypatch):
    monkeypatch.setattr(scaling, "_CACHED", 1)
    monkeypatch.setattr(episode_windows, "_BLOCK", 7)
    space = spaces.Box(0, 2, (2,), np.int64)
    options = {} if bonus == "e3b" else {"memory_size": 5}
    subject = explorer(bonus, space, encoder=None, **RAW, **options)
    subject.observe(random_stream(space, seed=1, envs=2))
    subject.frozen = True
    rng = np.random.default_rng(0)
    stream = random_stream(space, steps=40, envs=5)
    stream = replace(stream, valid=rng.random((40, 5)) > 0.1, episode_start=rng.random((40, 5)) < 0.05)
    together = np.concatenate([subject.observe(stream[a:b]) for a, b in pairwise([0, 9, 10, 11, 12, 30, 40])])
    for env in range(5):
        subject.observe(stream[:1])  # after which another number of envs starts afresh
        alone = [subject.observe(stream[step : step + 1, env : env + 1]).item() for step in range(40)]
        np.testing.assert_allclose(together[:, env], alone, rtol=1e-5, atol=1e-6)
    assert together.any()


@pytest.mark.parametrize("bonus", ["frontier", "e3b"])
def test_a_failed_call_restores_the_memories_without_a_copy_of_them(bonus, monkeypatch):
    options = {"memory_size": 4} if bonus == "frontier" else {"encoder": None}
    subject = explorer(bonus, weight=lambda seen: 1.0 if seen < 200 else -1.0, **options)
    stream = random_stream(steps=80)
    stream.terminated[:] = stream.truncated[:] = False
    subject.observe(stream[:40])
    before = undo.snapshot(subject.changing_state())
    holder = getattr(subject.scorer.bonus, "windows", subject.scorer.bonus)
    memories = holder.uncopied_tensors()[0]
    cloned = []
    clone = torch.Tensor.clone
    monkeypatch.setattr(torch.Tensor, "clone", lambda tensor: cloned.append(tensor.data_ptr()) or clone(tensor))
    with pytest.raises(ValueError, match="weight schedule"):
        subject.observe(stream[40:])
    assert cloned
    assert memories.data_ptr() not in cloned
    assert same(before, subject.changing_state())


def test_tensors_of_any_kind_come_to_the_host_in_one_copy():
    given = [torch.tensor([True, False, True]), torch.rand(2, 3).double().T, torch.tensor(7), torch.ones(2).bfloat16()]
    given += [torch.ones(1, 4)[:, 2], torch.ones(0, 2)]
    with FakeGPU() as gpu:
        found = fetched(None, *(tensor.to(GPU) for tensor in given))
        assert len(gpu.downloads) == 1
    assert found[0] is None
    for array, tensor in zip(found[1:], given, strict=True):
        assert array.tolist() == tensor.tolist()
