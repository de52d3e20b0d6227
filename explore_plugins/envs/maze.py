"""Can the agent find the far end of a maze that it has never met, beside noise and deadly walls?"""

import math
from typing import Annotated, Any, Literal

import gymnasium as gym
import numpy as np
from pydantic import Field

from ..options import Fraction, checked
from .rendering import refuse_to_render

Block = tuple[int, int]
Dynamics = Literal["velocity", "force", "car"]

SIDE = 15  # blocks, the outer walls among them
START = (1, 1)
_DIRECTIONS = ((1, 0), (0, 1), (-1, 0), (0, -1))
DRAG = 0.25  # the share of its velocity that a pushed point loses in a step
_TURN = 0.6  # radians in a step, at most


class Maze(gym.Env):
    """A point in corridors that are one block wide. Entering the goal's block rewards 1, and ends the episode.

    :param layout: the seed of the corridors and the goal, which are the same in every episode
    :param distance: the blocks between the start and the goal
    :param stride: the most that the point moves in a step, along each axis, in blocks
    :param dynamics: an action is the ``"velocity"``, a ``"force"``, or the speed and the turn of a ``"car"``. The
        observation is the position, with the velocity under a force, and the cosine and sine of a car's heading
    :param discrete: whether there are four actions, the ends of the two axes
    :param noise_features: how many N(0, 1) features follow those
    :param noise_memory: their correlation from one step to the next
    :param deadly: whether touching a wall ends the episode
    :param easy_reward: paid once an episode, on entering the block after the start
    """

    def __init__(
        self,
        layout: int = 0,
        distance: int = 12,
        stride: float = 0.25,
        dynamics: Dynamics = "velocity",
        discrete: bool = False,
        noise_features: int = 0,
        noise_memory: float = 0.0,
        deadly: bool = False,
        easy_reward: float = 0.0,
        render_mode: str | None = None,
    ) -> None:
        refuse_to_render(render_mode)
        distance = checked("distance", Annotated[int, Field(ge=2, le=24)], distance)
        self.stride = checked("stride", Annotated[float, Field(gt=0, lt=1)], stride)
        self.dynamics = checked("dynamics", Dynamics, dynamics)
        self.noise_features = checked("noise_features", Annotated[int, Field(ge=0, le=1_000)], noise_features)
        self.noise_memory = checked("noise_memory", Fraction, noise_memory)
        self.easy_reward = checked("easy_reward", Fraction, easy_reward)
        self.deadly = deadly
        self.discrete = discrete

        rng = np.random.default_rng(layout)
        self.distances = _corridors(rng)  # each open block's, from the start
        candidates = [block for block, own in self.distances.items() if own == distance]
        self.goal = candidates[rng.integers(len(candidates))]

        features = 2 if dynamics == "velocity" else 4
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (features + noise_features,))
        self.action_space = gym.spaces.Discrete(len(_DIRECTIONS)) if discrete else gym.spaces.Box(-1, 1, (2,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.x, self.y = (START + self.np_random.uniform(0.4, 0.6, 2)).tolist()
        self.velocity = (0.0, 0.0)
        self.heading = math.pi / 4
        self.unpaid = self.easy_reward
        self.noise = self.np_random.standard_normal(self.noise_features)
        return self._observe(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self.discrete:
            self._steer(*_DIRECTIONS[int(action)])
        else:
            self._steer(*(min(max(float(part), -1.0), 1.0) for part in action))
        hit_wall = self._move()
        block = int(self.x), int(self.y)
        arrived = block == self.goal
        reward = float(arrived)
        if block != START:
            reward += self.unpaid
            self.unpaid = 0.0
        return self._observe(), reward, arrived or (hit_wall and self.deadly), False, {}

    def _steer(self, first: float, second: float) -> None:
        if self.dynamics == "velocity":
            self.velocity = (first, second)
        elif self.dynamics == "force":
            along_x, along_y = self.velocity
            self.velocity = (along_x + DRAG * (first - along_x), along_y + DRAG * (second - along_y))
        else:
            self.heading += _TURN * second
            self.velocity = (first * math.cos(self.heading), first * math.sin(self.heading))

    def _move(self) -> bool:
        """Along each axis in turn, so that the point slides along a wall. Returns whether it touched one."""
        along_x, along_y = self.velocity
        hit_wall = False
        if (int(self.x + self.stride * along_x), int(self.y)) in self.distances:
            self.x += self.stride * along_x
        else:
            along_x = 0.0
            hit_wall = True
        if (int(self.x), int(self.y + self.stride * along_y)) in self.distances:
            self.y += self.stride * along_y
        else:
            along_y = 0.0
            hit_wall = True
        self.velocity = (along_x, along_y)
        return hit_wall

    def _observe(self) -> np.ndarray:
        features = [self.x, self.y]
        if self.dynamics == "force":
            features += self.velocity
        elif self.dynamics == "car":
            features += [math.cos(self.heading), math.sin(self.heading)]
        if self.noise_features:
            fresh = self.np_random.standard_normal(self.noise_features)
            self.noise = self.noise_memory * self.noise + math.sqrt(1 - self.noise_memory**2) * fresh
            features += self.noise.tolist()
        return np.array(features, np.float32)


def _corridors(rng: np.random.Generator) -> dict[Block, int]:
    """The open blocks of a maze without loops, carved depth first, with their distances from the start."""
    distances = {START: 0}
    path = [START]
    while path:
        x, y = path[-1]
        ways = [
            (dx, dy)
            for dx, dy in _DIRECTIONS
            if 0 < x + 2 * dx < SIDE and 0 < y + 2 * dy < SIDE and (x + 2 * dx, y + 2 * dy) not in distances
        ]
        if not ways:
            path.pop()
            continue
        dx, dy = ways[rng.integers(len(ways))]
        distances[x + dx, y + dy] = distances[x, y] + 1
        distances[x + 2 * dx, y + 2 * dy] = distances[x, y] + 2
        path.append((x + 2 * dx, y + 2 * dy))
    return distances
