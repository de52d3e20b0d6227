"""Following a path by planning with a model of the steps near it."""

import numpy as np
import torch

from .step_model import StepModel, float_tensor

_STRAYING_COST = 2.0  # for each unit of distance from the path, in units of progress along it
_STRIDE = 3  # steps, over which the path's length is measured, so that its jitter does not count as progress
_BEHIND = 5  # steps of the path before the present place, among which the next place is looked for
_AHEAD = 8  # horizons after it
_ROWS = 256  # states that are planned from at once


class Follower:
    """Takes the action that, if it is held, gets furthest along a path while staying near it.

    A *place* is the step of the path that a state has got to.

    :param path: (steps + 1, features)
    :param horizon: the steps for which it imagines each action held
    :param overshoots: whether to aim beyond the path's end, which may only just touch a goal
    """

    def __init__(self, model: StepModel, path: np.ndarray, horizon: int, overshoots: bool) -> None:
        self.model = model
        self.horizon = horizon
        self.path = float_tensor(path)
        points = self.path * model.scales
        if overshoots:
            last_move = (points[-1] - points[-1 - _STRIDE]) / _STRIDE
            points = torch.cat([points, points[-1] + last_move * torch.arange(1, horizon + 1)[:, None]])
        earlier = (torch.arange(len(points)) - _STRIDE).clamp(min=0)
        self._points = points
        self._progress = (points - points[earlier]).norm(dim=1).cumsum(0) / _STRIDE
        self._window = torch.arange(-_BEHIND, _AHEAD * horizon)
        # A place beyond the horizon may lie behind a wall, so it counts only for a state that is close to it.
        self._straying_costs = _STRAYING_COST * (self._window / horizon).clamp(min=1)

    def locate(self, state: np.ndarray, place: int) -> tuple[int, float]:
        """The place of a state that follows one at ``place``, and its worth."""
        worth, places = self._worth(float_tensor(state)[None, None], torch.tensor([place]))
        return int(places), float(worth)

    def act(self, state: np.ndarray, place: int) -> np.ndarray:
        return self._best_actions(float_tensor(state)[None], torch.tensor([place]))[0]

    def corrections(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """For each step of the path, a state to which a slip from it might lead, and what to do there."""
        steps = len(self.path) - 1
        slips = torch.as_tensor(rng.integers(2 * self.horizon, size=steps))  # how long each lasts
        choices = torch.as_tensor(rng.integers(len(self.model.actions), size=steps))
        places = torch.arange(steps)
        states = self.path[places]
        for step in range(int(slips.max())):
            states = torch.where(slips[:, None] > step, self.model.step(states, choices), states)
        parts = zip(states.split(_ROWS), places.split(_ROWS), strict=True)
        return states.numpy(), np.concatenate([self._best_actions(*part) for part in parts])

    def _best_actions(self, states: torch.Tensor, places: torch.Tensor) -> np.ndarray:
        choices = torch.arange(len(self.model.actions)).expand(len(states), -1)
        states = states[:, None].expand(-1, choices.shape[1], -1)  # (n, actions, features)
        visited = []
        for _ in range(self.horizon):
            states = self.model.step(states, choices)
            visited.append(states)
        worth, _ = self._worth(torch.cat(visited, 1), places)
        best = worth.view(len(states), self.horizon, -1).mean(1).argmax(1)
        return self.model.actions[best.numpy()]

    def _worth(self, states: torch.Tensor, places: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The progress of (n, m, features) states less their straying, and the places at which that is highest."""
        near = (places[:, None] + self._window).clamp(0, len(self._points) - 1)
        origins = self._points[places, None]  # so that a feature far from 0 loses no precision
        distances = torch.cdist(states * self.model.scales - origins, self._points[near] - origins)
        worth, index = (self._progress[near][:, None] - self._straying_costs * distances).max(-1)
        return worth, near.gather(1, index)
