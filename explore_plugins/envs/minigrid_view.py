"""MiniGrid's mazes, seen as a flat vector that any policy takes."""

from typing import Any

import gymnasium as gym
import numpy as np

CELLS = 7 * 7
CODES = 20  # of a cell: 11 objects, 6 colours and 3 states
_OFFSETS = np.arange(CELLS)[:, None] * CODES + [0, 11, 17]


def one_hot_view(task: str = "MultiRoom-N4-S5-v0") -> gym.Env:
    """``MiniGrid-<task>``, observed as the agent's own 7 × 7 view with each code one-hot."""
    space = gym.spaces.Box(0, 1, (CELLS * CODES,))
    return gym.wrappers.TransformObservation(gym.make(f"minigrid:MiniGrid-{task}"), _one_hot, space)


def _one_hot(obs: dict[str, Any]) -> np.ndarray:
    features = np.zeros(CELLS * CODES, np.float32)
    features[obs["image"].reshape(CELLS, 3) + _OFFSETS] = 1
    return features
