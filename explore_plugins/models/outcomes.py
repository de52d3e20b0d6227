"""The reward and the end of an episode, as functions of (obs, action, next_obs): learned, or given."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from ..data.batch import Batch
from ..nn.layers import mlp
from ..nn.pool import Pool
from ..nn.stats import Standardizer
from ..nn.training import minimize
from ..plugins.context import Context
from .limits import Limits

Outcome = Callable[[torch.Tensor, Any, torch.Tensor], Any]  # of (obs, action, next_obs), each with n rows
_BATCH = 256
_LEARNING_RATE = 1e-2
_CHUNK = 8_192  # rows at a time
_MOST_STRETCH = 3.0  # beyond which a feature had hardly varied, and its weights are not worth keeping
_RARE = 3.0  # standard deviations from the mean reward


class Outcomes(nn.Module):
    """One small network serves beside every dynamics model.

    It sees the successor, so that the reward and the ending of an imagined step agree with where it led.
    It judges endings only if limits on single features cannot explain them all.
    """

    def __init__(self, context: Context, pool_size: int, limits: bool) -> None:
        super().__init__()
        self.has_limits = limits
        self.context = context
        self.inputs = 2 * context.obs_dim + context.action_dim
        self.pool = Pool(pool_size, self.inputs + 2)  # inputs | reward | terminated
        self.units = Standardizer(self.inputs + 2)
        self.network = mlp([self.inputs, 64, 64, 2], nn.SiLU)
        self.to(context.device)
        self.optimizer = torch.optim.Adam(self.parameters(), _LEARNING_RATE, fused=True)
        self._limits: Limits | None = None  # which follow from the pool

    def add(self, batch: Batch, held_out: torch.Tensor, keep: bool) -> None:
        """An ending or a rare reward is too precious to hold out, so it is learned from even if it is marked so."""
        if not len(batch.obs):
            return
        rows = torch.cat([batch.packed(), batch.terminated[..., None]], -1)[:, 0]
        self._update_units(rows)
        rows = rows[~held_out | self._is_precious(rows)]
        if keep:
            self.pool.keep(rows)
        else:
            self.pool.add(rows)
        self._limits = None

    def learn(self, steps: int) -> dict[str, float]:
        misses = self._misses()
        self.optimizer.param_groups[0]["lr"] = self._learning_rate(misses)
        minibatches = self._minibatches(misses)
        return {"outcome_loss": minimize(self.optimizer, lambda: self._loss(*next(minibatches)), steps)}

    def plausible(self, rewards: torch.Tensor) -> torch.Tensor:
        """Within a standard deviation of the range in the data. Beyond a sharp edge, a network overshoots by far."""
        lowest, highest = self.pool.rows[:, -2].aminmax()
        return rewards.clamp(lowest - self.units.spread[-2], highest + self.units.spread[-2])

    def reward_error(self, held_out: torch.Tensor) -> float:
        """The share of the reward's variance that is missed, on these rows of inputs | reward.

        Rare rewards are judged on the pool, so that it does not matter whether one fell among the few rows.
        """
        common = held_out[~self._is_rare(held_out[:, -1])]
        rare = self.pool.rows[self._is_rare(self.pool.rows[:, -2]), :-1]
        return self._squared_misses(common) / len(held_out) + self._squared_misses(rare) / len(self.pool.rows)

    def _squared_misses(self, rows: torch.Tensor) -> float:
        scaled = self.units(rows, slice(-1))
        return float((self.network(scaled[:, :-1])[:, 0] - scaled[:, -1]).square().sum() * self.has_varied)

    def _is_rare(self, rewards: torch.Tensor) -> torch.Tensor:
        return (rewards - self.units.mean[-2]).abs() > _RARE * self.units.scale[-2]

    def _is_precious(self, rows: torch.Tensor) -> torch.Tensor:
        return (rows[:, -1] > 0) | self._is_rare(rows[:, -2])

    def forward(
        self, obs: torch.Tensor, action: torch.Tensor, next_obs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The expected reward, and whether an ending is more likely than not."""
        reward, ending = self._outputs(obs, action, next_obs)
        return reward * self.units.spread[-2] + self.units.mean[-2], self._ends(next_obs, ending)

    def survival(self, obs: torch.Tensor, action: torch.Tensor, next_obs: torch.Tensor) -> torch.Tensor:
        """The chance that the episode goes on. Unlike the flag, it has a gradient."""
        _, ending = self._outputs(obs, action, next_obs)
        return (-ending).sigmoid()

    @property
    def has_endings(self) -> bool:
        return bool(self.units.mean[-1] > 0)

    @property
    def has_varied(self) -> bool:
        """Whether the reward has."""
        return bool(self.units.spread[-2] > 0)

    def endings(self) -> tuple[torch.Tensor, ...]:
        """obs, action and next_obs of the transitions that ended an episode."""
        rows = self.pool.rows[self.pool.rows[:, -1] > 0, : self.inputs]
        return rows.split([self.context.obs_dim, self.context.action_dim, self.context.obs_dim], 1)

    def _outputs(self, obs: torch.Tensor, action: torch.Tensor, next_obs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return self.network(self.units(torch.cat([obs, action, next_obs], -1), slice(-2))).unbind(-1)

    def _ends(self, next_obs: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        is_likely = (logits > 0) & (self.units.mean[-1] > 0)
        if not self.has_limits:
            return is_likely
        limits = self._fitted_limits()
        if limits.explain_all:
            return limits.passed(next_obs)
        return limits.passed(next_obs) | is_likely

    def _fitted_limits(self) -> Limits:
        if self._limits is None:
            rows = self.pool.rows
            self._limits = Limits.fit(rows[:, self.inputs - self.context.obs_dim : self.inputs], rows[:, -1] > 0)
        return self._limits

    def _load_from_state_dict(self, *args: Any) -> None:
        self._limits = None
        super()._load_from_state_dict(*args)

    @torch.no_grad()
    def _update_units(self, rows: torch.Tensor) -> None:
        """The outer layers make up for the new units, so that no prediction changes (van Hasselt et al. 2016)."""
        units = self.units
        had_units = bool(units.count)
        mean, scale, spread = units.mean.clone(), units.scale.clone(), units.spread.clone()
        units.update(rows)
        if not had_units:
            return
        first: Any = self.network[0]
        first.weight *= (units.scale / scale)[:-2].clamp(max=_MOST_STRETCH)
        first.bias += first.weight @ ((units.mean - mean) / units.scale)[:-2]
        last: Any = self.network[-1]
        last.weight[0] *= spread[-2] / units.scale[-2]
        last.bias[0] = (last.bias[0] * spread[-2] + mean[-2] - units.mean[-2]) / units.scale[-2]

    @torch.no_grad()
    def _misses(self) -> torch.Tensor:
        """How far off each row of the pool is, in standard deviations of the reward and of the ending."""
        misses = []
        for rows in self.pool.rows.split(_CHUNK):
            scaled = self.units(rows)
            reward, ending = self.network(scaled[:, :-2]).unbind(-1)
            ending_miss = (ending.sigmoid() - rows[:, -1]) / self.units.scale[-1]
            misses.append(torch.hypot(reward - scaled[:, -2], ending_miss))
        return torch.cat(misses)

    def _learning_rate(self, misses: torch.Tensor) -> float:
        """Large steps blur the sharp edge of a goal. So they shrink where rare rewards matter and are learned."""
        rewards = self.pool.rows[:, -2]
        variances = (rewards - self.units.mean[-2]).square()
        rare_share = float(_shares(variances)[self._is_rare(rewards)].sum())
        missed_share = float(misses.square().mean())
        return _LEARNING_RATE * min(1, max(0.1, 1 - rare_share, missed_share))

    def _minibatches(self, misses: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Rows with their importance weights.

        Even sampling would leave a rare reward, and the steps just short of it, out of most minibatches. So a quarter
        of the draws go to precious rows, and a quarter by the size of the miss. The weights undo that bias.
        """
        rows = self.pool.rows
        precious = self._is_precious(rows).cpu().double()
        period = max(25, len(rows) // 1_000)  # so that measuring the misses costs no more than training
        while True:
            chances = 2 / len(rows) + _shares(precious) + _shares(misses.cpu().double())
            cumulative = chances.cumsum(0)
            for _ in range(period):
                uniform = torch.rand(_BATCH, dtype=torch.float64, generator=self.context.generator)
                index = torch.searchsorted(cumulative, uniform * cumulative[-1])
                weights = cumulative[-1] / (len(rows) * chances[index])
                yield rows[index.to(rows.device)], weights.to(rows)
            misses = self._misses()

    def _loss(self, rows: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
        scaled = self.units(rows)
        reward, ending = self.network(scaled[:, :-2]).unbind(-1)
        reward_loss = (weights * (reward - scaled[:, -2]).square()).mean()
        return reward_loss + binary_cross_entropy_with_logits(ending, rows[:, -1], weights)


def given_outcome(name: str, function: Outcome, obs: torch.Tensor, action: Any, next_obs: torch.Tensor) -> torch.Tensor:
    """The answer of a user's function, checked."""
    values = torch.as_tensor(function(obs, action, next_obs), device=obs.device)
    if values.shape != (len(obs),):
        raise ValueError(f"{name}= must return shape (n,) = ({len(obs)},), not {tuple(values.shape)}")
    if values.isnan().any():
        raise ValueError(f"{name}= gave NaN for next_obs {next_obs[values.isnan()][0].tolist()}")
    return values


def _shares(values: torch.Tensor) -> torch.Tensor:
    """They add up to 1, unless all are 0."""
    return (values / values.sum()).nan_to_num(0)
