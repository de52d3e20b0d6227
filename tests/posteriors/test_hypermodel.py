"""The hypermodel, priors that size themselves, and observations as indices."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import DQN
from stable_baselines3.common.buffers import ReplayBuffer
from torch.nn.functional import normalize, one_hot

from explore_plugins.integrations.sb3 import thompson
from explore_plugins.nn.layers import EnsembleMLP
from explore_plugins.posteriors.progress import Progress
from tests.helpers import Noise, PaysFormula, clocks
from tests.integrations.sb3.test_action_masks import Toll, masked
from tests.integrations.sb3.test_thompson import agent

OBS = torch.randn(6, 3, generator=torch.Generator().manual_seed(0))
LEGAL = (torch.arange(6) < 5)[:, None].expand(6, 3)  # the last one's episode has terminated


def trained(**options):
    return agent("hypermodel", clocks(DQN, wrapper=PaysFormula), {"learning_rate": 0.05}, **options).learn(70)


def plain_parts(posterior, index, learned=None):
    """The task's value m, and the optimism w + ξᵀ(u + p)."""
    first, second, *third = (learned or posterior.learned)(OBS)
    doubt = ((second[..., 1:] + posterior.scale.factor * posterior.prior(OBS)[0]) * index).sum(-1)
    if not third:
        return first[..., 0], doubt
    return 0.3 * first[..., 0], third[0][..., 0] + doubt


def parts_under_new_indices(model):
    """What next_values gives; then m and the best optimism, in the online and in the lagging network."""
    posterior, target = model.q_net.posterior, model.q_net_target.posterior
    twin = copy.deepcopy(posterior.context.generator)
    values = posterior.next_values(target, OBS, LEGAL)
    indices = posterior.draw(len(OBS), twin)[:, None, 1:].unbind(-1)
    parts = []
    for learned in (posterior.learned, target.learned):
        means, optimisms = zip(*(plain_parts(posterior, index, learned) for index in indices), strict=True)
        parts += [means[0], torch.stack(optimisms).amax(0)]
    return values, *parts


def chosen_by(online, lagging):
    return lagging[range(len(OBS)), online.argmax(1)]


@torch.no_grad()
def test_the_members_squared_error_is_the_mean_over_all_indices():
    posterior = agent("hypermodel", optimism=None).q_net.posterior
    indices = normalize(torch.randn(200_000, 1, 1, 4, generator=torch.Generator().manual_seed(0)), dim=-1)
    sampled = (sum(plain_parts(posterior, indices)) - 0.3).square().mean(0)
    torch.testing.assert_close((posterior(OBS) - 0.3).square().mean(0), sampled, rtol=0.02, atol=0)


@pytest.mark.parametrize("best_of", [1, 5])
def test_an_episode_acts_on_the_best_of_its_unit_indices_and_a_bold_one_weighs_them_more(best_of):
    posterior = trained(best_of=best_of, optimism=0.2).q_net.posterior
    draws = posterior.draw(len(OBS), torch.Generator().manual_seed(0))
    torch.testing.assert_close(draws[:, 1:].norm(dim=1), torch.ones(len(OBS), best_of))
    means, optimisms = zip(*(plain_parts(posterior, draws[:, None, 1:, k]) for k in range(best_of)), strict=True)
    for weight, used in ((0.2, draws), (30, posterior.bolder(draws))):
        expected = means[0] + weight * torch.stack(optimisms).amax(0)
        torch.testing.assert_close(posterior.drawn_values(OBS, used), expected, atol=1e-4, rtol=1e-4)


def test_the_members_learn_the_tasks_value_and_one_more_row_learns_the_optimism():
    model = trained()
    with torch.no_grad():
        values, mean, optimism, lagging_mean, lagging_optimism = parts_under_new_indices(model)
    ahead = chosen_by(optimism, lagging_optimism)
    torch.testing.assert_close(values[:8, :-1], chosen_by(mean, lagging_mean)[:-1].expand(8, -1))
    torch.testing.assert_close(values[8, :-1], ahead[:-1] - ahead[:-1].mean())
    rewards = model.replay_buffer.sample(32).rewards.view(9, 32)
    assert rewards.any(1).tolist() == [True] * 8 + [False]


def test_in_the_papers_form_all_members_learn_one_optimistic_target():
    model = trained(optimism=None)
    with torch.no_grad():
        values, mean, optimism, lagging_mean, lagging_optimism = parts_under_new_indices(model)
    expected = chosen_by(mean + optimism, lagging_mean + lagging_optimism)
    torch.testing.assert_close(values[:, :-1], expected[:-1].expand(8, -1))


def test_draws_are_bold_until_every_legal_action_has_been_tried():
    model = masked(env=Toll()).learn(30)
    assert model.q_net.posterior.bold_chance() == 0.8
    model.train(150, 32)
    model.q_net.posterior.largest_doubt.zero_()
    model.train(5, 32)
    assert model.q_net.posterior.bold_chance() < 0.05


@pytest.mark.parametrize(("scale", "shift"), [(1e-3, 0), (1e3, 1e4)])
@pytest.mark.parametrize(("gain", "spread", "stalls"), [(0, 0.3, True), (1, 0, True), (0.7, 0.3, False), (3, 0, False)])
def test_a_stall_is_no_gain_on_the_opening_or_its_best_return_over_and_over(scale, shift, gain, spread, stalls):
    rng = np.random.default_rng(0)
    progress = Progress()
    for total in (0, 1, *rng.random(48) ** 4):
        assert progress.has_stalled()
        progress.add(shift + scale * total, 100, is_bold=True)
    for total in gain + spread * rng.normal(size=40):
        progress.add(shift + scale * total, 200, is_bold=False)
        progress.add(shift - scale * 99, 200, is_bold=True)
    assert progress.has_stalled() == stalls


@pytest.mark.parametrize(
    ("returns", "stalls"),
    [
        ([0.3] * 100, False),  # which may be a slow start
        ([0.3] * 150, True),
        ([3] * 20 + [0.3] * 150, False),
        ([0.97] * 150, False),
    ],
)
def test_a_slow_start_a_dip_or_a_return_near_the_openings_best_is_no_stall(returns, stalls):
    progress = Progress()
    for total in np.linspace(0, 1, 50):
        progress.add(total, 100, is_bold=True)
    for total in returns:
        progress.add(total, 100, is_bold=False)
    assert progress.has_stalled() == stalls


def test_to_survive_as_long_as_in_the_opening_is_no_stall_but_to_die_as_early_is():
    survivor, slow = Progress(), Progress()
    assert not survivor.has_stalled(pays_for_living=True)
    for steps in [20] * 200 + [250] * 100:
        survivor.add(steps, steps, is_bold=False)
    for steps in [15, 25] * 500:
        slow.add(steps, steps, is_bold=False)
    assert survivor.has_stalled()
    assert not survivor.has_stalled(pays_for_living=True)
    assert slow.has_stalled(pays_for_living=True)


@pytest.mark.parametrize(("env", "is_bold"), [("CartPole-v1", False), ("Explore/DeepSea-v0", True)])
def test_the_opening_is_bold_unless_the_task_pays_for_staying_alive(env, is_bold):
    model = DQN(env=env, seed=0, **thompson()).learn(300)
    draws = model.policy._training_draws
    were_bold = []
    for _ in range(10):
        model.learn(40, reset_num_timesteps=False)
        were_bold.append(draws.are_bold.any())
    assert any(were_bold) == is_bold


def test_an_episode_that_never_ends_is_judged_and_drawn_anew_every_five_horizons():
    settings = {"learning_starts": 0, "gradient_steps": 0, "gamma": 0.9}
    model = agent("hypermodel", clocks(DQN, 8, length=-1), settings).learn(8 * 201)
    progress = model.policy.progress
    assert progress.opening.tolist() == [32, 50, 0, 50, 50]
    assert 0 < progress.recent[0] < 16  # the draws that were not bold


def untrained_spread(posterior, env, **options):
    """The members' disagreement over the replayed observations, with a learning rate of 0."""
    model = agent(posterior, env, {"learning_rate": 0.0}, net_arch=[64, 64], scale_rewards=False, **options).learn(190)
    replayed = model.replay_buffer.observations[:190].reshape(-1, *env.observation_space.shape)
    return model.policy.disagreement(replayed).mean()


@pytest.mark.parametrize(("posterior", "options"), [("bootstrap", {}), ("hypermodel", {"optimism": 1})])
def test_the_priors_spread_is_the_same_on_any_size_of_grid(posterior, options):
    for size in (10, 50):
        env = gym.make("Explore/DeepSea-v0", size=size, index=True)
        assert untrained_spread(posterior, env, prior_spread=7, **options) == pytest.approx(7, rel=0.2)


def test_an_explicit_prior_scale_is_a_plain_factor():
    small, large = (
        untrained_spread("bootstrap", gym.make("Explore/DeepSea-v0", size=size), prior_scale=3) for size in (10, 50)
    )
    assert small / large == pytest.approx(5, rel=0.25)
    with pytest.raises(ValueError, match="both size the prior"):
        agent(prior_scale=3, prior_spread=2)


def test_the_spread_of_bayes_does_not_depend_on_the_observations_units():
    small, large = (
        untrained_spread("bayes", Noise(spaces.Box(-unit, unit, (3,)), spaces.Discrete(2))) for unit in (1, 1_000)
    )
    assert large == pytest.approx(small, rel=0.2)


def test_indices_give_what_one_hot_rows_give():
    network = EnsembleMLP(3, [7, 5, 2])
    indices = torch.tensor([[6], [0], [6], [3]])
    torch.testing.assert_close(network(indices), network(one_hot(indices[:, 0], 7).float()))


def test_deep_seas_index_is_its_one_hot_cell_and_fits_in_a_small_buffer():
    grid, index = (gym.make("Explore/DeepSea-v0", size=5, index=flag) for flag in (False, True))
    assert (grid.reset(seed=0)[0].argmax(), index.reset(seed=0)[0]) == (0, 0)
    for action in (0, 1, 1, 0, 1):
        cells, *outcome = grid.step(action)
        cell, *same_outcome = index.step(action)
        assert (cell, same_outcome) == (cells.argmax() if cells.any() else 25, outcome)
    large = gym.make("Explore/DeepSea-v0", size=100, index=True)
    assert ReplayBuffer(600_000, large.observation_space, large.action_space).observations.nbytes < 5e6


def test_deep_sea_10_is_solved_with_no_settings_at_a_hundredth_of_its_rewards():
    env = gym.make("Explore/DeepSea-v0", size=10, index=True)
    model = DQN(env=gym.wrappers.TransformReward(env, lambda reward: reward / 100), seed=0, device="cpu", **thompson())
    model.learn(2_400)
    obs, _ = env.reset()
    for _ in range(10):
        obs, _, _, _, info = env.step(int(model.predict(obs, deterministic=True)[0]))
    assert info["is_success"]
