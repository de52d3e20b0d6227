"""Transitions out of a replay buffer laid out as SB3's are."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ..transitions import Transitions
from ..trees import map_arrays


def stored_transitions(buffer: Any, slots: np.ndarray, envs: np.ndarray) -> Transitions:
    """Entries as the env gave them, shaped as ``slots`` and ``envs`` broadcast."""
    if slots.shape != envs.shape:
        slots, envs = np.broadcast_arrays(slots, envs)
    done = buffer.dones[slots, envs] != 0
    timeout = buffer.timeouts[slots, envs] != 0
    valid = slots < buffer.size()  # an n-step window may run past the last entry
    if buffer.optimize_memory_usage:  # which overwrites an episode's last successor with the reset
        next_obs = buffer.observations[(slots + 1) % buffer.buffer_size, envs]
        valid = valid & ~done
    else:
        next_obs = map_arrays(lambda array: array[slots, envs], buffer.next_observations)
    space = buffer.action_space
    action = buffer.actions[slots, envs].reshape(*slots.shape, *space.shape)
    if isinstance(space, spaces.Box):  # which an algorithm stores scaled to [−1, 1]
        action = space.low + 0.5 * (action + 1.0) * (space.high - space.low)
    obs = map_arrays(lambda array: array[slots, envs], buffer.observations)
    reward = np.asarray(buffer.rewards)[slots, envs]
    return Transitions(obs, action, reward, next_obs, done & ~timeout, done & timeout, valid)


def all_transitions(buffer: Any) -> Transitions:
    """Every entry, oldest first and shaped (steps, envs)."""
    steps = buffer.size() - (buffer.full and buffer.optimize_memory_usage)
    slots = np.arange(buffer.pos - steps, buffer.pos) % buffer.buffer_size
    return stored_transitions(buffer, slots[:, None], np.arange(buffer.n_envs))


def require_endings(stored: Transitions) -> None:
    """Without the steps that ended episodes, a model would know of no goal and no death."""
    if (stored.terminated & ~stored.valid).any():
        raise ValueError(
            "the replay buffer has lost the final observations of its episodes, so a model cannot learn how they "
            "end: fill a buffer without optimize_memory_usage"
        )


def stretch_lengths(buffer: Any, slots: np.ndarray, envs: np.ndarray, most: int) -> np.ndarray:
    """The steps from each entry to the end of its episode or the latest entry, both included, up to ``most``."""
    window = (slots[:, None] + np.arange(most - 1)) % buffer.buffer_size
    is_latest = window == (buffer.pos - 1) % buffer.buffer_size
    goes_on = (buffer.dones[window, envs[:, None]] == 0) & ~is_latest
    return 1 + goes_on.cumprod(1).sum(1)
