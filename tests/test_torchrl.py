"""Against the real TorchRL."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_plugins import Explorer
from explore_plugins.testing import check_adapter
from explore_plugins.testing.harness import CONTROL, VECTOR, random_stream

from .helpers import RAW, Clock, Formula, Noise, One, Spy, assert_true_clock_steps, seen_by

pytest.importorskip("torchrl")
from tensordict import TensorDict
from torchrl.collectors import Collector
from torchrl.data import LazyTensorStorage, ReplayBuffer, TensorDictReplayBuffer
from torchrl.data.postprocs import MultiStep
from torchrl.envs import Compose, GymWrapper, ObservationNorm, SerialEnv, check_env_specs
from torchrl.envs.transforms import RNDTransform

from explore_plugins.integrations.torchrl import BonusTransform


def envs(make=Clock, n=2, **keywords):
    return SerialEnv(n, lambda: GymWrapper(make(), **keywords)) if n else GymWrapper(make(), **keywords)


def batches(env, frames=40, **keywords):
    return [batch.clone() for batch in Collector(env, None, frames_per_batch=20, total_frames=frames, **keywords)]


def in_the_env(env, explorer, steps):
    return batches(env.append_transform(BonusTransform(env, explorer)), steps)


def in_the_collector(env, explorer, steps):
    return batches(env, steps, postproc=BonusTransform(env, explorer))


def in_the_buffer(env, explorer, steps):
    buffer = TensorDictReplayBuffer(storage=LazyTensorStorage(steps), transform=BonusTransform(env, explorer))
    for batch in batches(env, steps):
        buffer.extend(batch.reshape(-1))
    return [buffer[:]]


@pytest.mark.parametrize("n", [0, 2])
@pytest.mark.parametrize("attach", [in_the_env, in_the_collector, in_the_buffer])
def test_it_conforms(attach, n):
    def run(make_env, explorer, steps):
        return torch.cat([batch["next", "reward"].flatten() for batch in attach(envs(make_env, n), explorer, steps)])

    check_adapter(run)


@pytest.mark.parametrize("categorical", [False, True])
def test_in_an_env_it_keeps_the_specs_and_ignores_later_transforms(categorical):
    env = envs(categorical_action_encoding=categorical)
    bonus = BonusTransform(env, Spy, **RAW)
    env = env.append_transform(bonus).append_transform(ObservationNorm(3.0, 2.0, in_keys=["observation"]))
    batch = batches(env)[-1]["next"]
    assert bonus.explorer.action_space == spaces.Discrete(3)
    assert_true_clock_steps(seen_by(bonus))
    assert (batch["extrinsic_reward"] == 1).all()
    assert (batch["reward"] == 2).all()
    check_env_specs(env)


def test_a_reset_with_no_done_starts_an_episode():
    env = envs(lambda: Clock(length=100))
    bonus = BonusTransform(env, Spy, **RAW)
    for _ in range(2):
        bonus(env.rollout(3))
    assert seen_by(bonus).episode_start[:, 0].tolist() == [True, False, False] * 2


@pytest.mark.parametrize(("bonus", "afresh"), [(One, True), (Spy, False)])
def test_a_sample_is_scored_afresh_unless_the_bonus_is_episodic(bonus, afresh):
    env = envs()
    transform = BonusTransform(env, bonus, extrinsic_weight=0.5, **RAW)
    buffer = ReplayBuffer(storage=LazyTensorStorage(40), transform=transform, batch_size=8)
    for batch in batches(env, postproc=transform):
        buffer.extend(batch.reshape(-1))
    transform.explorer.weight = 3
    assert (buffer.sample()["next", "reward"] == (3.5 if afresh else 1.5)).all()
    assert transform.explorer.steps == 40


def test_steps_that_it_would_get_wrong_are_refused():
    env = envs()
    bonus, (batch,) = BonusTransform(env, Formula, **RAW), batches(env, 20)
    with pytest.raises(ValueError, match="not each env's steps in a row"):
        bonus(batch.reshape(-1)[torch.arange(20) * 7 % 20])
    with pytest.raises(ValueError, match="reward was changed"):
        bonus(MultiStep(0.9, 3)(bonus(batch)))
    with pytest.raises(ValueError, match=r"no key 'pixels'.*observation"):
        BonusTransform(env, in_keys=["pixels"])


def test_a_buffer_refuses_to_score_what_its_explorer_did_not_learn_from():
    env = envs()
    bonus, (batch,) = BonusTransform(env, Formula, **RAW), batches(env, 20)
    normalised = Compose(ObservationNorm(3.0, 2.0, in_keys=[("next", "observation")]), bonus)
    buffer = ReplayBuffer(storage=LazyTensorStorage(20), transform=normalised)
    buffer.extend(batch.reshape(-1))
    with pytest.raises(ValueError, match="observations were changed"):
        buffer.sample(4)
    with pytest.raises(ValueError, match="from another explorer"):
        BonusTransform(env, Formula, **RAW)(bonus(batch))


def test_a_buffers_dump_holds_the_explorer(tmp_path):
    env = envs()
    first, second = (
        ReplayBuffer(storage=LazyTensorStorage(40), transform=BonusTransform(env, "rnd", update_every=16, seed=seed))
        for seed in range(2)
    )
    for batch in batches(env):
        first.extend(batch.reshape(-1))
    first.dumps(tmp_path)
    second.loads(tmp_path)
    assert first[:]["next", "intrinsic_reward"].any()
    torch.testing.assert_close(second[:]["next", "reward"], first[:]["next", "reward"])


def test_torchs_seed_repeats_auto_on_a_dict_with_an_image():
    space = spaces.Dict(image=spaces.Box(0, 255, (16, 16, 3), np.uint8), cell=spaces.Discrete(4))
    env = envs(lambda: Noise(space, spaces.MultiDiscrete([2, 3])))
    batch = env.rollout(40, break_when_any_done=False)

    def bonuses():
        torch.manual_seed(1)
        return BonusTransform(env, in_keys=["image", "cell"], update_every=16, total_frames=80)(batch)["next"]

    assert bonuses()["intrinsic_reward"].any()
    assert (bonuses() == bonuses()).all()


def test_rnd_scores_as_torchrls_does_from_the_same_weights():
    explorer, stream = Explorer("rnd", VECTOR, CONTROL, update_every=144, seed=0), random_stream()
    explorer.observe(stream)
    theirs = RNDTransform(explorer.engine.bonus.target, explorer.engine.bonus.predictor, normalize_reward=False)
    theirs._step(None, TensorDict(observation=stream.next_obs))  # the same statistics too
    later = random_stream(seed=1)
    expected = theirs.eval()._step(None, TensorDict(observation=later.next_obs))["intrinsic_reward"][..., 0]
    np.testing.assert_allclose(explorer.score(later), expected, rtol=1e-4)
