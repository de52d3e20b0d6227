"""An episode that goes to a goal which the agent has achieved before."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from explore_plugins.go_explore.random_actions import RandomActions

from .density import distances

_CLOSE = 0.1  # of the goals' spread


@dataclass
class Trip:
    """The agent follows the trail of the episode that achieved the goal, since it learns near goals before far ones.

    Where it is stuck, it takes a random action for a while. At the trail's end it goes on to the task's goal, or else
    explores at random.
    """

    trail: np.ndarray  # the achieved goals that are still ahead. The last is the destination
    scale: np.ndarray
    stride: int  # steps: how far ahead the waypoint lies, how long the agent may stall, and the longest random action
    leads_to_task: bool
    has_arrived: bool = False
    stalled_for: int = 0
    random_action: Any = None
    random_for: int = 0

    def goal(self, task_goal: np.ndarray) -> np.ndarray:
        """The one that the policy is shown."""
        if self.has_arrived:
            return task_goal
        return self.trail[self._waypoint]

    def advance(self, achieved: np.ndarray, reached_waypoint: bool, actions: RandomActions) -> None:
        """After a step."""
        if not self.has_arrived:
            self._follow_trail(achieved, reached_waypoint)
        if self.random_for > 1:
            self.random_for -= 1
            return
        self.random_action = None
        self.random_for = 0
        is_at_edge = self.has_arrived and not self.leads_to_task
        if is_at_edge or self.stalled_for >= self.stride:
            self.random_action = actions.draw()
            self.random_for = int(actions.rng.integers(1, self.stride + 1))
            self.stalled_for = -self.random_for

    @property
    def _waypoint(self) -> int:
        return min(self.stride, len(self.trail) - 1)

    def _follow_trail(self, achieved: np.ndarray, reached_waypoint: bool) -> None:
        gaps = distances(achieved, self.trail, self.scale)
        position = np.flatnonzero(gaps <= gaps.min() + _CLOSE)[-1]  # the last, which skips the trail's loops
        if reached_waypoint:
            position = max(position, self._waypoint)
        reached_destination = reached_waypoint and self._waypoint == len(self.trail) - 1
        self.has_arrived = bool(reached_destination or gaps[-1] <= _CLOSE)
        self.trail = self.trail[position:]
        if position or self.has_arrived:
            self.stalled_for = 0
        else:
            self.stalled_for += 1
