"""A small dynamics model, for planning along one path."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from ..nn.layers import mlp
from ..nn.training import minimize
from ..plugins.seeding import private_randomness
from .random_actions import RandomActions

_WIDTH = 64
_UPDATES = 600
_LEARNING_RATE = 1e-2
_MENDING_UPDATES = 30
_MENDING_RATE = 3e-3
_BATCH_SIZE = 128
_MENDED_ROWS = 32  # of a batch
_CANDIDATES = 32  # actions


class Step(NamedTuple):
    state: np.ndarray
    action: Any
    change: np.ndarray  # of the state


class StepModel:
    """Predicts the next state under each of some ``actions``.

    :param steps: to learn from, in which every feature changes
    """

    def __init__(self, steps: list[Step], draws: RandomActions) -> None:
        self._draws = draws
        self.actions = np.unique([draws.draw() for _ in range(_CANDIDATES)], axis=0)
        states, actions, changes = self._columns(steps)
        inputs = torch.cat([states, actions], 1)
        self._mean = inputs.mean(0)
        self._sd = inputs.std(0) + 1e-8
        self._flat_actions = self._flat(self.actions)
        self._usual_change = changes.square().mean(0).sqrt()
        # A feature counts for more the more steps it takes to cross its range: a position for more than a velocity.
        reached = torch.cat([states, states + changes])
        crossing_steps = (reached.amax(0) - reached.amin(0)) / self._usual_change
        self.scales = (2 * crossing_steps / crossing_steps.max()).clamp(max=1) / self._usual_change

        with private_randomness(int(draws.rng.integers(2**31))):
            self._network = mlp([inputs.shape[1], _WIDTH, _WIDTH, states.shape[1]], torch.nn.SiLU)
        self._known = torch.zeros(0, inputs.shape[1] + states.shape[1])  # a row is a state, an action and a change
        self._learn(steps, _UPDATES, _LEARNING_RATE)

    def mend(self, steps: list[Step]) -> None:
        """Learn from steps that did not go as planned, since a planner seeks out a model's errors."""
        self._learn(steps, _MENDING_UPDATES, _MENDING_RATE)

    @torch.no_grad()
    def step(self, states: torch.Tensor, choices: torch.Tensor) -> torch.Tensor:
        """``choices`` are indices of ``actions``, one for each state."""
        return states + self._usual_change * self._predict(torch.cat([states, self._flat_actions[choices]], -1))

    def _learn(self, steps: list[Step], updates: int, learning_rate: float) -> None:
        self._known = torch.cat([self._known, torch.cat(self._columns(steps), 1)])
        first_rows = np.where(np.arange(_BATCH_SIZE) < _MENDED_ROWS, len(self._known) - len(steps), 0)

        def loss() -> torch.Tensor:
            rows = self._draws.rng.integers(first_rows, len(self._known))
            inputs, changes = self._known[rows].tensor_split([len(self._mean)], 1)
            return torch.nn.functional.smooth_l1_loss(self._predict(inputs), changes / self._usual_change, beta=0.1)

        minimize(torch.optim.Adam(self._network.parameters(), learning_rate, fused=True), loss, updates)

    def _predict(self, inputs: torch.Tensor) -> torch.Tensor:
        return self._network((inputs - self._mean) / self._sd)

    def _columns(self, steps: list[Step]) -> tuple[torch.Tensor, ...]:
        states, actions, changes = zip(*steps, strict=True)
        return float_tensor(states), self._flat(actions), float_tensor(changes)

    def _flat(self, actions: Any) -> torch.Tensor:
        return float_tensor([spaces.flatten(self._draws.space, action) for action in actions])


def float_tensor(rows: Any) -> torch.Tensor:
    return torch.as_tensor(np.asarray(rows, np.float32))
