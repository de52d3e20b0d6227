"""Dynamics models, against known noise, known modes and closed forms."""

import copy
import pickle
from functools import cache

import numpy as np
import pytest
import torch
from gymnasium import spaces
from scipy.integrate import trapezoid
from scipy.stats import multivariate_normal
from torch.distributions import Normal, kl_divergence

from explore_plugins import DynamicsModel, WorldModel, available, make_model
from explore_plugins.testing.harness import CONTROL, VECTOR, random_stream
from tests.helpers import column

LINE = spaces.Box(-np.inf, np.inf, (1,))
MODELS = available("model")


def toy(kind, n=1000, seed=0):
    """s′ = s + sin 2s + noise, for s in [−1, 1]."""
    rng = np.random.default_rng(seed)
    s, normal = rng.uniform(-1, 1, (n, 1)), rng.standard_normal((n, 1))
    noise = {
        "even": 0.2 * normal,
        "growing": (0.3 + 0.2 * s) * normal,
        "bimodal": rng.choice([-1, 1], (n, 1)) + 0.1 * normal,
    }[kind]
    return column(s, s * 0, s + np.sin(2 * s) + noise)


def fitted(name, kind="even", n=1000):
    return fitted_once(name, kind, n)


@cache
def fitted_once(name, kind, n):
    outcomes = {"reward": lambda *t: t[0][:, 0], "termination": lambda *t: t[0][:, 0] > 9}
    options = {"angles": (0,), "absolute": True} if name == "mechanical" else {}  # it knows the sines of angles alone
    model = make_model(name, LINE, LINE, seed=0, **outcomes, **options)
    model.fit(
        toy(kind, n),
        steps=model.dynamics.fit_steps // (1 if kind == "bimodal" or (name, n) == ("latent-bnn", 1000) else 3),
    )
    return model


def at(model, *states):
    s = np.array(states, float)[:, None]
    return model.predict(s, s * 0)


@pytest.mark.parametrize("name", MODELS)
def test_finds_the_mean_and_the_known_noise(name):
    states = np.array([-0.5, 0.0, 0.5])
    prediction = at(fitted(name), *states)
    np.testing.assert_allclose(prediction.mean[:, 0], states + np.sin(2 * states), atol=0.08)
    np.testing.assert_allclose(np.sqrt(prediction.aleatoric), 0.2, rtol=0.25)


@pytest.mark.parametrize("name", ["gaussian", "ensemble", "bnn"])
def test_finds_noise_that_depends_on_the_state(name):
    np.testing.assert_allclose(np.sqrt(at(fitted(name, "growing"), -0.7, 0.7).aleatoric[:, 0]), [0.16, 0.44], rtol=0.25)


@pytest.mark.parametrize("name", ["ensemble", "bnn", "latent-bnn", "gp", "mechanical"])
def test_epistemic_variance_is_higher_off_the_data_and_falls_with_more(name):
    inside = np.linspace(-0.9, 0.9, 20)
    plenty, scarce = (at(fitted(name, n=n), *inside).epistemic.mean() for n in (1000, 40))
    assert at(fitted(name), -4, 4).epistemic.mean() > 4 * plenty
    assert scarce > 2 * plenty


@pytest.mark.parametrize("name", MODELS)
def test_the_density_integrates_to_one_and_agrees_with_samples_and_moments(name):
    model, grid = fitted(name), np.linspace(-1, 3, 400)[:, None]
    density = np.exp(model.log_likelihood(column(grid * 0 + 0.3, grid * 0, grid)))[:, 0]
    assert trapezoid(density, grid[:, 0]) == pytest.approx(1, abs=0.03)
    samples, prediction = model.sample(np.full((4000, 1), 0.3), np.zeros((4000, 1))), at(model, 0.3)
    assert samples.mean() == pytest.approx(prediction.mean.item(), abs=0.03)
    assert samples.var() == pytest.approx((prediction.aleatoric + prediction.epistemic).item(), rel=0.2)
    assert trapezoid(density * grid[:, 0], grid[:, 0]) == pytest.approx(samples.mean(), abs=0.04)


@pytest.mark.parametrize(("name", "bimodal"), [("latent-bnn", True), ("cvae", True), ("gaussian", False)])
def test_mass_on_both_modes_and_little_between(name, bimodal):
    samples = fitted(name, "bimodal").sample(np.zeros((4000, 1)), np.zeros((4000, 1)))
    low, between, high = (np.mean(np.abs(samples - centre) < 0.4) for centre in (-1, 0, 1))
    assert (min(low, high) > 0.35 and between < 0.06) if bimodal else between > 0.25


@pytest.mark.parametrize("name", ["ensemble", "bnn", "latent-bnn", "gp", "mechanical"])
def test_a_particle_keeps_its_draw_and_gets_fresh_noise(name):
    model = fitted(name, n=40)
    draws, far = model.draw(200), np.full((200, 1), 3.0)
    samples = np.array([model.sample(far, far * 0, draws)[:, 0] for _ in range(50)])
    within, between = samples.var(0).mean(), samples.mean(0).var()
    assert within > 0
    assert between > 3 * within / 50  # fresh draws would give within / 50


@pytest.mark.parametrize("name", MODELS)
def test_sampling_is_differentiable(name):
    model = fitted(name)
    draws = model.draw(5)

    def sample(obs):
        model.reseed(0)
        return model.sample(obs, torch.zeros(5, 1), draws)

    obs = torch.linspace(-0.8, 0.8, 5)[:, None].requires_grad_()
    (gradient,) = torch.autograd.grad(sample(obs).sum(), obs)
    torch.testing.assert_close(gradient, (sample(obs + 1e-3) - sample(obs - 1e-3)) / 2e-3, atol=0.1, rtol=0.02)


def test_the_alpha_energy_tends_to_the_elbo():
    world = make_model("latent-bnn", LINE, LINE, seed=0, alpha=0)
    world.fit(toy("even", 40), steps=300)
    model = world.dynamics.double()
    net, rows, s = model.network, torch.arange(len(model.pool.rows)), 4000
    noise = model.draw(s).double(), model.context.randn(s, len(rows), 1).double()
    with torch.no_grad():
        (x, y), q_z = model.data(), Normal(model.q_z[rows, :1], model.q_z[rows, 1:].exp())
        inputs = torch.cat([x.expand(s, -1, -1), q_z.loc + q_z.scale * noise[1]], -1)
        fit = Normal(net.forward_with(net.mu + net.sigma * noise[0], inputs), model.noise_sd).log_prob(y).sum() / s
        elbo = (
            fit - kl_divergence(q_z, Normal(0, 1)).sum() - kl_divergence(Normal(net.mu, net.sigma), Normal(0, 1)).sum()
        )
        energies = []
        for model.alpha in (1.0, 0.1, 0.01, 2e-4, 0.0):
            energies.append(float(model.energy(rows, *noise)))
    assert energies == sorted(energies)
    assert energies[-2] == pytest.approx(energies[-1], rel=2e-3)
    assert energies[-1] == pytest.approx(-float(elbo) / len(rows), abs=0.02)


def gp_and_numbers(steps=20, **options):
    model = make_model("gp", VECTOR, CONTROL, seed=0, holdout=0, **options)
    stream = random_stream(steps=20)
    stream.next_obs = np.sin(2 * stream.obs) + stream.action[..., :1] + 0.1 * stream.next_obs
    model.fit(stream, steps)
    gp = model.dynamics
    x, y = (part.double().numpy() for part in gp.data())

    def kernel(output, a, b):
        lengths = gp.log_lengths.exp().detach().numpy()[output]
        return gp.signal_variance[output].item() * np.exp(-0.5 * (((a[:, None] - b) / lengths) ** 2).sum(-1))

    return gp, x, y, kernel


def test_the_gp_equals_the_closed_form():
    gp, x, y, kernel = gp_and_numbers()
    query = np.random.default_rng(0).normal(size=(7, 5))
    mean, variance, _ = (part.detach().numpy() for part in gp.moments(torch.tensor(query)))
    evidence = 0
    for i in range(3):
        gram, cross = kernel(i, x, x) + gp.noise_variance[i].item() * np.eye(60), kernel(i, query, x)
        np.testing.assert_allclose(mean[:, i], cross @ np.linalg.solve(gram, y[:, i]), atol=1e-5)
        np.testing.assert_allclose(
            variance[:, i], np.diag(kernel(i, query, query) - cross @ np.linalg.solve(gram, cross.T)), atol=1e-5
        )
        evidence += multivariate_normal(cov=gram).logpdf(y[:, i])
    assert gp.log_marginal_likelihood(torch.tensor(x), torch.tensor(y)).item() == pytest.approx(evidence)


def test_the_sparse_gp_equals_fitc_as_a_gp_over_all_the_data():
    gp, x, y, kernel = gp_and_numbers(max_points=15)
    z, query = gp.points.numpy(), np.random.default_rng(0).normal(size=(7, 5))

    def through_points(a, b):
        return kernel(0, a, z) @ np.linalg.solve(kernel(0, z, z), kernel(0, z, b))

    gram, cross = through_points(x, x), through_points(query, x)
    np.fill_diagonal(gram, (gp.signal_variance[0] + gp.noise_variance[0]).item())
    mean, variance, _ = (part[:, 0].detach() for part in gp.moments(torch.tensor(query)))
    np.testing.assert_allclose(mean, cross @ np.linalg.solve(gram, y[:, 0]), atol=1e-4)
    expected = np.diag(kernel(0, query, query) - cross @ np.linalg.solve(gram, cross.T))
    np.testing.assert_allclose(variance, expected, atol=1e-4)


def test_transitions_far_from_the_inducing_points_do_not_bend_the_sparse_gp():
    rng = np.random.default_rng(0)
    states = np.concatenate([rng.normal(0, 0.3, (300, 3)), rng.normal(0, 1.5, (10, 3))])
    model = make_model("gp", VECTOR, CONTROL, seed=0, holdout=0, max_points=40)
    model.fit(column(states, 0 * states[:, :2], states + np.sin(2 * states[:, ::-1])))
    near = rng.normal(0, 0.2, (200, 3))
    error = model.predict(near, 0 * near[:, :2]).mean - near - np.sin(2 * near[:, ::-1])
    assert np.abs(error).mean() < 3e-4  # 8e-4 if each transition had only its noise


def test_the_gps_gradient_equals_autograds():
    gp, x, y, _ = gp_and_numbers(steps=1)
    x, y = torch.tensor(x), torch.tensor(y)
    gram = gp.kernel(x, x) + gp.noise_variance * torch.eye(60)
    plain = torch.distributions.MultivariateNormal(y.T * 0, gram).log_prob(y.T).sum()
    torch.testing.assert_close(
        *(torch.autograd.grad(v, list(gp.parameters())) for v in (gp.log_marginal_likelihood(x, y), plain))
    )


def test_functions_drawn_from_the_gp_have_its_variance():
    model = fitted("gp", n=40)
    states = np.tile([[0.0], [1.3], [5.0]], (3000, 1))
    prediction = at(model, 0.0, 1.3, 5.0)
    spread = model.sample(states, states * 0).reshape(3000, 3).var(0)
    np.testing.assert_allclose(spread, (prediction.epistemic + prediction.aleatoric)[:, 0], rtol=0.25)


def test_a_gp_fits_duplicate_and_collinear_points():
    line = np.repeat(np.linspace(0, 1, 10), 10)[:, None] * np.ones(3)
    model = make_model("gp", VECTOR, CONTROL, seed=0)
    assert model.fit(column(line, line[:, :2], 3 * line))["held_out_error"] < 1e-3


def test_each_member_has_its_own_bootstrap_and_all_are_trained():
    ensemble = fitted("ensemble").dynamics
    counts, rows = ensemble.counts[:, : len(ensemble.pool.rows)], ensemble.member_rows()
    assert (counts.gather(1, rows) > 0).all()
    assert (counts == 0).float().mean() == pytest.approx(np.exp(-1), abs=0.03)
    assert len(counts.unique(dim=0)) == 5
    x, y = ensemble.data()
    assert ((ensemble.components(x)[0][:, 0] - y).square().mean((1, 2)) < 0.15).all()


def test_learns_reward_and_termination_with_discrete_actions():
    stream = random_stream(VECTOR, spaces.Discrete(2, start=3), steps=400)
    stream.reward, stream.terminated = 50 * stream.obs[..., 0] + 20 * stream.action, stream.next_obs[..., 1] > 0.7
    model = make_model("mlp", VECTOR, spaces.Discrete(2, start=3), seed=0)
    model.fit(stream[:300], steps=1000)
    unseen = stream[300:, 0]
    reward, ended = model.outcome(unseen.obs, unseen.action, unseen.next_obs)
    np.testing.assert_allclose(reward, unseen.reward, atol=2)
    assert (ended == unseen.terminated).mean() > 0.96


def test_a_feature_that_never_changes_is_given_no_noise():
    stream = random_stream()
    stream.obs[..., 0] = stream.next_obs[..., 0] = 1e-3
    model = make_model("ensemble", VECTOR, CONTROL, seed=0)
    model.update(stream)
    np.testing.assert_array_equal(model.sample(stream.obs, stream.action)[..., 0], stream.obs[..., 0])


@pytest.mark.parametrize("absolute", [False, True])
def test_a_censored_model_finds_the_noise_behind_a_bound(absolute):
    rng = np.random.default_rng(0)
    s = rng.uniform(0, 1, (2000, 1))
    data = column(s, s * 0, np.maximum(s - 0.5 + 0.4 * rng.standard_normal(s.shape), 0))
    model = make_model("gaussian", spaces.Box(0, 9, (1,)), LINE, seed=0, censored=True, absolute=absolute, hidden=(8,))
    model.fit(data, steps=500)
    prediction = at(model, 0.5)
    np.testing.assert_allclose([prediction.mean.item(), prediction.aleatoric.item() ** 0.5], [0, 0.4], atol=0.06)
    on_the_bound = column(*np.array([0.5, 0, 0])[:, None, None])
    assert np.exp(model.log_likelihood(on_the_bound)) == pytest.approx(0.5, abs=0.06)


def test_fit_replaces_the_data_and_update_adds_to_it():
    model, stream = make_model("mlp", VECTOR, CONTROL, holdout=0, fit_steps=2), random_stream(steps=10)
    model.fit(stream), model.update(stream)
    assert len(model.dynamics.pool.rows) == 60
    model.fit(stream[:1])
    assert len(model.dynamics.pool.rows) == 3


@pytest.mark.parametrize("name", MODELS)
def test_survives_a_file_a_pickle_and_a_deep_copy(name, tmp_path):
    model, stream = make_model(name, VECTOR, CONTROL, seed=3, absolute=True), random_stream(steps=10)
    model.update(stream)
    model.save(tmp_path / "model.pt")
    twins = WorldModel.load(tmp_path / "model.pt"), copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    metrics, sample = model.update(stream), model.sample(stream.obs, stream.action)
    for twin in twins:
        assert twin.update(stream) == metrics
        np.testing.assert_array_equal(twin.sample(stream.obs, stream.action), sample)


def test_a_reward_function_is_passed_again(tmp_path):
    fitted("mlp").save(tmp_path / "model.pt")
    with pytest.raises(ValueError, match="pass reward= again"):
        WorldModel.load(tmp_path / "model.pt")


def test_a_third_party_model_needs_only_learn_and_moments():
    class Linear(DynamicsModel):
        def learn(self, steps):
            self.weight = torch.linalg.lstsq(*self.data(), driver="gelsd").solution
            return {}

        def moments(self, x):
            mean = x @ self.weight
            return mean, mean * 0, mean * 0 + 1e-4

    model, stream = make_model(Linear, VECTOR, CONTROL, seed=0), random_stream()
    stream.next_obs = 2 * stream.obs + 1
    model.update(stream)
    np.testing.assert_allclose(model.sample(stream.obs, stream.action), stream.next_obs, atol=0.05)


def test_bad_input_is_named_and_changes_nothing():
    with pytest.raises(TypeError, match="needs Box observations"):
        make_model("mlp", spaces.Discrete(3), CONTROL)
    with pytest.raises(ValueError, match="'gaussian' has no option 'members'"):
        make_model("gaussian", VECTOR, CONTROL, members=2)
    model, stream = make_model("mlp", VECTOR, CONTROL, seed=0), random_stream()
    with pytest.raises(RuntimeError, match=r"call fit\(\) first"):
        model.predict(stream.obs, stream.action)
    model.update(stream)
    before = model.predict(stream.obs, stream.action).mean
    with pytest.raises(ValueError, match="obs has shape"):
        model.predict(stream.action, stream.action)
    with pytest.raises(ValueError, match="action has shape"):
        model.predict(stream.obs, stream.obs)
    with pytest.raises(ValueError, match="obs of row 0 is NaN"):
        model.predict(stream.obs * np.nan, stream.action)
    with pytest.raises(ValueError, match="steps cannot be 0"):
        model.fit(stream, steps=0)
    with pytest.raises(ValueError, match="no valid transitions"):
        model.fit(stream[:0])
    model.dynamics.loss = lambda: model.dynamics.network[0].bias.sum() * torch.nan
    with pytest.raises(FloatingPointError, match="diverged"):
        model.fit(stream, steps=2)
    np.testing.assert_array_equal(model.predict(stream.obs, stream.action).mean, before)
