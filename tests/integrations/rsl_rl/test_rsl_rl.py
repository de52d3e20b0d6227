"""Against the real rsl_rl."""

import copy
import pickle

import pytest
import torch
from gymnasium import spaces

from explore_plugins import Explorer
from explore_plugins.testing import check_adapter
from explore_plugins.testing.harness import same
from tests.batched import Simulator, rsl_rl_runner, same_parameters
from tests.helpers import RAW, Clock, Formula, One, Spy

pytest.importorskip("rsl_rl")
from rsl_rl.algorithms import PPO
from rsl_rl.utils import LogWriter

from explore_plugins.integrations.rsl_rl import add_bonus

QUICK = {"update_every": 16}


class Scalars(LogWriter):
    def __init__(self, log_dir):
        self.latest = {}

    def add_scalar(self, tag, value, step):
        self.latest[tag] = value


def seen(explorer, name):
    return torch.cat([torch.as_tensor(getattr(steps, name)) for steps in explorer.scorer.bonus.seen])


def with_bonus(runner, *bonus, **keywords):
    add_bonus(runner, *bonus, **keywords)
    return runner


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_it_conforms(algorithm):
    def run(make_env, explorer, steps):
        runner = rsl_rl_runner(Simulator(make_env), algorithm, gamma=0)  # so no time limit adds a value to a reward
        add_bonus(runner, explorer)
        rewards = []
        runner.iteration_callbacks.append(lambda *_: rewards.append(runner.alg.storage.rewards.clone()))
        runner.learn(steps // 16)
        assert explorer.off_policy == (algorithm == "SAC")
        return rewards[-1][: steps // 16 * 8] if algorithm == "SAC" else torch.cat(rewards)

    check_adapter(run)


@pytest.mark.parametrize(
    ("algorithm", "keywords"), [("PPO", {"critic": False}), ("PPO", {"critic": True}), ("SAC", {})]
)
def test_a_weight_of_0_changes_nothing(algorithm, keywords):
    plain = rsl_rl_runner(Simulator(), algorithm)
    plain.learn(3)
    ours = with_bonus(rsl_rl_runner(Simulator(), algorithm), "rnd", weight=0, **QUICK, **keywords)
    ours.learn(3)
    assert same_parameters(ours.alg.actor, plain.alg.actor)


@pytest.mark.parametrize("per_mini_batch", [False, True])
def test_with_its_own_critic_the_bonus_moves_the_advantages_and_no_return(per_mini_batch, monkeypatch):
    def observe_rollout(self, steps, task, gae_lambda):
        assert gae_lambda == 0.9
        return task + steps.next_obs[..., 2]

    monkeypatch.setattr(Explorer, "observe_rollout", observe_rollout)
    options = {"lam": 0.9, "normalize_advantage_per_mini_batch": per_mini_batch}
    plain = rsl_rl_runner(Simulator(lambda: Clock(True, length=100)), **options)
    plain.learn(1)
    ours = with_bonus(rsl_rl_runner(Simulator(lambda: Clock(True, length=100)), **options))
    ours.learn(1)
    storage = plain.alg.storage
    assert torch.equal(ours.alg.storage.returns, storage.returns)
    next_obs = torch.cat([storage.observations["policy"][1:], plain.env.get_observations()["policy"][None]])
    expected = storage.returns - storage.values + next_obs[..., 2:]
    if not per_mini_batch:
        expected = (expected - expected.mean()) / expected.std()
    torch.testing.assert_close(ours.alg.storage.advantages, expected)


@pytest.mark.parametrize("algorithm", ["PPO", "SAC"])
def test_the_logged_return_is_the_tasks_and_the_checkpoints_hold_the_bonus(algorithm, tmp_path):
    runner = rsl_rl_runner(Simulator(), algorithm, log_dir=str(tmp_path))
    runner.cfg["logger"] = {"class_name": Scalars}
    runner.logger.git_status_repos = []
    explorer = add_bonus(runner, One, extrinsic_weight=0.5, **QUICK, **RAW)
    runner.learn(2)
    assert runner.alg.storage.rewards[0].flatten().tolist() == [1.5, 1.5]
    assert runner.logger.writer.latest["Training/mean_reward"] == 5
    assert runner.logger.writer.latest["explore/weight"] == 1
    assert same(torch.load(tmp_path / "model_1.pt")["bonus_state_dict"], explorer.state_dict())


def test_a_loaded_runner_goes_on_as_the_one_that_saved(tmp_path):
    def go_on(runner):
        runner.env.unwrapped.reset(seed=1)
        torch.manual_seed(1)
        runner.learn(2)
        return runner.alg.actor

    first = with_bonus(rsl_rl_runner(), budget=1_000, **QUICK)
    first.learn(3)
    first.save(tmp_path / "model.pt")
    second, without = with_bonus(rsl_rl_runner(), budget=1_000, **QUICK), rsl_rl_runner()
    for runner in (second, without):
        runner.load(tmp_path / "model.pt")
    assert same_parameters(go_on(first), go_on(second))
    assert not same_parameters(first.alg.actor, go_on(without))
    with pytest.warns(UserWarning, match="add it before load"):
        add_bonus(without)

    other = rsl_rl_runner()
    explorer = add_bonus(other, "rnd")
    with pytest.raises(ValueError, match="saved bonus differs"):
        other.load(tmp_path / "model.pt")
    other.load(tmp_path / "model.pt", load_cfg={"actor": True})
    assert explorer.steps == 0


def test_many_calls_are_one_run():
    long = with_bonus(rsl_rl_runner(), **QUICK)
    long.learn(4)
    short = with_bonus(rsl_rl_runner(), **QUICK)
    for _ in range(4):
        short.learn(1)
    assert same_parameters(short.alg.actor, long.alg.actor)


def test_the_length_of_learn_is_the_budget():
    runner = rsl_rl_runner()
    explorer = add_bonus(runner, **QUICK)
    used = []
    runner.iteration_callbacks.append(lambda *_: used.append(explorer.weighting.budget.used(explorer.steps)))
    runner.learn(4)
    runner.learn(1)
    assert used == [0, 0.5, 0.75, 1, 0]


def test_between_calls_a_reset_starts_an_episode_and_new_noise_does_not():
    env = Simulator(lambda: Clock(continuous=True, length=100))
    runner = rsl_rl_runner(env)
    explorer = add_bonus(runner, Spy, **RAW)
    runner.learn(1)
    env.obs = env.obs + 0.01
    runner.learn(1)
    env.reset()
    runner.learn(1)
    assert seen(explorer, "episode_start")[:, 0].nonzero().flatten().tolist() == [0, 16]


def test_the_bonus_sees_the_chosen_groups():
    def space_of(runner, **keywords):
        explorer = add_bonus(runner, Spy, **keywords, **RAW)
        runner.learn(1)
        return explorer.observation_space, explorer

    space, _ = space_of(rsl_rl_runner(Simulator(), groups=["policy", "critic"]))
    assert set(space) == {"policy", "critic"}
    space, explorer = space_of(rsl_rl_runner(Simulator()), obs_keys="critic")
    assert isinstance(space, spaces.Box)
    assert seen(explorer, "next_obs")[:6, 0, 0].tolist() == [2, 4, 6, 8, 10, 2]
    runner = rsl_rl_runner(Simulator())
    runner.cfg["obs_groups"]["rnd_state"] = ["critic"]
    assert seen(space_of(runner)[1], "next_obs")[0, 0, 0] == 2


def test_a_runner_with_a_bonus_is_used_and_copied_as_any_other():
    runner = with_bonus(rsl_rl_runner(), Formula, **RAW)
    assert isinstance(runner.alg, PPO)
    runner.alg.clip_param = 0.1
    assert runner.alg.wrapped.clip_param == 0.1
    for twin in (copy.deepcopy(runner), pickle.loads(pickle.dumps(runner))):
        twin.learn(1)
        assert (twin.alg.bonus.explorer.steps, runner.alg.bonus.explorer.steps) == (32, 0)
    assert runner.get_inference_policy()(runner.env.get_observations()).shape == (4, 2)


def test_what_cannot_work_is_refused():
    runner = rsl_rl_runner()
    with pytest.raises(TypeError, match="runner first"):
        add_bonus(runner.env)
    with pytest.raises(ValueError, match="no key 'critic'; obs_keys can name policy"):
        add_bonus(runner, obs_keys="critic")
    add_bonus(runner)
    with pytest.raises(ValueError, match="has a bonus already"):
        add_bonus(runner)
    runner.alg = object()
    with pytest.raises(TypeError, match="PPO or SAC"):
        add_bonus(runner)
