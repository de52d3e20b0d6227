"""Bonuses for replayed transitions, scored when they are sampled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

Shaping = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class ShapedRewards:
    """Stands at ``buffer.rewards`` while the algorithm trains, and shapes the rewards that it reads.

    Every stock buffer reads ``rewards[slots, envs]``, once for each step of an n-step return. The
    task's rewards are never overwritten, and they are what a pickle holds, even after Ctrl-C.
    """

    def __init__(self, buffer: ReplayBuffer, shape: Shaping) -> None:
        self._buffer = buffer
        self._beneath: Any = buffer.rewards  # the array, or another callback's stand-in
        self._shaping = shape
        self.was_read = False
        buffer.rewards = self  # type: ignore[assignment]

    @classmethod
    def remove(cls, buffer: ReplayBuffer) -> None:
        while isinstance(buffer.rewards, cls):
            buffer.rewards = buffer.rewards._beneath

    def __getitem__(self, index: Any) -> np.ndarray:
        rewards = self._beneath[index]
        if not (isinstance(index, tuple) and len(index) == 2 and all(isinstance(i, np.ndarray) for i in index)):
            return rewards
        self.was_read = True
        slots, envs = (part.ravel() for part in np.broadcast_arrays(*index))
        return self._shaping(rewards.ravel(), slots, envs).reshape(rewards.shape)

    def __setitem__(self, index: Any, value: Any) -> None:
        # A write means that training was interrupted, and collecting has begun without us.
        self.remove(self._buffer)
        self._buffer.rewards[index] = value

    def __getattr__(self, name: str) -> Any:
        return getattr(self._beneath, name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._beneath.__reduce_ex__(protocol)


class EarnedBonuses:
    """An episodic bonus cannot be scored out of order, so it is kept as it was earned, slot by slot."""

    def __init__(self) -> None:
        self._buffer: ReplayBuffer | None = None
        self.bonuses = np.zeros((0, 0), np.float32)

    def store(self, buffer: Any, latest: np.ndarray) -> None:
        """Keep the bonuses, shaped (steps, envs), of the steps that the buffer added last."""
        if buffer is not self._buffer:
            self._buffer, self.bonuses = buffer, np.zeros_like(buffer.dones)
        self.bonuses[np.arange(buffer.pos - len(latest), buffer.pos) % buffer.buffer_size] = latest
