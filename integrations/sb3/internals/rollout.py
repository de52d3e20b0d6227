"""A rollout buffer's advantages, as bonus callbacks correct them."""

from weakref import WeakKeyDictionary

import numpy as np
from stable_baselines3.common.buffers import RolloutBuffer

from explore_plugins.weights.critic import discounted_sums


class CorrectedRollout:
    """Keeps the task's part of the advantages apart from the bonuses', so that several callbacks compose.

    GAE is linear in the reward, so an extra reward's own advantage can be added afterwards. Computing GAE
    afresh would need the last values, which RecurrentPPO and MaskablePPO do not pass on.
    """

    def __init__(self, buffer: RolloutBuffer) -> None:
        self.task = buffer.advantages.astype(np.float64)
        self._task_factor = 1.0  # on its advantages
        self._extrinsic_weight = 1.0  # on its rewards
        self._bonuses = np.zeros_like(self.task)

    @classmethod
    def of(cls, buffer: RolloutBuffer) -> "CorrectedRollout":
        if buffer not in _UNDER_WAY:
            _UNDER_WAY[buffer] = cls(buffer)
        return _UNDER_WAY[buffer]

    @staticmethod
    def forget(buffer: RolloutBuffer) -> None:
        """Call when a new rollout starts."""
        _UNDER_WAY.pop(buffer, None)

    def weigh_task(self, buffer: RolloutBuffer, weight: float, rewards: np.ndarray, done: np.ndarray) -> None:
        """``rewards`` are the env's, before any callback's weight."""
        self.task += _add_rewards(buffer, self._extrinsic_weight * (weight - 1) * rewards, done)
        self._extrinsic_weight *= weight

    def add_rewards(self, buffer: RolloutBuffer, bonuses: np.ndarray, done: np.ndarray) -> np.ndarray:
        """As if the env had paid them. Returns their advantages."""
        advantages = _add_rewards(buffer, bonuses, done)
        self.add_advantages(buffer, 1.0, advantages)
        return advantages

    def add_advantages(self, buffer: RolloutBuffer, task_factor: float, advantages: np.ndarray) -> None:
        """The rewards and returns stay as they are, so the agent's critic learns nothing of this bonus."""
        self._task_factor *= task_factor
        self._bonuses += advantages
        buffer.advantages[:] = self._task_factor * self.task + self._bonuses


_UNDER_WAY: WeakKeyDictionary[RolloutBuffer, CorrectedRollout] = WeakKeyDictionary()


def _add_rewards(buffer: RolloutBuffer, extra: np.ndarray, done: np.ndarray) -> np.ndarray:
    advantages = discounted_sums(extra, buffer.gamma * buffer.gae_lambda * ~done)
    buffer.rewards += extra
    buffer.returns += advantages
    return advantages
