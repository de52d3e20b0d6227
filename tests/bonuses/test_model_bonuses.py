"""The bonuses that stand on a model's uncertainty, against literal forms of their formulas."""

import copy

import numpy as np
import pytest
import torch
from torch.distributions import Normal

from explore_plugins.testing.harness import random_stream
from tests.bonuses.test_vime import curve, taught
from tests.helpers import explorer

QUERY = random_stream(steps=4, seed=1)


def trained(bonus, **options):
    subject = explorer(bonus, **options)
    subject.observe(random_stream(steps=12))
    return subject, subject.scorer.bonus.model, *subject.scorer.bonus.model.examples(subject.scorer.featurizer(QUERY))


def test_disagreement_is_the_variance_of_the_members_means():
    subject, model, x, _ = trained("disagreement")
    expected = model.network(x)[..., :3].detach().numpy().var(0).sum(-1)
    np.testing.assert_allclose(subject.score(QUERY).ravel(), expected, rtol=1e-4)


def test_max_info_is_the_log_of_that_variance_over_a_floor():
    subject, model, x, _ = trained("max-info", batch_size=8)
    expected = np.log(1 + model.network(x)[..., :3].detach().numpy().var(0) / 1e-6).mean(-1)
    np.testing.assert_allclose(subject.score(QUERY).ravel(), expected, rtol=1e-4)


def test_gp_gain_is_the_rise_in_the_information_of_the_data():
    subject, gp, x, _ = trained("gp-gain")

    def information(points):
        return (
            float(
                (torch.eye(len(points)) + gp.kernel(points, points).detach() / gp.noise_variance.detach())
                .logdet()
                .sum()
            )
            / 2
        )

    expected = [information(torch.cat([gp.points, row[None]])) - information(gp.points) for row in x.double()]
    np.testing.assert_allclose(subject.score(QUERY).ravel(), expected, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"narrow_share": 0.5}, {"natural": False}], ids=str)
def test_complexity_gain_is_the_rise_in_kl_from_a_small_step(options):
    subject, model, xs, ys = trained("complexity-gain", **options)
    noise, rises = subject.scorer.bonus.noise.double(), []
    for x, y in zip(xs.double(), ys.double(), strict=True):
        stepped = copy.deepcopy(model).double()
        net = stepped.network
        before = stepped.kl(net.sigma**2, noise).item()
        likelihood = Normal(*stepped.likelihood(net.forward_with(net.mu + net.sigma * noise, x[None])))
        (-likelihood.log_prob(y).sum() / len(noise)).backward()
        if options.get("natural", True):  # a Gaussian's Fisher information is 1 / σ² in μ, and 2 / σ² in σ
            net.mu.grad *= net.sigma.detach() ** 2
            net.rho.grad *= (net.sigma / net.rho.sigmoid()).detach() ** 2 / 2
        torch.optim.SGD(net.parameters(), 1e-7).step()
        rises.append((stepped.kl(net.sigma**2, noise).item() - before) / 1e-7)
    np.testing.assert_allclose(subject.score(QUERY).ravel(), rises, rtol=2e-3, atol=1e-2)


def test_complexity_gain_prefers_unseen_data():
    subject = taught("complexity-gain", curve(-1, 1, n=128), 8)
    assert subject.score(curve(3, 4)).mean() > 2 * np.abs(subject.score(curve(-1, 1))).mean()


@pytest.mark.parametrize("model", ["ensemble", "bnn", "latent-bnn", "gp"])
def test_disagreement_prefers_unseen_data_with_any_model_that_has_it(model):
    subject = taught("disagreement", curve(-1, 1, n=128), 8, model=model)
    assert subject.score(curve(3, 4)).mean() > 2 * subject.score(curve(-1, 1)).mean()


@pytest.mark.parametrize(("bonus", "options"), [("disagreement", {}), ("gp-gain", {"max_points": 32})])
def test_unseen_data_outscores_noise(bonus, options):
    subject = taught(bonus, curve(-1, 1, n=4096, noisy=True), 1, **options)
    assert subject.score(curve(2.5, 3)).mean() > 2 * subject.score(curve(-1, -0.6, noisy=True, seed=1)).mean()


@pytest.mark.parametrize("bonus", ["disagreement", "gp-gain", "complexity-gain"])
def test_a_model_without_uncertainty_is_refused(bonus):
    with pytest.raises(ValueError, match="which Gaussian lacks: use model="):
        explorer(bonus, model="gaussian")
