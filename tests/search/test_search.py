"""PolicySearch: what it finds, what it keeps, and what it refuses."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.linalg import solve_discrete_are
from stable_baselines3 import SAC
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from explore_plugins import Planner, PolicySearch, SaturatingCost, Transitions, available
from explore_plugins.integrations.sb3 import RolloutCallback
from explore_plugins.search.planners.moments import Moments
from explore_plugins.search.task import Task
from explore_plugins.testing.harness import require_private_randomness
from tests.helpers import BRIEF_SEARCH, Clock, column, covering, tiny

A, B = np.array([[1.0, 0.3], [0.0, 1.0]]), np.array([[0.0], [0.5]])
PLANE, PUSH = spaces.Box(-np.inf, np.inf, (2,)), spaces.Box(-20, 20, (1,))
CART = "Explore/CartPoleSwingUp-v0"
OBS = np.random.default_rng(0).normal(size=(5, 4))


def quadratic(obs, action, next_obs):
    return next_obs.square().sum(-1) + action.square().sum(-1)


def linear_log(n=100):
    rng = np.random.default_rng(0)
    obs, action = rng.normal(size=(n, 2)), 2 * rng.normal(size=(n, 1))
    return column(obs, action, obs @ A.T + action @ B.T)


def regulator(**keywords):
    return PolicySearch((PLANE, PUSH), controller="linear", horizon=15, starts="data", restarts=0, seed=0, **keywords)


def gain(agent):
    return (agent.predict(np.zeros(2))[0] - agent.predict(np.eye(2) / 10)[0])[:, 0] * 10


def optimal_gain(action_weight):
    value = solve_discrete_are(A, B, np.eye(2), action_weight)
    return np.linalg.solve(action_weight + B.T @ value @ B, B.T @ value @ A)[0]


@pytest.mark.parametrize("model", ["gp", "ensemble"])
def test_particles_find_the_linear_quadratic_regulator(model):
    options = {"rollout_options": {"learning_rate": 0.01, "updates": 150}, "model_options": {"fit_steps": 200}}
    agent = regulator(model=model, cost=quadratic, **options)
    np.testing.assert_allclose(gain(agent.fit(linear_log())), optimal_gain(1), rtol=0.08)


def test_moments_find_it_too_where_the_saturating_cost_is_nearly_quadratic():
    agent = regulator(rollout="moments", cost=SaturatingCost(np.eye(2), [0, 0], width=5))
    np.testing.assert_allclose(gain(agent.fit(linear_log())), optimal_gain(1e-9), rtol=0.08)
    forecast, obs = agent.forecast([1.0, 0.0], horizon=4), np.array([1.0, 0.0])
    for mean, sd in zip(forecast.mean, forecast.sd, strict=True):
        assert (np.abs(mean - obs) <= 3 * sd).all()
        assert (sd < 0.1).all()
        obs = A @ obs + B @ agent.predict(obs)[0]


def test_moments_go_on_after_a_step_that_overflows():
    def propagate(problem, transition):
        forecast = Moments.propagate(problem, transition)
        return forecast._replace(cost=forecast.cost * next(factors, 1))

    agent = regulator(rollout="moments", cost=SaturatingCost(np.eye(2), [0, 0], width=5))
    factors, agent._parts.planner.propagate = iter([1, 1, np.nan]), propagate
    np.testing.assert_allclose(gain(agent.fit(linear_log())), optimal_gain(1e-9), rtol=0.08)


def test_a_learned_reward_leads_to_the_same_regulator():
    log = linear_log(300)
    log.reward = -(log.next_obs**2).sum(-1) - (log.action**2).sum(-1)
    options = {"rollout_options": {"learning_rate": 0.01, "updates": 150}, "model_options": {"max_points": 50}}
    agent = regulator(**options)
    np.testing.assert_allclose(gain(agent.fit(log)), optimal_gain(1), rtol=0.25)


def quick(env=CART, rollout="particles", **keywords):
    effort = BRIEF_SEARCH[rollout] | keywords.pop("rollout_options", {})
    settings = {"horizon": 4, "seed": 0, "model_options": {"fit_steps": 4}, "rollout_options": effort}
    return PolicySearch(env, rollout=rollout, **settings | keywords)


def learned(trials=1, **keywords):
    return quick(**keywords).learn(trials, progress=False)


@pytest.mark.parametrize(("model", "controller"), covering(available("model"), available("controller")))
def test_particles_pass_through_any_model_and_actions_stay_in_bounds(model, controller, recwarn):
    agent = learned(model=model, controller=controller)
    assert not [warning for warning in recwarn if "gradient" in str(warning.message)]  # which only the model carries
    with torch.no_grad():
        for parameter in agent._parts.problem.controller.parameters():
            parameter.mul_(30)
        assert agent._parts.problem.controller(torch.tensor(OBS).float()).abs().max() <= 10


@pytest.mark.parametrize("rollout", available("planner"))
def test_a_seed_repeats_a_run_however_it_is_split_or_saved(rollout, tmp_path):
    whole, part = learned(3, rollout=rollout), learned(2, rollout=rollout)
    part.forecast()
    part.save(tmp_path / "search.pt")
    loaded = PolicySearch.load(tmp_path / "search.pt", CART)
    for twin in (loaded, copy.deepcopy(part), pickle.loads(pickle.dumps(part)), part):
        assert twin.learn(1, progress=False).history == whole.history
        np.testing.assert_array_equal(twin.predict(OBS)[0], whole.predict(OBS)[0])
    require_private_randomness(lambda: learned(2, rollout=rollout, seed=1))


class Constant(Planner):
    """Tries some constant actions, for one step."""

    def __init__(self, context, *, tries: int = 3):
        super().__init__(context)
        self.tries = tries

    def forecast(self, problem):
        obs = problem.starts[:1]
        action = problem.controller(obs)
        path = torch.cat([obs, self.context.model.predict(obs, action).mean])
        return path, 0 * path, problem.cost(obs, action, path[1:])

    def improve(self, problem):
        problem.controller.weight.data.zero_()
        costs = {}
        for bias in np.linspace(-1, 1, self.tries):
            problem.controller.bias.data.fill_(bias)
            costs[bias] = self.forecast(problem)[2].item()
        problem.controller.bias.data.fill_(min(costs, key=costs.get))


def test_a_planner_of_ones_own_needs_two_methods_and_is_passed_again(tmp_path):
    def cost(obs, action, next_obs):
        return (action[:, 0] - 5) ** 2

    keywords = {"controller": "linear", "horizon": 1, "cost": cost, "model_options": {"fit_steps": 1}}
    agent = PolicySearch(CART, rollout=Constant, rollout_options={"tries": 5}, **keywords).learn(1, progress=False)
    agent.save(tmp_path / "search.pt")
    with pytest.raises(ValueError, match="unregistered class Constant: pass rollout= again"):
        PolicySearch.load(tmp_path / "search.pt", cost=cost)
    loaded = PolicySearch.load(tmp_path / "search.pt", cost=cost, rollout=Constant)
    np.testing.assert_allclose(loaded.predict(OBS)[0], 10 * np.tanh(0.5), rtol=1e-5)


def test_a_cost_function_is_passed_again(tmp_path):
    agent = learned(cost=quadratic)
    agent.save(tmp_path / "search.pt")
    with pytest.raises(ValueError, match="pass cost= again"):
        PolicySearch.load(tmp_path / "search.pt")
    loaded = PolicySearch.load(tmp_path / "search.pt", cost=quadratic)
    np.testing.assert_array_equal(loaded.forecast().cost, agent.forecast().cost)


def test_trials_are_real_episodes_and_sb3_can_evaluate_the_controller(capsys):
    env = Monitor(gym.make(CART))
    agent = quick(env, random_trials=2, random_scale=0.5).learn(3)
    assert "3/3" in capsys.readouterr().err
    assert [trial.reward for trial in agent.history] == pytest.approx(env.get_episode_rewards())
    assert [trial.predicted_cost is None for trial in agent.history] == [True, False, False]
    assert env.get_total_steps() == len(agent.model.dynamics.pool.rows) == 75
    assert 4 < agent.model.dynamics.pool.rows[:50, 4].abs().max() <= 5
    assert evaluate_policy(agent, env, 2)[0] > 0
    assert agent.predict(OBS[0])[0] in env.action_space


def test_fits_an_sb3_replay_buffer_in_the_tasks_own_units():
    buffer = tiny(SAC, Clock(continuous=True), buffer_size=32, learning_starts=99).learn(40).replay_buffer
    agent = quick(Clock(continuous=True), cost=quadratic, starts="episodes").fit(buffer)
    rows = agent.model.dynamics.pool.rows  # obs | action | change; the clock shows its last action
    assert len(rows) == 32
    torch.testing.assert_close(rows[:, 3], rows[:, 1] + rows[:, 5])
    assert agent._parts.problem.starts[:, 0].tolist() == [3, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(("horizon", "from_firsts"), [(4, False), (5, True)])
def test_a_plan_shorter_than_an_episode_starts_anywhere_in_the_data(horizon, from_firsts):
    assert (
        learned(2, env=gym.wrappers.TimeLimit(Clock(continuous=True), 5), cost=quadratic, horizon=horizon)
        .forecast()
        .mean[0, 0]
        == 0
    ) == from_firsts


@pytest.mark.parametrize(("rule", "online", "blur"), [("auto", True, 0.3), ("auto", False, 0), ("data", True, 0)])
def test_automatic_starts_spread_around_trials_and_keep_bounds_constants_and_angles(rule, online, blur):
    space = spaces.Box(np.float32([-np.inf, 0, -9, -np.pi]), np.float32([np.inf, 1, 9, np.pi]))
    data = torch.tensor([[-100.0, 0, 7, np.pi - 0.01], [100, 1, 7, 0.01 - np.pi]]).repeat(50, 1)
    task = Task.of((space, PUSH), cost=quadratic, cost_options=None, angles=(3,), starts=rule, horizon=5)
    free, bounded, constant, angle = task.start_states(data[:1], data, torch.Generator().manual_seed(0), online).T
    assert (free.abs() - 100).std() == pytest.approx(100 * blur, rel=0.05)
    assert (bounded.min(), bounded.max()) == (0, 1)
    assert (constant == 7).all()
    assert angle.abs().std() == pytest.approx(0.01 * blur, rel=0.05, abs=1e-6)


class Opposite(gym.Wrapper):
    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, -reward, *rest


class OtherStart(gym.Wrapper):
    def reset(self, **keywords):
        self.env.reset(**keywords)
        return self.env.step(self.action_space.high)[0], {}


def other_space(env):
    wrapper = gym.Wrapper(env)
    wrapper.observation_space = gym.spaces.Box(-9, 9, (4,))
    return wrapper


@pytest.mark.parametrize(
    "wrapper", [gym.wrappers.NormalizeObservation, gym.wrappers.NormalizeReward, Opposite, other_space]
)
def test_the_tasks_own_cost_is_not_trusted_through_a_wrapper_that_may_change_a_step(wrapper):
    assert isinstance(quick()._task.cost, SaturatingCost)
    assert quick(wrapper(gym.make(CART)))._task.cost == "learned"


def test_the_tasks_own_cost_is_kept_behind_rl_zoos_time_limit():
    limit = pytest.importorskip("rl_zoo3.gym_patches").PatchedTimeLimit
    assert isinstance(quick(limit(gym.make(CART), 25))._task.cost, SaturatingCost)


@pytest.mark.parametrize("wrapper", [gym.Wrapper, gym.wrappers.RecordEpisodeStatistics, Monitor, OtherStart])
def test_other_wrappers_keep_the_tasks_cost_and_its_starts_unless_they_may_change_a_reset(wrapper):
    task = quick(wrapper(gym.make(CART)))._task
    assert isinstance(task.cost, SaturatingCost)
    assert isinstance(task.starts, str) == (wrapper is OtherStart)


def test_the_old_controller_stays_if_the_model_prefers_it():
    agent = learned(controller="linear", cost=lambda obs, action, next_obs: action[:, 0] ** 2)
    before = agent.predict(OBS)[0]
    agent._parts.planner.improve = lambda problem: problem.controller.bias.data.fill_(5)
    np.testing.assert_array_equal(agent.learn(1, progress=False).predict(OBS)[0], before)


def test_the_restart_that_the_model_prefers_wins():
    def improve(problem):
        problem.controller.weight.data.zero_()
        problem.controller.bias.data.fill_(next(biases))

    agent = quick(controller="linear", restarts=3, cost=lambda obs, action, next_obs: (action[:, 0] - 5) ** 2)
    biases, agent._parts.planner.improve = iter([-1, 2, 0.5, 0.1]), improve
    np.testing.assert_allclose(agent.learn(1, progress=False).predict(OBS)[0], 10 * np.tanh(0.5), rtol=1e-5)


def test_a_restart_is_spread_over_all_the_data_so_far():
    agent, problems = quick(restarts=1), []
    agent._parts.planner.improve = problems.append
    states = agent.learn(2, progress=False).model.dynamics.pool.rows[:, :4]
    torch.testing.assert_close(problems[-2].controller.units.mean, states[:25].mean(0))
    torch.testing.assert_close(problems[-1].controller.units.mean, states.mean(0))


def test_an_interrupted_search_keeps_the_episode_and_the_old_controller():
    def interrupted(problem):
        problem.controller.bias.data.fill_(torch.nan)
        raise KeyboardInterrupt

    agent = learned(controller="linear")
    before, agent._parts.planner.improve = agent.predict(OBS)[0], interrupted
    with pytest.raises(KeyboardInterrupt):
        agent.learn(1, progress=False)
    np.testing.assert_array_equal(agent.predict(OBS)[0], before)
    assert (len(agent.history), len(agent.model.dynamics.pool.rows)) == (2, 50)


def test_the_support_penalty_keeps_a_plan_near_the_data():
    def farthest(weight):
        options = {"support_weight": weight, "updates": 40, "n_particles": 16, "learning_rate": 0.01}
        agent = quick(
            (PLANE, PUSH), cost=lambda *t: -t[2][:, 1], controller="linear", rollout_options=options, model_options={}
        )
        return agent.fit(linear_log(60)).forecast().mean[-1, 1]

    assert farthest(1.0) < 4 < farthest(0.0)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: quick(rollout="moments", model="ensemble"), "do not pass through Ensemble"),
        (lambda: quick(rollout="moments", controller="mlp"), "do not pass through this controller"),
        (lambda: quick("Pendulum-v1", rollout="moments"), "need a SaturatingCost"),
        (lambda: RolloutCallback(rollout="moments"), "unknown rollout 'moments'"),
        (lambda: RolloutCallback(rollout_options={"mean_only": True}), "rollout 'particles' has no option 'mean_only'"),
        (lambda: quick(rollout_options={"cut": True}), "planner 'particles' has no option 'cut'"),
        (lambda: quick(model="mlp", rollout_options={"uncertainty_weight": -1}), "needs epistemic variance"),
        (lambda: quick("CartPole-v1"), "continuous, bounded Box actions"),
        (lambda: quick("FrozenLake-v1"), "continuous Box observations"),
        (lambda: quick(controller="pid"), "choose from linear, mlp, rbf"),
        (lambda: quick(controller_options={"hidden": [3]}), "its options are n_basis"),
        (lambda: quick(horizon=0), "horizon cannot be 0"),
        (lambda: quick(horizon=10**7), "would not fit in memory"),
        (lambda: quick(angles=[4]), "among 0 to 3"),
        (lambda: quick(starts="space"), "needs bounded observations"),
        (lambda: quick(cost=SaturatingCost([1, 0], 0)), "is for 2 features"),
        (lambda: learned(cost=lambda *t: t[0]), r"must return a tensor of shape \(n,\)"),
        (lambda: learned(cost=lambda *t: t[2][:, 0].detach()), "has no gradient"),
        (lambda: learned(cost=lambda *t: t[2][:, 0] * torch.nan), "not finite"),
        (lambda: learned(env=(PLANE, PUSH)), "needs an env"),
        (lambda: learned(env=Clock(continuous=True, nan_at=2)), "next_obs of env 0 at step 2"),
        (lambda: quick().fit(Transitions(*[np.zeros((3, 1))] * 6)), "obs has shape"),
        (lambda: quick().forecast(), "no controller yet"),
        (lambda: quick().predict([0, 0, 0, np.nan]), "must be finite"),
    ],
)
def test_what_cannot_work_is_refused_by_name(build, message):
    with pytest.raises((TypeError, ValueError, RuntimeError, FloatingPointError), match=message):
        build()


def test_an_interrupted_fit_keeps_the_episode():
    def interrupted(steps):
        if steps > 1:
            raise KeyboardInterrupt
        return learn(steps)

    agent = learned()
    learn, agent.model.dynamics.learn = agent.model.dynamics.learn, interrupted
    with pytest.raises(KeyboardInterrupt):
        agent.learn(1, progress=False)
    assert (len(agent.history), len(agent.model.dynamics.pool.rows)) == (2, 50)


def test_an_angle_that_wraps_is_followed_round_the_circle():
    circle, rng = spaces.Box(-np.pi, np.pi, (1,)), np.random.default_rng(0)
    obs, action = rng.uniform(-np.pi, np.pi, (2, 60, 1))
    log = column(obs, action, (obs + 0.5 + np.pi) % (2 * np.pi) - np.pi)
    agent = quick((circle, PUSH), angles=[0], cost=quadratic).fit(log)
    np.testing.assert_allclose(agent.forecast([2.0], 3).mean[:, 0], [2, 2.5, 3, 3.5 - 2 * np.pi], atol=1e-3)


def test_a_second_fit_measures_the_controllers_inputs_afresh():
    agent, log = quick((PLANE, PUSH), cost=quadratic).fit(linear_log(3)), linear_log(40)
    np.testing.assert_allclose(agent.fit(log)._parts.problem.controller.units.mean, log.obs.mean((0, 1)), atol=1e-5)


def test_a_cost_without_a_slope_is_warned_of():
    with pytest.warns(UserWarning, match="gradient was always 0 or NaN"):
        learned(cost=lambda obs, action, next_obs: next_obs[:, 0].round())


def test_a_trial_lasts_until_the_env_ends_it_or_trial_steps():
    for most, steps in ((None, 60), (7, 7)):
        agent = learned(env=Clock(continuous=True, length=60), cost=quadratic, trial_steps=most)
        assert agent.history[0].steps == steps


def test_a_saved_search_takes_its_cost_from_the_env_and_checks_its_action_bounds(tmp_path):
    env = Clock(continuous=True)
    env.cost = quadratic
    learned(env=env).save(tmp_path / "s.pt")
    assert 'cost="the env\'s"' in repr(PolicySearch.load(tmp_path / "s.pt", env))
    env.action_space = PUSH
    with pytest.raises(ValueError, match="the saved search acts in"):
        PolicySearch.load(tmp_path / "s.pt", env)
