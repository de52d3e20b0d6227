"""``GoExploreCallback`` on real SB3 algorithms."""

import copy
import io
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO, SAC, TD3
from stable_baselines3.common.atari_wrappers import AtariWrapper
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize

from explore_plugins import Demonstration
from explore_plugins.go_explore import returns, scout, smoothing, step_model
from explore_plugins.go_explore.lesson import Outcome, Restart
from explore_plugins.integrations.runs import folder
from explore_plugins.integrations.runs.agent_run import make_run
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.sb3 import (
    BonusCallback,
    GoExploreCallback,
    SelfImitationCallback,
    go_explore_callback,
    thompson,
)
from explore_plugins.integrations.sb3.internals import imitation
from explore_plugins.integrations.sb3.internals.learner_view import LearnerView
from explore_plugins.wrappers import ExplorationBonus, Restartable
from explore_plugins.wrappers.restarts import OUTCOME
from tests.helpers import ROOT

pytestmark = pytest.mark.weight_may_rest
FAR = 16
LIMIT = 24
SMALL = {"policy_kwargs": {"net_arch": [16]}, "seed": 0}
ON_POLICY = SMALL | {"n_steps": 64}
OFF_POLICY = SMALL | {"train_freq": 16, "batch_size": 32, "learning_starts": 400, "buffer_size": 5_000}


class Walk(gym.Env):
    """The reward is 16 steps to the right, within 24. Random actions almost never get there."""

    taken = 0  # by all instances
    ctrl_c_at = None  # of those steps

    def __init__(self, continuous=False, as_dict=False, action_dtype=np.float32):
        self.as_dict = as_dict
        self.action_space = spaces.Box(-2, 2, (1,), action_dtype) if continuous else spaces.Discrete(2)
        self.observation_space = spaces.Box(-30, 30, (1,))
        if as_dict:
            self.observation_space = spaces.Dict({"x": self.observation_space, "side": spaces.Discrete(2)})

    def observe(self):
        x = np.array([self.x], np.float32)
        return {"x": x, "side": int(self.x > 0)} if self.as_dict else x

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.uniform(0, 0.1)
        return self.observe(), {}

    def step(self, action):
        if Walk.taken == Walk.ctrl_c_at:
            Walk.ctrl_c_at = None
            raise KeyboardInterrupt
        Walk.taken += 1
        self.x += 1 if np.ravel(action)[0] > 0 else -1
        return self.observe(), float(self.x >= FAR), self.x >= FAR, False, {"is_success": self.x >= FAR}


gym.register("GoWalk-v0", f"{__name__}:Walk", max_episode_steps=LIMIT)


@pytest.fixture(autouse=True)
def short_phases(monkeypatch):
    monkeypatch.setattr(returns, "ROUND_STEPS", 200)
    monkeypatch.setattr(scout, "_LEAST_POLISH", 100)
    monkeypatch.setattr(step_model, "_UPDATES", 40)
    for name in ("_PLAIN", "_CORRECTED"):
        monkeypatch.setattr(imitation, name, getattr(imitation, name)._replace(first_updates=40, learning_rate=0.02))
    Walk.taken = 0
    Walk.ctrl_c_at = None


def walks(n_envs=2, **options):
    return make_vec_env("GoWalk-v0", n_envs, seed=0, env_kwargs=options)


def walk_right(seed=None, steps=FAR):
    env = gym.make("GoWalk-v0")
    observations = [env.reset(seed=seed)[0], *(env.step(1)[0] for _ in range(steps))]
    return Demonstration(np.array(observations), np.ones(steps, int), np.arange(steps) == FAR - 1, True, seed)


def solves(model, **options):
    env = gym.make("GoWalk-v0", **options)
    obs, _ = env.reset(seed=1)
    for _ in range(FAR + 2):
        if normalizer := model.get_vec_normalize_env():
            obs = normalizer.normalize_obs(obs)
        obs, reward, *_ = env.step(model.predict(obs, deterministic=True)[0])
        if reward:
            return True
    return False


class Until(BaseCallback):
    def __init__(self, condition):
        super().__init__()
        self.condition = condition

    def _on_step(self):
        return not self.condition(self.locals)


def in_lesson(callback, steps=0):
    return Until(lambda _: callback.teacher.lesson and callback.teacher.lesson.steps >= steps)


def reloaded(model, envs):
    file = io.BytesIO()
    model.save(file)
    return type(model).load(file, envs)


def test_ppo_learns_what_it_never_finds_alone():
    plain = PPO("MlpPolicy", walks(), n_epochs=2, **ON_POLICY).learn(2_500)
    assert not any(episode["r"] for episode in plain.ep_info_buffer)
    model = PPO("MlpPolicy", walks(), n_epochs=2, **ON_POLICY).learn(2_500, GoExploreCallback())
    assert np.mean([episode["r"] for episode in model.ep_info_buffer][-20:]) >= 0.7


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [
        (A2C, {"as_dict": True}),
        (TRPO, {"continuous": True}),
        (SAC, {"continuous": True, "as_dict": True}),
        (TD3, {"continuous": True}),
        (TQC, {"continuous": True}),
        (CrossQ, {"continuous": True}),
    ],
)
def test_an_actor_follows_the_lesson(algorithm, options):
    envs = VecNormalize(walks(**options), norm_obs_keys=["x"] if "as_dict" in options else None)
    policy = "MultiInputPolicy" if "as_dict" in options else "MlpPolicy"
    model = algorithm(policy, envs, **copy.deepcopy(ON_POLICY if algorithm in (A2C, TRPO) else OFF_POLICY))
    callback = GoExploreCallback()
    model.learn(10_000, [callback, in_lesson(callback, steps=150)])
    assert callback.teacher.lessons == 1
    assert solves(model, **options)


@pytest.mark.parametrize(("algorithm", "keywords"), [(DQN, {"n_steps": 3}), (QRDQN, {})])
def test_half_of_a_batch_is_from_the_lesson_and_none_of_it_stays_in_the_buffer(algorithm, keywords, monkeypatch):
    model = algorithm("MlpPolicy", walks(), exploration_final_eps=1, **copy.deepcopy(OFF_POLICY), **keywords)
    batches = []
    monkeypatch.setattr(algorithm, "train", lambda self, **_: batches.append(self.replay_buffer.sample(2_000)))
    callback = GoExploreCallback(restarts=False)
    model.learn(10_000, [callback, in_lesson(callback, steps=100)])
    shown = callback.teacher.demonstration.observations
    assert np.isin(batches[-1].observations.numpy(), shown).mean() == pytest.approx(0.5)
    assert not model.replay_buffer.rewards.any()
    assert type(model.replay_buffer).__module__ == "stable_baselines3.common.buffers"


def test_an_on_policy_agent_goes_on_imitating_only_a_lesson_that_it_once_forgot():
    model = PPO("MlpPolicy", walks(), n_steps=64, seed=0)
    callback = GoExploreCallback()
    model.learn(5_000, callback=[callback, in_lesson(callback)])
    teacher = callback.teacher

    def imitates_after(returns):
        for score in returns:
            teacher.add_outcome(0, Outcome(score, FAR, terminated=True))
        assert teacher.lesson is None
        before = model.policy.parameters_to_vector()
        callback._imitation.before_rollout(teacher)
        return (model.policy.parameters_to_vector() != before).any()

    assert not imitates_after([1.0] * 20)
    assert imitates_after([0.0] * 11 + [1.0] * 20)
    assert not imitates_after([1.0] * 200)


@pytest.mark.parametrize("algorithm", [SAC, DQN])
def test_an_off_policy_agent_is_weaned_from_a_lesson_that_it_has_mastered(algorithm):
    model = algorithm("MlpPolicy", walks(continuous=algorithm is SAC), n_steps=2, **copy.deepcopy(OFF_POLICY))
    callback = GoExploreCallback()
    model.learn(5_000, callback=[callback, in_lesson(callback)])
    teacher = callback.teacher
    for _ in range(20):
        teacher.add_outcome(0, Outcome(1.0, FAR, terminated=True))
    assert teacher.lesson is None
    assert teacher.restart(0) is None

    def lesson_share():
        callback._imitation.before_rollout(teacher)
        callback._imitation.after_rollout()
        model.replay_buffer.sample(8)
        return getattr(model.replay_buffer, "_ratio", 0)

    assert lesson_share() == pytest.approx(0.5, abs=0.05)
    for matches, share in ((130, 0.03), (70, 0)):
        for _ in range(matches):
            teacher.add_outcome(0, Outcome(1.0, FAR, terminated=True))
        assert lesson_share() == pytest.approx(share, abs=0.01)
    for _ in range(10):
        teacher.add_outcome(0, Outcome(0.0, LIMIT, terminated=False))
    assert lesson_share() == 0.5

    callback._imitation.stop()
    loaded = reloaded(model, walks(continuous=algorithm is SAC))
    callback = GoExploreCallback()
    callback.init_callback(loaded)
    lesson, demonstration = callback.teacher.learned
    assert lesson.support == teacher.learned[0].support
    np.testing.assert_array_equal(demonstration.corrections[3][1], teacher.learned[1].corrections[3][1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_critic_that_overrates_the_start_is_lowered_to_the_lessons_worth(dtype):
    envs = walks(continuous=True, action_dtype=dtype)
    model = SAC("MlpPolicy", envs, **copy.deepcopy(OFF_POLICY | {"learning_starts": 10**6}))
    with torch.no_grad():
        for network in (*model.critic.q_networks, *model.critic_target.q_networks):
            network[-1].bias += 50
    callback = GoExploreCallback()
    model.learn(10_000, [callback, in_lesson(callback, steps=80)])
    shown = callback.teacher.demonstration
    first = torch.tensor(shown.observations[:1]), torch.tensor(shown.actions[:1] / 2).float()
    for critic in (model.critic, model.critic_target):
        assert torch.stack(critic(*first)).mean().item() == pytest.approx(0.99 ** (len(shown) - 1), abs=1e-3)


def test_every_step_counts_and_only_true_starts_are_logged():
    model = A2C("MlpPolicy", VecMonitor(DummyVecEnv([lambda: gym.make("GoWalk-v0")] * 2)), **ON_POLICY)
    inner = A2C("MlpPolicy", walks(), **ON_POLICY)
    for each in (model, inner):
        Walk.taken = 0
        callback = GoExploreCallback(imitation=False)
        each.learn(3_000, callback)
        assert callback.teacher.lesson.steps > 1_000
        assert Walk.taken == each.num_timesteps < 3_000 + 128
        assert min(episode["l"] for episode in each.ep_info_buffer) >= FAR
    assert min(min(lengths) for lengths in inner.env.env_method("get_episode_lengths")) >= FAR
    assert len(inner.ep_success_buffer) == len(inner.ep_info_buffer)


def test_an_agent_that_needs_no_help_learns_as_it_would_alone():
    def parameters(callback):
        model = PPO("MlpPolicy", "CartPole-v1", n_epochs=1, **ON_POLICY)
        until = Until(lambda _: model._n_updates == 8)
        return model.learn(10_000, [until, *callback]).policy.parameters_to_vector()

    assert np.array_equal(parameters([]), parameters([GoExploreCallback()]))


def test_a_seed_repeats_a_run():
    def parameters():
        return A2C("MlpPolicy", walks(), **ON_POLICY).learn(1_500, GoExploreCallback()).policy.parameters_to_vector()

    assert np.array_equal(parameters(), parameters())


def test_the_model_carries_its_lesson_into_its_file_and_its_next_call():
    model = A2C("MlpPolicy", walks(), **ON_POLICY)
    first = GoExploreCallback(imitation=False)
    model.learn(10_000, [first, in_lesson(first, steps=200)])
    second = GoExploreCallback(imitation=False)
    model.learn(1, second, reset_num_timesteps=False)
    assert second.teacher is first.teacher
    file = io.BytesIO()
    model.save(file)
    third = pickle.loads(pickle.dumps(second))
    A2C.load(file, walks()).learn(300, third, reset_num_timesteps=False)
    assert third.teacher.lessons == 1
    assert third.teacher.own_steps < first.teacher.own_steps + 400  # a test and a replay, and no new search
    assert third.teacher.lesson.steps > first.teacher.lesson.steps
    assert np.array_equal(third.teacher.demonstration.actions, first.teacher.demonstration.actions)
    assert len(third.teacher.demonstration.snapshots) == len(first.teacher.demonstration)


@pytest.mark.parametrize("budget", [None, 10_000])
def test_short_calls_with_loading_between_search_as_long_as_one_call_does(budget, monkeypatch):
    monkeypatch.setattr(scout, "_LEAST_POLISH", 600)
    monkeypatch.setattr(smoothing, "_MOST_FEATURES", 0)  # so that it polishes, as on images
    model = A2C("MlpPolicy", walks(1), **ON_POLICY)
    for _ in range(20):
        callback = GoExploreCallback(imitation=False, budget=budget)
        model.learn(128, callback, reset_num_timesteps=False)
        if callback.teacher.lesson:
            break
        model = reloaded(model, walks(1))
    assert len(callback.teacher.demonstration) == FAR
    assert callback.teacher.search["steps"] > 600
    assert Walk.taken == model.num_timesteps


def test_a_stored_teacher_of_version_1_goes_on_with_its_lesson():
    model = A2C("MlpPolicy", walks(), **ON_POLICY)
    setattr(model, go_explore_callback.ATTRIBUTE, (ROOT / "tests" / "data" / "teacher-v1.pt").read_bytes())
    callback = GoExploreCallback()
    callback.init_callback(model)
    teacher = callback.teacher
    steps = teacher.lesson.steps
    assert (teacher.lessons, teacher.demonstration.score, len(teacher.demonstration)) == (1, 1, FAR)
    model.learn(200, callback)
    assert len(teacher.demonstration.snapshots) == FAR
    assert (teacher.lesson or teacher.learned[0]).steps > steps


def test_the_first_episodes_after_loading_count_and_the_simulator_is_not_tested_again():
    first = GoExploreCallback()
    model = A2C("MlpPolicy", walks(), n_steps=LIMIT, **SMALL).learn(2 * LIMIT, first)
    second = GoExploreCallback()
    reloaded(model, walks()).learn(2 * LIMIT, second, reset_num_timesteps=False)
    assert second.teacher.agent_steps == 4 * LIMIT
    assert second.teacher.own_steps == first.teacher.own_steps > 0


def test_ctrl_c_in_a_search_keeps_its_archive_and_its_count(monkeypatch):
    monkeypatch.setattr(scout, "_LEAST_POLISH", 1_000)
    monkeypatch.setattr(smoothing, "_MOST_FEATURES", 0)  # so that it polishes, as on images
    Walk.ctrl_c_at = 1_200
    callback = GoExploreCallback(imitation=False)
    model = A2C("MlpPolicy", walks(), **ON_POLICY)
    with pytest.raises(KeyboardInterrupt):
        model.learn(10_000, callback)
    assert model.num_timesteps == Walk.taken > 1_200
    for each in (reloaded(model, walks()), model):
        callback.init_callback(each)
        assert callback.teacher.search["scores"].max() == 1
        each.learn(10_000, [callback, in_lesson(callback)], reset_num_timesteps=False)
        assert callback.teacher.demonstration.score == 1


def test_an_evaluation_after_ctrl_c_has_no_head_start():
    envs = VecMonitor(DummyVecEnv([lambda: gym.make("GoWalk-v0")] * 2))
    model = A2C("MlpPolicy", envs, **ON_POLICY)
    callback = GoExploreCallback(imitation=False)
    model.learn(10_000, [callback, in_lesson(callback)])
    Walk.ctrl_c_at = Walk.taken + 200
    with pytest.raises(KeyboardInterrupt):
        model.learn(10_000, callback, reset_num_timesteps=False)
    assert callback.teacher.lesson
    _, lengths = evaluate_policy(model, envs, 4, return_episode_rewards=True)
    assert min(lengths) >= FAR


def test_another_simulator_is_taken_up_on_the_same_envs():
    model = A2C("MlpPolicy", walks(), **ON_POLICY).learn(1, GoExploreCallback())
    callback = GoExploreCallback(simulator="replay")
    model.learn(500, callback, reset_num_timesteps=False)
    assert callback.teacher.simulator == "replay"


def test_an_endless_episode_is_refused_over_many_calls(monkeypatch):
    monkeypatch.setattr(go_explore_callback, "_LONGEST_EPISODE", 8)
    model = A2C("MlpPolicy", "GoWalk-v0").learn(5, GoExploreCallback())
    with pytest.raises(ValueError, match="give it a TimeLimit"):
        model.learn(5, GoExploreCallback(), reset_num_timesteps=False)


def test_two_teachers_are_refused():
    with pytest.raises(ValueError, match="this one has two"):
        A2C("MlpPolicy", "GoWalk-v0").learn(10, [GoExploreCallback(), SelfImitationCallback()])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"imitation": False, "simulator": "replay"}, "'replay' has none beyond an episode's start"),
        ({"bonus_options": {"encoder": "random"}}, "need a bonus"),
    ],
)
def test_what_only_the_env_can_show_is_refused_after_its_first_episode(keywords, message):
    with pytest.raises(ValueError, match=message):
        A2C("MlpPolicy", "GoWalk-v0").learn(LIMIT, GoExploreCallback(**keywords))


@pytest.mark.parametrize("seed", [3, None])
def test_a_users_demonstration_is_taught_with_no_search(seed):
    callback = GoExploreCallback(search=False, demonstrations=[walk_right(seed)])
    model = A2C("MlpPolicy", walks(), **ON_POLICY).learn(10_000, [callback, in_lesson(callback, steps=200)])
    assert len(callback.teacher.demonstration.snapshots) == (0 if seed is None else FAR)
    assert solves(model)


def test_a_minari_dataset_is_taught_by_its_id(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    env = minari.DataCollector(gym.make("GoWalk-v0"))
    env.reset(seed=5)
    for _ in range(FAR):
        env.step(1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the author and the like
        env.create_dataset("walk/right-v0")
    callback = GoExploreCallback(demonstrations="walk/right-v0")
    A2C("MlpPolicy", walks(), **ON_POLICY).learn(10_000, [callback, in_lesson(callback, steps=100)])
    assert callback.teacher.demonstration.seed == 5
    assert len(callback.teacher.demonstration.snapshots) == FAR


def test_a_demonstration_that_its_seed_does_not_repeat_gets_no_restarts():
    shown = walk_right(3)
    callback = GoExploreCallback(
        demonstrations=[Demonstration(shown.observations, shown.actions, shown.rewards, True, 4)]
    )
    with pytest.warns(UserWarning, match="give another episode"):
        A2C("MlpPolicy", walks(), **ON_POLICY).learn(10_000, [callback, in_lesson(callback, steps=100)])
    assert not callback.teacher.demonstration.snapshots


def test_self_imitation_keeps_one_lucky_success_and_takes_no_steps():
    class Lucky(gym.ActionWrapper):
        """Steers the twentieth episode to the goal."""

        episodes = 0

        def reset(self, **keywords):
            self.episodes += 1
            return super().reset(**keywords)

        def action(self, action):
            return 1 if self.episodes == 20 else action

    callback = SelfImitationCallback()
    model = A2C("MlpPolicy", Lucky(gym.make("GoWalk-v0")), **ON_POLICY)
    model.learn(10_000, [BonusCallback("rnd", weight=0), callback, in_lesson(callback)])
    assert callback.teacher.demonstration.rewards.tolist() == [0] * (FAR - 1) + [1]
    assert Walk.taken == model.num_timesteps == 19 * LIMIT + FAR


def test_a_lesson_is_shown_as_the_learner_would_have_seen_it():
    def make():
        return gym.wrappers.NormalizeObservation(gym.make("GoWalk-v0"))

    envs = VecNormalize(VecFrameStack(DummyVecEnv([lambda: Restartable(make())]), 3))
    envs.reset()
    for _ in range(10):
        envs.step([1])
    envs.training = False
    envs.env_method("set_wrapper_attr", "update_running_mean", False)
    envs.seed(3)
    seen = [envs.reset()[0], *(envs.step([1])[0][0] for _ in range(6))]
    np.testing.assert_allclose(LearnerView(envs).observed(walk_right(3, 6).observations), seen, atol=1e-5)


def test_gymnasiums_normalisation_does_not_enter_a_kept_episode():
    callback = GoExploreCallback()
    model = A2C("MlpPolicy", gym.wrappers.NormalizeObservation(gym.make("GoWalk-v0")), **ON_POLICY)
    model.learn(10_000, [callback, Until(lambda _: len(callback.teacher.successes) == 3)])
    for episode in (callback.teacher.demonstration, *callback.teacher.successes):
        np.testing.assert_allclose(np.abs(np.diff(episode.observations[:, 0])), 1, atol=1e-3)


def test_envs_in_other_processes_are_searched_and_restarted():
    def make():
        return Restartable(Monitor(gym.make("Explore/Maze-v0", distance=4, discrete=True, max_episode_steps=30)))

    envs = SubprocVecEnv([make, make], start_method="fork")
    callback = GoExploreCallback(cells=lambda obs, info: obs[:2])
    try:
        A2C("MlpPolicy", envs, **ON_POLICY).learn(30_000, [callback, Until(lambda _: callback.teacher.successes)])
    finally:
        envs.close()
    assert callback.teacher.successes[0].score == 1


def test_practice_on_atari_leaves_the_next_game_whole():
    import ale_py

    gym.register_envs(ale_py)
    env = Restartable(AtariWrapper(Monitor(gym.make("BreakoutNoFrameskip-v4"))))
    env.reset(seed=0)
    simulator = env.go_explore._simulator()
    obs, _ = simulator.reset(0)
    restart = Restart(1, 0, simulator.save(), obs, time_limit=1_000, pass_score=np.inf)
    while not env.step(1)[2]:
        pass
    env.go_explore._end_game()
    env.go_explore.plan(restart, np.inf, "ale")
    lives = []
    for _ in range(3):
        env.reset()
        while not (step := env.step(0))[2]:
            pass
        lives.append((step[4]["lives"], OUTCOME in step[4]))
    assert lives == [(4, True), (4, True), (3, False)]


def noisy():
    return gym.wrappers.TransformReward(gym.make("GoWalk-v0"), lambda reward: reward + np.random.rand())


@pytest.mark.usefixtures("no_earlier_threads")
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: A2C("MlpPolicy", noisy()), "draws from the global np.random"),
        (lambda: A2C("MlpPolicy", gym.wrappers.NormalizeReward(gym.make("GoWalk-v0"))), "NormalizeReward changes"),
        (lambda: A2C("MlpPolicy", ExplorationBonus(gym.make("GoWalk-v0"), "rnd")), "ExplorationBonus changes"),
        (lambda: A2C("MlpPolicy", VecMonitor(DummyVecEnv([Walk]), "log")), "VecMonitor would write practice"),
        (lambda: A2C("MlpPolicy", SubprocVecEnv([Walk], "fork")), "wrapper_class=Restartable"),
        (lambda: RecurrentPPO("MlpLstmPolicy", "GoWalk-v0"), "imitation=False"),
        (lambda: DQN(env="GoWalk-v0", **thompson()), "imitation=False"),
        (lambda: ARS("MlpPolicy", "GoWalk-v0"), "ARS shows callbacks no steps"),
    ],
)
def test_a_set_up_that_cannot_work_is_refused_by_name(make, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((ValueError, TypeError), match=message):
        make().learn(2 * LIMIT, GoExploreCallback())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cell": "tiles"}, "no option 'cell'"),
        ({"cells": "tile"}, "unknown cells 'tile'"),
        ({"simulator": "box"}, "unknown simulator 'box'"),
        ({"max_bytes": -1}, "max_bytes cannot be -1"),
        ({"imitation": False, "restarts": False}, "only restarts can teach"),
        ({"demonstrations": []}, "no episode"),
        ({"demonstrations": [Demonstration(np.zeros((3, 2)), np.ones(2), np.ones(2))]}, r"needs \(3, 1\)"),
        ({"demonstrations": [Demonstration(np.zeros((3, 1)), np.array([0, 2]), np.ones(2))]}, "actions outside"),
        ({"demonstrations": [Demonstration(np.zeros((3, 1)), np.ones(2), np.array([0, np.nan]))]}, "holds NaN"),
        ({"demonstrations": [Demonstration(np.zeros((3, 1)), np.array([0, 0.9]), np.ones(2))]}, "fractions"),
        (
            {"demonstrations": [Demonstration(np.zeros((2, 1)), [0], [1])], "search": False, "imitation": False},
            "a demonstration's seed",
        ),
        ({"budget": -1}, "budget cannot be -1"),
    ],
)
def test_a_bad_option_is_refused_before_any_step(keywords, message):
    with pytest.raises(ValueError, match=message):
        A2C("MlpPolicy", "GoWalk-v0").learn(10, GoExploreCallback(**keywords))
    assert Walk.taken == 0


def test_a_runs_first_reward_and_its_map_have_no_head_start():
    settings = RunSettings(
        "GoWalk-v0", "a2c", "go-explore", 2_000, agent={"learning_rate": 0}, options={"imitation": False}
    )
    run = make_run(settings)
    run.learn([Until(lambda step: step["rewards"][0] > 0)])
    assert run.log.steps < settings.steps
    assert run.log.first_reward is None
    assert max(x for x, _ in run.log.places) < FAR - 2


def test_train_counts_the_search_and_goes_on_with_its_lesson(command, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_pictures", lambda _: {})
    line = "train GoWalk-v0 --algo a2c --strategy go-explore --option imitation=false --no-progress --out run"
    assert command(f"{line} --steps 2000")[0] == 0
    assert Walk.taken == folder.read(tmp_path / "run").steps
    assert command(f"{line} --steps 2600")[0] == 0
    stored = folder.read(tmp_path / "run")
    assert Walk.taken == stored.steps < 2_610
    assert min(episode.length for episode in stored.episodes) >= FAR
    model = A2C.load(tmp_path / "run" / "model.zip", walks())
    callback = GoExploreCallback()
    callback.init_callback(model)
    assert callback.teacher.lessons == 1
