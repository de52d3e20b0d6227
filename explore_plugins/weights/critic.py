"""A value function for the bonus alone, as in RND (Burda et al. 2019)."""

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import torch
from torch import nn
from torch.nn.functional import mse_loss

from ..data.batch import Batch
from ..nn.layers import mlp
from ..nn.stats import Standardizer
from ..nn.training import BatchSize, BlockTraining, Epochs, LearningRate
from ..options import Share, Widths, about
from ..plugins.context import Context
from ..plugins.seeding import private_randomness
from ..trees import fetched

_VALUE_SCALE = 10.0  # of the network's output, in the bonus's standard deviations
_CLIP = 5.0  # standard deviations of an input
_MANY_INPUTS = 100
_MOST_HASTE = 5  # a factor on the step size
_HISTORY = 2  # inputs that describe the episode so far


class BonusCritic(nn.Module):
    """Estimates the advantage of the intrinsic reward by GAE, so that the agent's critic learns the task alone.

    Unless ``episodic``, a termination leads on to the value of a fresh start, or of going on if that is less. An
    episodic bonus's memory is wiped by dying, which must not be a gain.
    An episodic bonus depends on the episode so far, so the critic also sees its length and its mean bonus.
    """

    start_value: torch.Tensor

    def __init__(
        self,
        context: Context,
        *,
        gamma: Annotated[Share, about("the intrinsic reward's discount")] = 0.99,
        episodic: Annotated[bool, about("whether the intrinsic return stops at a termination")] = False,
        hidden: Widths = (64, 64),
        learning_rate: Annotated[
            LearningRate, about("Adam's step size, and up to 5 times that on few features")
        ] = 1e-3,
        batch_size: BatchSize = 512,
        epochs: Epochs = 4,
    ) -> None:
        super().__init__()
        self.context = context
        self.gamma = gamma
        self.episodic = episodic
        self.units = Standardizer(context.obs_dim + _HISTORY)
        self.bonus_units = Standardizer(1)
        self.network = mlp([context.obs_dim + _HISTORY, *hidden, 1], nn.Tanh)
        self.register_buffer("start_value", torch.zeros(()))
        # Novelty moves with each rollout, so the critic must be quick. A step moves a unit less the fewer its inputs.
        learning_rate *= min(max(_MANY_INPUTS / (context.obs_dim + _HISTORY), 1), _MOST_HASTE)
        self.training_loop = BlockTraining(context, self.network, learning_rate, batch_size, epochs)
        self.history = np.zeros((0, _HISTORY))  # each env's steps and summed bonus in its episode

    @classmethod
    def beside(cls, context: Context, options: dict[str, Any]) -> "BonusCritic":
        """With a generator of its own, so that it changes none of the random numbers of the context's bonus."""
        with private_randomness(context.generator.initial_seed()) as generator:
            return cls(replace(context, generator=generator), **options).to(context.device)

    def forward(
        self, batch: Batch, bonuses: np.ndarray, shaped: np.ndarray, gae_lambda: float, learn: bool, rests: bool = False
    ) -> np.ndarray:
        """The advantages of a rollout's ``shaped`` bonuses, (steps, envs). Then it learns from the rollout.

        While the bonus ``rests``, nobody uses them, and one pass keeps the critic ready.
        """
        given = batch.given
        before, after = self._histories(batch, bonuses)
        if not shaped.any():
            return np.zeros(bonuses.shape)
        states = torch.cat([batch.obs, self.context.tensor(before)], -1)
        next_states = torch.cat([batch.next_obs, self.context.tensor(after)], -1)
        rewards = self.context.tensor(shaped.astype(np.float32))

        def entries(values: torch.Tensor, chosen: np.ndarray = given.valid) -> torch.Tensor:
            if chosen.all():
                return values.flatten(0, 1)
            return values.flatten(0, 1).index_select(0, self.context.tensor(np.flatnonzero(chosen)))

        if learn:
            self.units.update(entries(next_states))
            self.bonus_units.update(entries(rewards)[:, None])
        rewards = rewards / self.bonus_units.scale
        inputs = self.units(states, limit=_CLIP)

        with torch.no_grad():
            values = self._value(inputs)
            next_values = self._value(self.units(next_states, limit=_CLIP))
            starts = given.valid & (before[..., 0] == 0)
            if learn and starts.any():
                self.start_value.copy_(entries(values, starts).mean())
            restart = 0.0 if self.episodic else torch.minimum(self.start_value, next_values)
            next_values = torch.where(batch.terminated, restart, next_values)
            errors, scale = fetched(rewards + self.gamma * next_values - values, self.bonus_units.scale)
        done = (given.terminated | given.truncated) & given.valid
        ends = done | np.roll(given.episode_start & given.valid, -1, 0)
        decay = np.where(given.valid, self.gamma * gae_lambda, 1)  # an entry that is not valid takes no time
        advantages = discounted_sums(errors * given.valid, decay * ~ends) * given.valid

        if learn:
            targets = values + self.context.tensor(advantages.astype(np.float32))
            self._fit(entries(inputs), entries(targets), batch.shape[1], rests)
        return advantages * scale.item()

    def get_extra_state(self) -> dict[str, Any]:
        return {"history": self.history, "generator": self.context.generator.get_state()}

    def set_extra_state(self, state: Any) -> None:
        self.history = state["history"]
        self.context.generator.set_state(state["generator"])

    def _value(self, inputs: torch.Tensor) -> torch.Tensor:
        return _VALUE_SCALE * self.network(inputs)[..., 0]

    def _fit(self, inputs: torch.Tensor, targets: torch.Tensor, envs: int, rests: bool) -> None:
        def loss(rows: torch.Tensor) -> torch.Tensor:
            rows = self.context.tensor(rows)
            return mse_loss(self._value(inputs.index_select(0, rows)), targets.index_select(0, rows))

        self.training_loop(len(inputs), loss, envs, epochs=1 if rests else None)

    def _histories(self, batch: Batch, bonuses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log of the episode's length, and its mean bonus, before and after each step."""
        given = batch.given
        steps, envs = bonuses.shape
        history = self.history
        if len(history) != envs:
            history = np.zeros((envs, _HISTORY))
        history = history.T  # so that the envs lie along the last axis, where NumPy is quick
        gains = np.stack([given.valid, bonuses], 1)
        carries_on = ~((given.terminated | given.truncated) & given.valid)
        unbroken = ~(given.episode_start & given.valid)
        totals = np.empty((2, steps, _HISTORY, envs))
        for step in range(steps):
            totals[0, step] = history * unbroken[step]
            totals[1, step] = totals[0, step] + gains[step]
            history = totals[1, step] * carries_on[step]
        self.history = history.T.copy()
        lengths = totals[:, :, 0]
        sums = totals[:, :, 1]
        before, after = np.stack([np.log1p(lengths), sums / np.maximum(lengths, 1)], -1, dtype=np.float32)
        return before, after


def discounted_sums(values: np.ndarray, carry: np.ndarray) -> np.ndarray:
    """sums[t] = values[t] + carry[t] × sums[t + 1], along the first axis."""
    sums = values.astype(np.float64)
    for step in range(len(sums) - 2, -1, -1):
        sums[step] += carry[step] * sums[step + 1]
    return sums
