"""What a bonus callback knows of each slot of a replay buffer, beyond what the buffer holds."""

from itertools import count
from typing import Any

import numpy as np
from gymnasium.vector.utils import create_empty_array
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer

from explore_plugins.data.replay_buffers import stored_transitions
from explore_plugins.data.spaces import leaves
from explore_plugins.transitions import Transitions
from explore_plugins.trees import arrays_in, map_arrays

_STOCK = (ReplayBuffer, DictReplayBuffer, NStepReplayBuffer, HerReplayBuffer)
_TRIALS = 64  # rollouts in which a subclass must give back what it was given
_SAMPLED = 32  # numbers of each array, in a fingerprint
_MIXERS = np.random.default_rng(0).uniform(1, 2, 2 * _SAMPLED)


class SlotNotes:
    """Each slot's bonus as it was earned, and what kind of ending it was, if any.

    The notes are plain arrays on the buffer, under the bonus's ``name``, so they are saved and loaded with it.
    A ``learn()`` without the callback may overwrite a slot, so a note holds only while the slot's fingerprint does.
    """

    notes_every_step = False

    def __init__(self, buffer: Any, observation_space: Any, name: str) -> None:
        self.buffer = buffer
        self.readable = True  # whether the transitions can be read back, to be scored afresh
        self._space = observation_space
        self.is_stock = type(buffer) in _STOCK  # so that they always can
        self._trials = 0 if self.is_stock else _TRIALS
        self._kept = vars(buffer).setdefault("bonus_notes", {}).setdefault(name, {})
        self._earned = self._array("earned", np.float32, 2)  # before the weight, and after
        self._time_limits = self._array("time_limits", bool)
        self._lost_lives = self._array("lost_lives", bool)
        self._lacking = self._array("lacks_next_obs", bool)
        self._fingerprints = self._array("fingerprints", np.float64)

    def add(self, latest: Transitions, earned: np.ndarray) -> None:
        """Note the steps that the buffer added last. ``earned`` is (steps, envs, 2): before the weight, and after."""
        buffer = self.buffer
        steps = np.arange(buffer.pos - len(earned), buffer.pos)[-buffer.buffer_size :]
        latest = latest[len(earned) - len(steps) :]
        slots, envs = np.broadcast_arrays(steps[:, None] % buffer.buffer_size, np.arange(buffer.n_envs))
        self._note_transitions(latest, slots, envs)
        self._earned[slots, envs] = earned[len(earned) - len(steps) :]
        self._time_limits[slots, envs] = latest.truncated
        self._lost_lives[slots, envs] = (buffer.dones[slots, envs] != 0) & ~(latest.terminated | latest.truncated)
        self._lacking[slots, envs] = latest.lacks_next_obs
        self._fingerprints[slots, envs] = self._fingerprint(slots.ravel(), envs.ravel()).reshape(slots.shape)

    def add_unscored(self, latest: Transitions) -> None:
        """``add`` for steps that will be scored afresh, of which only the endings need a note."""
        steps, envs = latest.reward.shape
        slots = np.arange(self.buffer.pos - steps, self.buffer.pos) % self.buffer.buffer_size
        if self.notes_every_step or np.count_nonzero(self.buffer.dones[slots]):
            self.add(latest, np.zeros((steps, envs, 2)))
        else:
            self._fingerprints[slots] = 0

    def earned(self, slots: np.ndarray, envs: np.ndarray, weighted: bool) -> tuple[np.ndarray, np.ndarray]:
        """The bonuses as they were earned, and which of them count."""
        return self._earned[slots, envs, int(weighted)], self._current(slots, envs) & ~self._lacking[slots, envs]

    def terminated(self, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        buffer = self.buffer
        time_limits = buffer.timeouts[slots, envs] != 0
        if not buffer.handle_timeout_termination:
            time_limits = self._noted(self._time_limits, slots, envs)
        return (buffer.dones[slots, envs] != 0) & ~time_limits & ~self._noted(self._lost_lives, slots, envs)

    def transitions(self, slots: np.ndarray, envs: np.ndarray) -> Transitions:
        """Shaped (n, 1)."""
        stored = stored_transitions(self.buffer, slots[:, None], envs[:, None])
        done = stored.terminated | stored.truncated
        if not np.count_nonzero(done):
            return stored
        stored.terminated = self.terminated(slots, envs)[:, None]
        stored.truncated = done & ~stored.terminated
        stored.lacks_next_obs = self._noted(self._lacking, slots, envs)[:, None]
        return stored

    def _array(self, key: str, dtype: Any, *shape: int) -> np.ndarray:
        """One with an entry of this shape for each slot and env."""
        shape = (*self.buffer.dones.shape, *shape)
        if key not in self._kept or self._kept[key].shape != shape:
            self._kept[key] = np.zeros(shape, dtype)
        return self._kept[key]

    def _noted(self, flags: np.ndarray, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """The flags that are set, and still belong to their slots."""
        noted = flags[slots, envs]
        if not noted.any():  # which saves their fingerprints
            return noted
        return noted & self._current(slots, envs)

    def _note_transitions(self, latest: Transitions, slots: np.ndarray, envs: np.ndarray) -> None:
        if self._trials and self.readable:
            self._trials -= 1
            self.readable = self._gives_back(latest, slots, envs)

    def _observations(self) -> list[np.ndarray]:
        """The buffer's arrays of them, where they can be read."""
        if not self.readable:
            return []
        return [array for _, array in leaves(self._space, self.buffer.observations)]

    def _current(self, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return np.isclose(self._fingerprints[slots, envs], self._fingerprint(slots, envs), rtol=1e-12, atol=0)

    def _fingerprint(self, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """A sum over a few of each slot's numbers. It starts from 1, since 0 stands for a slot never noted."""
        arrays = [self.buffer.actions, np.asarray(self.buffer.rewards), *self._observations()]
        total = np.ones(len(slots))
        for array in arrays:
            rows = array.reshape(*array.shape[:2], -1)
            numbers = np.nan_to_num(rows[slots, envs, :: max(1, rows.shape[2] // _SAMPLED)])
            total += numbers @ _MIXERS[: numbers.shape[1]]
        return total

    def _gives_back(self, latest: Transitions, slots: np.ndarray, envs: np.ndarray) -> bool:
        ongoing = self.buffer.dones[slots, envs] == 0
        try:
            stored = stored_transitions(self.buffer, slots, envs)
            pairs = zip(leaves(self._space, stored.next_obs), leaves(self._space, latest.next_obs), strict=True)
            return all(
                np.allclose(theirs.reshape(ours.shape)[ongoing], ours[ongoing], rtol=1e-3, equal_nan=True)
                for (_, theirs), (_, ours) in pairs
            )
        except (AttributeError, IndexError, KeyError, TypeError, ValueError):  # it keeps them in a form of its own
            return False


class StateNotes(SlotNotes):
    """Each slot's states too, where the user chose them: a buffer keeps no ``info`` to compute them from."""

    notes_every_step = True

    def __init__(self, buffer: Any, state_space: Any, name: str) -> None:
        super().__init__(buffer, state_space, f"{name} of {state_space}")
        blank = create_empty_array(state_space)
        keys = (f"state {number}" for number in count())
        self._states = map_arrays(lambda one: self._array(next(keys), one.dtype, *one.shape[1:]), (blank, blank))

    def transitions(self, slots: np.ndarray, envs: np.ndarray) -> Transitions:
        """A slot that was filled without the callback has no state, and earns nothing."""
        stored = super().transitions(slots, envs)
        state, next_state = map_arrays(lambda array: array[slots[:, None], envs[:, None]], self._states)
        valid = (self._current(slots, envs) & ~self._lacking[slots, envs])[:, None]
        return Transitions(state, stored.action, stored.reward, next_state, stored.terminated, stored.truncated, valid)

    def _note_transitions(self, latest: Transitions, slots: np.ndarray, envs: np.ndarray) -> None:
        for kept, new in zip(arrays_in(self._states), arrays_in((latest.obs, latest.next_obs)), strict=True):
            kept[slots, envs] = new

    def _observations(self) -> list[np.ndarray]:
        return arrays_in(self.buffer.observations) if self.is_stock else []
