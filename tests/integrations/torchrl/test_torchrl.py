"""Against the real TorchRL."""

import copy
import pickle
import threading

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

from explore_plugins import Explorer
from explore_plugins.testing import check_adapter
from explore_plugins.testing.harness import CONTROL, VECTOR, random_stream
from tests.helpers import RAW, Clock, Formula, Noise, One, Spy, assert_true_clock_steps, seen_by

pytest.importorskip("torchrl")
from tensordict import TensorDict
from torchrl.collectors import Collector, MultiAsyncCollector
from torchrl.data import LazyTensorStorage, ReplayBuffer, TensorDictReplayBuffer
from torchrl.data.postprocs import MultiStep
from torchrl.envs import ActionDiscretizer, Compose, GymWrapper, ObservationNorm, RewardSum, SerialEnv, check_env_specs
from torchrl.envs.transforms import RNDTransform

from explore_plugins.integrations.torchrl import BonusTransform


def envs(make=Clock, n=2, **keywords):
    return SerialEnv(n, lambda: GymWrapper(make(), **keywords)) if n else GymWrapper(make(), **keywords)


def batches(env, frames=40, frames_per_batch=20, **keywords):
    collector = Collector(env, None, frames_per_batch=frames_per_batch, total_frames=frames, **keywords)
    return [batch.clone() for batch in collector]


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
    theirs = RNDTransform(explorer.scorer.bonus.target, explorer.scorer.bonus.predictor, normalize_reward=False)
    theirs._step(None, TensorDict(observation=stream.next_obs))  # the same statistics too
    later = random_stream(seed=1)
    expected = theirs.eval()._step(None, TensorDict(observation=later.next_obs))["intrinsic_reward"][..., 0]
    np.testing.assert_allclose(explorer.score(later), expected, rtol=1e-4)


def test_an_episode_that_the_collector_cuts_ends_as_at_a_time_limit():
    env = envs(lambda: Clock(length=100))
    bonus = BonusTransform(env, Spy, **RAW)
    batches(env.append_transform(bonus), 40, max_frames_per_traj=4)
    seen = seen_by(bonus)
    assert seen.truncated.sum() == 10
    np.testing.assert_array_equal(seen.truncated, seen.next_obs[..., 0] == 4)


def test_returns_that_would_hold_the_bonus_are_refused():
    env = envs().append_transform(RewardSum())
    env.append_transform(BonusTransform(env, One, **RAW))
    assert env.rollout(5)["next", "episode_reward"].max() == 5
    env = envs()
    with pytest.raises(ValueError, match="put it before BonusTransform"):
        env.append_transform(BonusTransform(env, One, **RAW)).append_transform(RewardSum()).reset()


def test_a_reset_inside_a_batch_ends_the_episode_before_it():
    env = envs(lambda: Clock(length=100), n=0)
    bonus = BonusTransform(env, Spy, **RAW)
    bonus(torch.cat([env.rollout(3), env.rollout(3)]))
    assert seen_by(bonus).truncated[:, 0].tolist() == [False, False, True, False, False, False]


@pytest.mark.filterwarnings("ignore:split_trajs")
@pytest.mark.parametrize("n", [0, 2])
def test_the_padding_of_split_trajectories_is_masked(n):
    def run(make_env, explorer, steps):
        env = envs(make_env, n)
        bonus = BonusTransform(env, explorer)
        split = [batch.clone() for batch in Collector(env, **settings, total_frames=steps, postproc=bonus)]
        assert explorer.steps == steps
        assert not all(batch["collector", "mask"].all() for batch in split)
        for batch in split:
            torch.testing.assert_close(bonus(batch)["next", "reward"], batch["next", "reward"])  # as if replayed
        return torch.cat([batch["next", "reward"].flatten() for batch in split])

    settings = {"frames_per_batch": 24, "split_trajs": True}
    check_adapter(run)


def by_turns():
    """The batches of two workers, as an asynchronous collector yields them."""
    workers = [batches(envs(lambda: Clock(length=100)), 40) for _ in range(2)]
    for batch in workers[1]:
        batch["collector", "traj_ids"] += 1_000
    return [batch for turn in zip(*workers, strict=True) for batch in turn]


@pytest.mark.parametrize("keywords", [{"bonus": One}, {"bonus": Spy, **RAW}], ids=["weight", "episodic"])
def test_workers_that_take_turns_are_refused_where_episodes_matter(keywords):
    bonus = BonusTransform(envs(), **keywords)
    with pytest.raises(ValueError, match="several workers come by turns"):
        list(map(bonus, by_turns()))


def test_turns_do_no_harm_to_a_fixed_weight_and_a_new_collector_takes_no_turn():
    bonus = BonusTransform(envs(), One, **RAW)
    assert all((bonus(batch)["next", "reward"] == 2).all() for batch in by_turns())
    bonus = BonusTransform(envs(), Spy, **RAW)
    for _ in range(3):
        batches(envs(lambda: Clock(length=100)), 40, postproc=bonus)
    assert bonus.explorer.steps == 120


def test_an_asynchronous_collector_trains_the_users_own_explorer(monkeypatch):
    monkeypatch.setattr(MultiAsyncCollector, "_run_processes", lambda self: None)
    monkeypatch.setattr(MultiAsyncCollector, "shutdown", lambda self, *args, **keywords: None)
    bonus = BonusTransform(envs(), One, **RAW)
    collector = MultiAsyncCollector([envs], None, frames_per_batch=20, postproc=bonus)
    assert [postproc.explorer for postproc in collector._postproc_per_device.values()] == [bonus.explorer]
    for twin in (copy.deepcopy(bonus), pickle.loads(pickle.dumps(bonus))):
        twin(batches(envs(), 20)[0])
        assert (twin.explorer.steps, bonus.explorer.steps) == (20, 0)


def test_a_prefetching_buffer_scores_no_sample_while_the_bonus_learns():
    class Slow(One):
        learning = False

        def score(self, batch):
            clashes.append(self.learning)
            return super().score(batch)

        def update(self, batch):
            self.learning = True
            if len(buffer):
                samplers.append(threading.Thread(target=bonus, args=[stored]))  # as prefetch= does
                samplers[-1].start()
                samplers[-1].join(0.1)
            self.learning = False

    clashes, samplers = [], []
    bonus = BonusTransform(envs(), Slow, update_every=20, **RAW)
    buffer = ReplayBuffer(storage=LazyTensorStorage(40), transform=bonus, batch_size=4, prefetch=3)
    for batch in batches(envs()):
        buffer.extend(batch.reshape(-1))
        stored = buffer.sample()
    samplers[0].join()
    assert not any(clashes)


def test_float64_rewards_are_replayed_with_every_digit():
    env = envs()
    buffer = ReplayBuffer(storage=LazyTensorStorage(20), transform=BonusTransform(env, One, **RAW))
    (batch,) = batches(env, 20)
    batch["next", "reward"] = batch["next", "reward"].double() + 1e-12
    buffer.extend(batch.reshape(-1))
    assert buffer.sample(4)["next", "reward"].tolist() == [[1 + 1e-12 + 1]] * 4


def test_behind_a_discretizer_the_bonus_sees_the_discrete_action():
    env = envs(lambda: Clock(continuous=True)).append_transform(ActionDiscretizer(3))
    bonus = BonusTransform(env, Spy, **RAW)
    (batch,) = batches(env.append_transform(bonus), 20)
    np.testing.assert_array_equal(seen_by(bonus).action, batch["action"].transpose(0, 1))


def test_compact_observations_are_refused_by_name_outside_the_env():
    env = envs()
    with pytest.raises(ValueError, match="compact_obs"):
        batches(env, postproc=BonusTransform(env, One, **RAW), compact_obs=True)
    bonus = BonusTransform(env, One, **RAW)
    (batch,) = batches(env.append_transform(bonus), 20, compact_obs=True)
    assert (batch["next", "reward"] == 2).all()
    with pytest.raises(ValueError, match="compact_obs"):
        bonus(batch)


class NeverEpisodic(Spy):
    is_episodic = False


@pytest.mark.parametrize("attach", [in_the_env, in_the_collector, in_the_buffer])
@pytest.mark.parametrize("native", [False, True])
def test_without_a_final_observation_the_ending_counts_and_earns_no_bonus(attach, native):
    """The env is set up as TorchRL's wrapper of Isaac Lab is, with or without its ``native_autoreset``."""
    vector = gym.vector.SyncVectorEnv([Clock] * 2, autoreset_mode=gym.vector.AutoresetMode.SAME_STEP)
    env = GymWrapper(vector)
    env.transform.final_name = "no_such_key"
    env.transform.native_autoreset = env._torchrl_native_autoreset = native
    explorer = Explorer(NeverEpisodic, vector.single_observation_space, vector.single_action_space, **RAW)
    (batch,) = attach(env, explorer, 20)
    seen = explorer.scorer.bonus.seen
    assert sum(int((each.terminated | each.truncated).sum()) for each in seen) == 4
    for after in (batch["next"], BonusTransform(env, explorer)(batch)["next"]):
        done = after["done"][..., 0]
        assert after["observation"][done].isnan().all()
        assert (after["extrinsic_reward"] == 1).all()
        assert (after["reward"][..., 0] == torch.where(done, 1, 2)).all()


def test_a_nan_observation_inside_an_episode_is_still_refused():
    env = envs()
    (batch,) = batches(env, 20)
    bonus = BonusTransform(env, One, **RAW)
    batch["next", "observation"][batch["next", "done"][..., 0]] = torch.nan
    assert bonus(batch)["next", "intrinsic_reward"].sum() == 16
    batch["next", "observation"][1, 2] = torch.nan
    with pytest.raises(ValueError, match="next_obs of env 1"):
        bonus(batch)
