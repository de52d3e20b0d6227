"""The features that a model cannot predict, and need not."""

from collections.abc import Callable

import torch

from .base import DynamicsModel

Outcomes = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # flat obs and next_obs -> (n, 2) rewards and endings

_UNPREDICTABLE = 0.7  # the share of a feature's variance that is missed
_RELEVANT = 0.1  # the share of something else's variance that a feature accounts for
_ROWS = 256


def irrelevant_noise(errors: torch.Tensor, dynamics: DynamicsModel, outcomes: Outcomes) -> torch.Tensor:
    """Which features cannot be predicted, and bear neither on those that can, nor on the reward or the ending.

    A feature's bearing is how far the model's predictions move when its values are swapped between transitions.

    :param errors: each feature's on held-out transitions, as a share of the variance of its target
    :param dynamics: a fitted model
    :param outcomes: of some transitions
    """
    varies = dynamics.y_spread > 0
    # Half the variance of white noise's change is explained by undoing the last value, so its value is judged too.
    errors_in_value = errors * (dynamics.y_spread / dynamics.units.scale[: dynamics.y_dim]).square()
    is_noise = varies & (errors.maximum(errors_in_value) > _UNPREDICTABLE)
    is_predicted = varies & ~is_noise
    irrelevant = torch.zeros_like(is_noise)
    if not (is_noise.any() and is_predicted.any()):
        return irrelevant

    spread_out = slice(None, None, len(dynamics.pool.rows) // _ROWS + 1)
    obs, action, _ = dynamics.pool.rows[spread_out].split(
        [dynamics.y_dim, dynamics.context.action_dim, dynamics.y_dim], -1
    )
    next_obs = dynamics.successor(obs, dynamics.data(spread_out)[1])
    mean = dynamics.mean_function()
    changes = mean(dynamics.inputs(obs, action))[:, is_predicted]
    results = outcomes(obs, next_obs)
    for feature in is_noise.nonzero()[:, 0].tolist():
        swapped_obs = _swapped(obs, feature)
        swapped_changes = mean(dynamics.inputs(swapped_obs, action))[:, is_predicted]
        swapped_results = outcomes(swapped_obs, _swapped(next_obs, feature))
        # Two independent values differ by twice their variance, and that of a standardised change is 1.
        moves_changes = (swapped_changes - changes).square().mean(0) > 2 * _RELEVANT
        moves_results = (swapped_results - results).square().mean(0) > 2 * _RELEVANT * results.var(0, correction=0)
        irrelevant[feature] = ~(moves_changes.any() | moves_results.any())
    return irrelevant


def _swapped(rows: torch.Tensor, feature: int) -> torch.Tensor:
    swapped = rows.clone()
    swapped[:, feature] = rows[:, feature].roll(len(rows) // 2)
    return swapped
