"""gSDE's noise, which SB3 redraws only while it collects a rollout."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


def redraw_noise(algorithm: Any, rows: int) -> None:
    if algorithm.use_sde:
        actor_of(algorithm).reset_noise(rows)


@contextmanager
def fresh_noise(algorithm: Any, rows: int) -> Iterator[None]:
    """Inside, each row has noise of its own. The real episodes then go on with theirs."""
    if not algorithm.use_sde:
        yield
        return
    distribution = actor_of(algorithm).action_dist
    held = distribution.exploration_mat, distribution.exploration_matrices
    redraw_noise(algorithm, rows)
    try:
        yield
    finally:
        distribution.exploration_mat, distribution.exploration_matrices = held


def actor_of(algorithm: Any) -> Any:
    return getattr(algorithm.policy, "actor", algorithm.policy)
