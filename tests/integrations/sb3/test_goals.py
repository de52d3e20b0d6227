"""GoalCallback with stock algorithms."""

import copy
import pickle
from functools import partial
from itertools import chain

import numpy as np
import pytest
from sb3_contrib import QRDQN, TQC
from stable_baselines3 import DDPG, DQN, PPO, SAC, TD3, HerReplayBuffer
from stable_baselines3.common.callbacks import CheckpointCallback, ConvertCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.vec_env import SubprocVecEnv, VecNormalize

from explore_plugins.integrations.runs.agent_run import make_run
from explore_plugins.integrations.runs.settings import RunSettings
from explore_plugins.integrations.sb3 import BonusCallback, GoalCallback
from explore_plugins.integrations.sb3.goal_callback import ATTRIBUTE
from explore_plugins.integrations.sb3.internals.goal_values import _value_networks
from tests.goals.line import Line
from tests.helpers import ROOT, same_policy

slow = partial(pytest.param, marks=pytest.mark.combinations)
TINY = {"buffer_size": 1_000, "batch_size": 8, "train_freq": 10, "policy_kwargs": {"net_arch": [8]}}


def lines(algorithm=DQN, n_envs=4, **task):
    return make_vec_env(Line, n_envs, env_kwargs={"discrete": algorithm in (DQN, QRDQN)} | task)


def agent(algorithm=DQN, envs=None, **keywords):
    if algorithm in (DQN, QRDQN):
        keywords = {"exploration_initial_eps": 0.05} | keywords
    settings = copy.deepcopy(TINY) | {"replay_buffer_class": HerReplayBuffer, "seed": 0} | keywords
    return algorithm("MultiInputPolicy", envs or lines(algorithm), **settings)


def goals_shown(model):
    """A list, which fills with the goals of the policy's training actions."""
    shown, predict = [], model.policy.predict

    def noted(obs, *args):
        shown.extend(obs["desired_goal"])
        return predict(obs, *args)

    model.policy.predict = noted
    return shown


def metrics(model):
    return getattr(model, ATTRIBUTE).curriculum.metrics()


@pytest.mark.parametrize("algorithm", [SAC, TD3, DQN, slow(TQC), slow(DDPG), slow(QRDQN)])
def test_the_policy_pursues_achieved_goals_and_the_buffer_keeps_the_tasks_with_the_true_actions(algorithm):
    model = agent(algorithm)
    shown = goals_shown(model)
    model.learn(400, GoalCallback())
    buffer = model.replay_buffer
    before, after = (obs["achieved_goal"][:100] for obs in (buffer.observations, buffer.next_observations))
    others = set(np.ravel(shown)) - {40}
    assert others
    assert others <= set(after.ravel())
    assert (buffer.observations["desired_goal"][:100] == 40).all()
    assert (buffer.next_observations["desired_goal"][:100] == 40).all()
    moves = 2 * buffer.actions[:100] - 1 if algorithm in (DQN, QRDQN) else buffer.actions[:100]
    np.testing.assert_allclose(after - before, moves, atol=1e-5)
    assert type(model.policy) is model.policy_class


def test_only_episodes_that_pursue_the_tasks_goal_are_logged():
    model = agent(SAC, lines(SAC, 1), learning_starts=0, gradient_steps=0)
    shown = goals_shown(model)
    model.learn(400, GoalCallback(task_share=0.3))
    own = (np.reshape(shown, (20, 20)) == 40).all(1).sum()
    assert len(model.ep_info_buffer) == len(model.ep_success_buffer) == own < 18


def test_with_costs_and_every_episode_for_the_task_it_changes_nothing():
    plain = agent(envs=lines(pay=(-1, 0))).learn(240)
    assert same_policy(plain, agent(envs=lines(pay=(-1, 0))).learn(240, GoalCallback(task_share=1)))


@pytest.mark.parametrize("algorithm", [SAC, DQN, slow(TD3), slow(TQC), slow(QRDQN)])
def test_rewards_of_0_and_1_teach_what_those_of_minus_1_and_0_do(algorithm):
    """Their values differ by 1 / (1 - gamma), and so do the last biases. No other weight differs."""
    keywords = {"gamma": 0.75, "learning_rate": 0.01}
    paid = agent(algorithm, lines(algorithm), **keywords).learn(280, GoalCallback())
    charged = agent(algorithm, lines(algorithm, pay=(-1, 0)), **keywords)
    for network in chain.from_iterable(_value_networks(charged.policy)):
        network[-1].bias.data.zero_()
    charged.learn(280, GoalCallback())
    weights = [model.policy.state_dict().values() for model in (paid, charged)]
    gaps = [(first - second).abs().max().item() for first, second in zip(*weights, strict=True)]
    assert {round(gap, 3) for gap in gaps} == {0, 4}


@pytest.mark.parametrize("algorithm", [SAC, DQN])
def test_values_that_were_taken_from_a_trained_agent_are_kept(algorithm):
    trained = agent(algorithm).learn(160)
    model = agent(algorithm)
    model.policy.load_state_dict(trained.policy.state_dict())
    assert same_policy(model.learn(40, GoalCallback()), trained)


def test_compute_reward_gets_its_infos_as_the_buffer_gives_them():
    class ReadsInfos(Line):
        def compute_reward(self, achieved_goal, desired_goal, info):
            if achieved_goal.ndim == 2:
                assert info.shape == (len(achieved_goal),)
            return super().compute_reward(achieved_goal, desired_goal, info)

    model = agent(envs=ReadsInfos(discrete=True), replay_buffer_kwargs={"copy_info_dict": True})
    assert "trip_success" in metrics(model.learn(200, GoalCallback()))


def test_a_compute_reward_that_takes_no_batch_is_refused_at_the_first_step():
    env = Line(discrete=True)
    env.compute_reward = lambda achieved, desired, info: -np.linalg.norm(achieved - desired)
    with pytest.raises(ValueError, match=r"compute_reward gave 1 reward.* for 2 goals"):
        agent(envs=env).learn(1, GoalCallback())


def test_updates_wait_for_the_first_episodes_end():
    model = agent(envs=lines(length=50)).learn(160, GoalCallback())
    assert (model._n_updates, model.gradient_steps) == (0, 1)
    assert model.learn(80, GoalCallback(), reset_num_timesteps=False)._n_updates == 2
    with pytest.raises(RuntimeError, match="before the end of the first episode"):
        agent(envs=lines(length=-1), buffer_size=200).learn(400, GoalCallback())


@pytest.mark.parametrize(("pay", "is_final"), [((0, 1), False), ((-1, 0), True)])
def test_an_ending_at_the_goal_is_bootstrapped_where_staying_would_pay_more(pay, is_final):
    buffer = agent(envs=lines(goal=1, ends=True, pay=pay)).learn(80, GoalCallback()).replay_buffer
    at_goal = buffer.next_observations["achieved_goal"][..., 0] == 1
    assert at_goal.any()
    assert (buffer.dones * (1 - buffer.timeouts) == at_goal * is_final).all()


def test_vec_normalize_treats_both_goals_alike_in_training_and_evaluation():
    model = agent(envs=VecNormalize(lines()))
    evaluation = VecNormalize(lines(), training=False)
    shown = goals_shown(model)
    model.learn(320, [GoalCallback(), EvalCallback(evaluation, n_eval_episodes=1, eval_freq=80, verbose=0)])
    assert np.ptp(shown[-160:]) > 1
    assert np.abs(shown).max() < 3
    for envs in (evaluation, pickle.loads(pickle.dumps(model.env))):
        seen = envs.normalize_obs(dict.fromkeys(envs.observation_space, np.array([3.0])))
        assert seen["achieved_goal"] == seen["desired_goal"]
    assert (model.replay_buffer.observations["desired_goal"][:80] == 40).all()


def test_evaluations_and_checkpoints_see_a_plain_agent(tmp_path):
    model = agent(SAC)
    model.learn(320, GoalCallback())
    checkpoints = CheckpointCallback(5, tmp_path)
    model.learn(40, [GoalCallback(), checkpoints], reset_num_timesteps=False)
    assert type(SAC.load(tmp_path / "rl_model_340_steps.zip", lines(SAC)).policy) is model.policy_class
    shown = goals_shown(model)
    evaluation = EvalCallback(lines(SAC, 1), n_eval_episodes=1, eval_freq=1, verbose=0)
    model.learn(4, [GoalCallback(), evaluation], reset_num_timesteps=False)
    assert (np.ravel(shown[:4]) != 40).any()
    assert (np.ravel(shown[4:24]) == 40).all()


@pytest.mark.parametrize("normalize", [False, True])
def test_short_calls_with_saving_and_loading_are_one_run(normalize, tmp_path):
    def new():
        return agent(TD3, VecNormalize(lines(TD3)) if normalize else None, gradient_steps=0)

    whole = new().learn(400, GoalCallback())
    model = new().learn(200, GoalCallback())
    for _ in range(5):
        model.save(tmp_path / "model")
        buffer = model.replay_buffer
        model = TD3.load(tmp_path / "model", model.env, force_reset=False)
        model.replay_buffer = buffer
        model.learn(40, copy.deepcopy(GoalCallback()), reset_num_timesteps=False)
    np.testing.assert_array_equal(model.replay_buffer.actions, whole.replay_buffer.actions)
    assert metrics(model) == metrics(whole)
    assert "trip_success" in metrics(model)


def test_a_loaded_model_goes_on_with_other_envs_and_an_empty_buffer(tmp_path):
    agent().learn(280, GoalCallback()).save(tmp_path / "model")
    model = DQN.load(tmp_path / "model", lines(n_envs=2))
    updates = model._n_updates
    assert model.learn(80, GoalCallback(), reset_num_timesteps=False)._n_updates > updates


def test_after_an_interruption_a_plain_run_is_not_steered():
    def interrupt(names, _):
        if names["self"].num_timesteps == 300:
            raise KeyboardInterrupt
        return True

    model = agent()
    shown = goals_shown(model)
    with pytest.raises(KeyboardInterrupt):
        model.learn(400, [GoalCallback(), ConvertCallback(interrupt)])
    shown.clear()
    model.learn(400)
    assert set(np.ravel(shown)) == {40}


@pytest.mark.parametrize("form", [{}, {"discrete_obs_space": True}, slow({"image_obs_space": True})])
def test_bits_as_vectors_numbers_and_images(form):
    envs = make_vec_env(BitFlippingEnv, 4, env_kwargs={"n_bits": 8} | form)
    assert "trip_success" in metrics(agent(envs=envs).learn(400, GoalCallback()))


@pytest.mark.combinations
def test_subprocesses_give_the_same_run():
    envs = make_vec_env(Line, 2, env_kwargs={"discrete": True}, vec_env_cls=SubprocVecEnv)
    model = agent(envs=envs).learn(300, GoalCallback())
    envs.close()
    assert same_policy(model, agent(envs=lines(n_envs=2)).learn(300, GoalCallback()))


def test_a_bonus_works_beside_it_in_either_order():
    def callbacks():
        return [GoalCallback(), BonusCallback("hash-counts", weight=1.0, update_every=64)]

    first, second = agent().learn(280, callbacks()), agent().learn(280, callbacks()[::-1])
    assert same_policy(first, second)
    assert not same_policy(first, agent().learn(280, GoalCallback()))


def test_what_cannot_work_is_refused():
    with pytest.raises(ValueError, match="needs a goal env"):
        DQN("MlpPolicy", "CartPole-v1", buffer_size=10).learn(1, GoalCallback())
    for model in (agent(replay_buffer_class=None), PPO("MultiInputPolicy", Line())):
        with pytest.raises(TypeError, match="replay_buffer_class=HerReplayBuffer"):
            model.learn(1, GoalCallback())
    with pytest.raises(ValueError, match="has two"):
        agent().learn(1, [GoalCallback(), GoalCallback()])
    with pytest.raises(ValueError, match="add achieved_goal"):
        agent(envs=VecNormalize(lines(), norm_obs_keys=["desired_goal"])).learn(1, GoalCallback())
    for share in (0, 2):
        with pytest.raises(ValueError, match="task_share cannot be"):
            GoalCallback(task_share=share)


def test_a_nan_names_its_env_and_step():
    model = agent().learn(40, GoalCallback())
    model.env.envs[2].unwrapped.place = np.nan
    with pytest.raises(ValueError, match=r"env 2 .* at step 44"):
        model.learn(40, GoalCallback(), reset_num_timesteps=False)
    assert np.isfinite(model.replay_buffer.next_observations["achieved_goal"]).all()


def test_a_run_brings_its_own_buffer_and_logs_the_tasks_episodes():
    run = make_run(RunSettings("GoalLine-v0", "sac", "goals", 400, n_envs=4, agent=TINY))
    run.learn()
    assert len(run.log.episodes) == len(run.model.ep_info_buffer) < 20
    with pytest.raises(ValueError, match="needs a goal env"):
        make_run(RunSettings("Pendulum-v1", "sac", "goals"))
    with pytest.raises(ValueError, match="such as sac or dqn"):
        make_run(RunSettings("GoalLine-v0", "ppo", "goals"))


def test_the_command_trains_goes_on_and_evaluates(command):
    train = "train GoalLine-v0 --algo td3 --strategy goals --agent train_freq=50 --agent buffer_size=1000 --out run"
    for line in (f"{train} --steps 200", f"{train} --steps 300", "evaluate run --episodes 1"):
        code, _, errors = command(line)
        assert code == 0, errors


def test_a_stored_curriculum_of_version_1_goes_on():
    model = agent()
    setattr(model, ATTRIBUTE, (ROOT / "tests" / "data" / "goals-v1.pt").read_bytes())
    callback = GoalCallback()
    callback.init_callback(model)
    assert metrics(model) == {"task_success": 0.0, "trip_success": 0.0, "within_reach": 0.0, "task_share": 0.2}
    assert getattr(model, ATTRIBUTE).curriculum.has_trips
    model.learn(200, callback)
