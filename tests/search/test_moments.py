"""Moment matching against Monte Carlo, and every hand-written gradient against finite differences."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

from explore_plugins import PolicySearch, SaturatingCost
from explore_plugins.models.gp_functions import DrawnFunctions
from explore_plugins.nn.gaussians import Bumps, Gaussian, sines
from explore_plugins.search.planners.moments import _in_double

N = 400_000


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def gaussian(dim, sd=0.4, n=N):
    mean, root = randn(dim) / 2, sd * randn(dim, dim) / dim**0.5
    return Gaussian(mean, root @ root.T), mean + randn(n, dim) @ root.T


def assert_moments(state, samples, tolerance=0.015):
    """Within a share of each feature's standard deviation."""
    sd = samples.std(0)
    assert ((state.mean - samples.mean(0)) / sd).abs().max() < tolerance
    assert ((state.cov - samples.T.cov()) / sd.outer(sd)).abs().max() < 2 * tolerance


def test_sines_agree_with_monte_carlo_however_wide_the_input():
    for sd in (0.5, 100):
        (x, samples), rates, phases = gaussian(3, sd), randn(4, 3), randn(4)
        assert_moments(x.joined(sines(x, rates, phases)), torch.cat([samples, (samples @ rates.T + phases).sin()], 1))


def test_bumps_agree_with_monte_carlo():
    (x, samples), points, lengths, weights = gaussian(3, 1), randn(6, 3), randn(2, 3).exp(), randn(2, 6)
    values = [
        ((samples[:, None] - points) / own).square().sum(-1).div(-2).exp() @ w
        for own, w in zip(lengths, weights, strict=True)
    ]
    assert_moments(x.joined(Bumps(points, lengths, weights)(x)), torch.cat([samples, torch.stack(values, 1)], 1))


def searched(controller="rbf", **model_options):
    agent = PolicySearch(
        "Explore/CartPoleSwingUp-v0",
        rollout="moments",
        controller=controller,
        seed=0,
        horizon=3,
        model_options={"fit_steps": 10, **model_options},
        rollout_options={"evaluations": 1},
        controller_options={"n_basis": 3} if controller == "rbf" else {},
    )
    return agent.learn(1, progress=False)


@pytest.mark.parametrize("options", [{}, {"absolute": True}, {"max_points": 12}], ids=str)
def test_a_step_through_the_gp_agrees_with_monte_carlo(options):
    agent = searched(**options)
    gp, (joint, samples) = agent.model.dynamics, gaussian(7, 0.8, 100_000)  # of obs | sine | cosine | action
    scaled = (samples[:, [0, 1, 2, 3, 6]] - gp.units.mean[:5]) / gp.units.scale[:5]
    scaled[:, 1] = samples[:, 4]
    with torch.no_grad():
        mean, epistemic, noise = gp.moments(torch.cat([scaled, samples[:, 5:6]], 1))
    successors = gp.successor(samples[:, :4], mean + (epistemic + noise).sqrt() * randn(*mean.shape))
    assert_moments(agent._parts.planner.transition()(joint), successors)


@pytest.mark.parametrize("controller", ["rbf", "linear"])
def test_a_whole_forecast_agrees_with_particles_while_the_state_is_nearly_gaussian(controller):
    agent = searched(controller)
    policy, model = agent._parts.problem.controller, agent.model
    obs = 0.1 * torch.randn(20_000, 4)
    with torch.no_grad():
        for parameter in policy.parameters():
            parameter.add_(0.2 * torch.randn_like(parameter))
        forecast = agent.forecast(obs.numpy(), horizon=1)
        mean, epistemic, noise = model.predict(obs, policy(obs))
    after = mean + (epistemic + noise).sqrt() * torch.randn_like(mean)
    np.testing.assert_allclose(forecast.mean[1], after.mean(0), atol=0.01)
    np.testing.assert_allclose(forecast.sd[1], after.std(0), rtol=0.05)


def test_the_expected_cost_agrees_with_monte_carlo():
    x, samples = gaussian(3, 1)
    linear = SaturatingCost(randn(2, 3).numpy(), randn(2).numpy(), 1.5) + SaturatingCost([1, 0, 0], 1)
    assert linear.expected(*x).item() == pytest.approx(linear(None, None, samples).mean().item(), abs=3e-3)
    x, samples = gaussian(10, 0.15)
    angular = gym.make("Explore/Unicycle-v0").unwrapped.cost
    assert angular.expected(*x).item() == pytest.approx(angular(None, None, samples).mean().item(), abs=0.01)


def test_gradcheck_of_bumps():
    explained = randn(2, 4, 4)
    bumps = Bumps(randn(4, 3), randn(2, 3).exp(), randn(2, 4), explained + explained.mT)
    inputs = randn(3).requires_grad_(), randn(3, 3).requires_grad_()
    assert gradcheck(lambda mean, root: tuple(bumps(Gaussian(mean, root @ root.T))), inputs)


def test_gradcheck_of_a_gps_drawn_functions():
    functions = DrawnFunctions(randn(4, 3), randn(3, 5), randn(2, 1, 3).exp(), randn(2, 1, 1).exp(), randn(6, 2, 14))
    assert gradcheck(functions, randn(6, 3).requires_grad_())


@pytest.mark.parametrize("controller", ["rbf", "linear"])
def test_gradcheck_of_the_whole_cost(controller):
    agent = searched(controller)
    problem, transition = _in_double(agent._parts.problem), agent._parts.planner.transition()

    def cost(*parameters):  # which gradcheck moves in place
        return agent._parts.planner.propagate(problem, transition).cost.sum()

    assert gradcheck(cost, tuple(problem.controller.parameters()), atol=1e-6)


def test_the_nearest_of_several_targets_counts():
    states = torch.tensor([[-3.0], [0.5], [2.0]], dtype=torch.float64)
    both, each = SaturatingCost([1], [[-2], [2]]), [SaturatingCost([1], target) for target in (-2, 2)]
    torch.testing.assert_close(both(None, None, states), torch.minimum(*(cost(None, None, states) for cost in each)))
    spread = Gaussian(states, torch.full((3, 1, 1), 0.3, dtype=torch.float64))
    torch.testing.assert_close(both.expected(*spread), torch.minimum(*(cost.expected(*spread) for cost in each)))
