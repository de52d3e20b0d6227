"""How rare a goal is among those that the agent has achieved."""

import numpy as np

_NEIGHBOURS = 10


def goal_scale(achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
    """Each feature's spread over both kinds of goal. Distances are measured in it, and so have no units."""
    spread = np.concatenate([_flat(achieved), _flat(desired)]).std(axis=0)
    return np.where(spread > 0, spread, 1.0)


def distances(goal: np.ndarray, others: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """From one goal to each of the others."""
    differences = (_flat(others) - np.ravel(goal)) / scale
    return np.sqrt(np.einsum("ij,ij->i", differences, differences))


def rarity(goals: np.ndarray, crowd: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Each goal's mean distance to its nearest neighbours. Unlike a kernel density, this needs no bandwidth."""
    centre = _flat(crowd[:1])  # since large numbers would swamp their differences below
    first = (_flat(goals) - centre) / scale
    second = (_flat(crowd) - centre) / scale
    squares = np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T  # (goals, crowd)
    count = min(_NEIGHBOURS, len(crowd))
    nearest = np.partition(squares, count - 1, axis=1)[:, :count]
    return np.sqrt(nearest.clip(min=0)).mean(axis=1)


def _flat(goals: np.ndarray) -> np.ndarray:
    return goals.reshape(len(goals), -1).astype(np.float64)
