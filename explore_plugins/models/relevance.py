"""The features that a model cannot predict, and need not."""

from collections.abc import Callable

import torch

from .base import DynamicsModel, transitions_in

_UNPREDICTABLE = 0.7  # the share of a feature's variance that is missed
_RELEVANT = 0.1  # the share of something else's variance that a feature accounts for
_ROWS = 256


def irrelevant_noise(
    errors: torch.Tensor, dynamics: DynamicsModel, outcomes_of: Callable[[torch.Tensor, torch.Tensor], torch.Tensor]
) -> torch.Tensor:
    """Which features cannot be predicted, and bear neither on those that can, nor on the reward or the ending.

    A feature's bearing is how far the model's predictions move when its values are swapped between transitions.

    :param errors: each feature's on held-out transitions, as a share of the variance of its target
    :param dynamics: a fitted model
    :param outcomes_of: the rewards and endings, (n, 2), of flat obs and next_obs
    """
    varies = dynamics.y_spread > 0
    # Half the variance of white noise's change is explained by undoing the last value, so its value is judged too.
    errors_in_value = errors * (dynamics.y_spread / dynamics.units.scale[: dynamics.y_dim]).square()
    is_noise = varies & (errors.maximum(errors_in_value) > _UNPREDICTABLE)
    is_predicted = varies & ~is_noise
    is_irrelevant = torch.zeros_like(is_noise)
    if not (is_noise.any() and is_predicted.any()):
        return is_irrelevant

    rows = dynamics.pool.rows
    obs, action, next_obs = transitions_in(rows[:: len(rows) // _ROWS + 1], dynamics)
    predict = dynamics.mean_function()
    changes = predict(dynamics.inputs(obs, action))[:, is_predicted]
    outcomes = outcomes_of(obs, next_obs)
    for feature in is_noise.nonzero()[:, 0].tolist():
        swapped_obs = _swapped(obs, feature)
        swapped_changes = predict(dynamics.inputs(swapped_obs, action))[:, is_predicted]
        swapped_outcomes = outcomes_of(swapped_obs, _swapped(next_obs, feature))
        moves_a_change = _variance_between(changes, swapped_changes) > _RELEVANT  # they are standardised
        moves_an_outcome = _variance_between(outcomes, swapped_outcomes) > _RELEVANT * outcomes.var(0, correction=0)
        is_irrelevant[feature] = ~(moves_a_change.any() | moves_an_outcome.any())
    return is_irrelevant


def _swapped(rows: torch.Tensor, feature: int) -> torch.Tensor:
    swapped = rows.clone()
    swapped[:, feature] = rows[:, feature].roll(len(rows) // 2)
    return swapped


def _variance_between(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """Of each column, from two independent draws of it."""
    return (first - second).square().mean(0) / 2
