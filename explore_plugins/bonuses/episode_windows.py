"""The latest states of every env's episode, in one tensor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

from ..nn.journal import Journaled
from ..nn.scaling import in_chunks
from ..transitions import Transitions
from ..trees import to_device
from .base import Staged
from .episode_layout import EpisodeLayout

Compare = Callable[[torch.Tensor, torch.Tensor, torch.Tensor | None], torch.Tensor]
_BLOCK = 80  # states of an env at a time, since each is compared with every earlier one


class EpisodeWindows(Journaled):
    """Each env has a ring of ``size`` states, in which its episode's state number i lies at slot i % size.

    The rings are only as wide as the longest episode has needed.
    """

    def __init__(self, size: int, shape: tuple[int, ...], dtype: torch.dtype) -> None:
        super().__init__()
        self.size = size
        self.lengths = np.zeros(0, np.int64)  # the states of each env's episode so far; 0 once it is over
        self.register_buffer("storage", torch.zeros(0, 0, *shape, dtype=dtype), persistent=False)

    def layout(self, steps: Transitions) -> EpisodeLayout:
        return EpisodeLayout(steps, self._lengths_of(steps.valid.shape[1]) > 0, self.storage.device)

    def walk(self, layout: EpisodeLayout, states: torch.Tensor, compare: Compare, depth: int) -> Staged:
        """Compare the layout's rows of states with their windows. That takes ``depth`` numbers for each pair."""
        envs, width = layout.is_first.shape
        lengths = self._lengths_of(envs)
        # A state's place is its column in the row. Those in the rings have negative places.
        places = np.arange(width)
        firsts = np.maximum.accumulate(np.where(layout.is_first, places, -lengths[:, None]), 1)
        earliest = np.maximum(firsts, places - self.size)
        blocks = []
        for start in range(0, width, _BLOCK):
            stop = min(start + _BLOCK, width)
            blocks.append(self._compare_block(states[:, :stop], earliest[:, start:stop], lengths, compare, depth))
        return layout.by_step(torch.cat(blocks, 1)), partial(self._keep, layout, states, firsts[:, -1])

    def all_go_on(self, steps: Transitions) -> bool:
        """Whether these are one valid step of each env, in which no episode begins."""
        envs = len(self.lengths)
        if steps.valid.shape != (1, envs):
            return False
        return np.count_nonzero(self.lengths * (steps.valid > steps.episode_start)) == envs

    def step(self, steps: Transitions, next_states: torch.Tensor, compare: Compare, depth: int) -> Staged:
        """``walk`` where ``all_go_on``, in far fewer calls. Most steps of a wrapper are such."""
        lengths = self.lengths
        width = self._width(lengths)
        states = next_states.transpose(0, 1)
        known = self.storage[:, :width]
        if len(lengths) == 1:
            return compare(states, known, None), partial(self._keep_step, steps, next_states[0])
        earlier = to_device(np.arange(width) < lengths[:, None, None], states.device)
        results = in_chunks(compare, width * max(depth, states[0].numel()), states, known, earlier)
        return results.transpose(0, 1), partial(self._keep_step, steps, next_states[0])

    def get_extra_state(self) -> dict[str, Any]:
        return {"states": self.storage[:, : self._width(self.lengths)], "lengths": self.lengths}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._set_lengths(state["lengths"])
        self.storage[:, : self._width(self.lengths)].copy_(state["states"])

    def state_of(self, memories: list[torch.Tensor | None]) -> dict[str, Any]:
        """From an earlier file's list of each env's states."""
        empty = torch.zeros(0, *self.storage.shape[2:])
        rows = [(empty if memory is None else memory).to(self.storage.dtype) for memory in memories]
        states = pad_sequence([empty.to(self.storage.dtype), *rows], batch_first=True)[1:]
        return {"states": states, "lengths": np.array(list(map(len, rows)), np.int64)}

    def _compare_block(
        self, states: torch.Tensor, earliest: np.ndarray, lengths: np.ndarray, compare: Compare, depth: int
    ) -> torch.Tensor:
        """The results for the last states of the rows, whose windows begin at the places ``earliest``."""
        device = states.device
        envs, count = earliest.shape
        stop = states.shape[1]
        reach = int(earliest[:, 0].min())
        recent = states[:, max(reach, 0) :]
        held = recent[:, :0]
        if reach < 0:
            held = self.storage[:, : self._width(lengths)]
        # An env's latest state has the place −1, and each slot before it one less, round the ring.
        next_slots = to_device(((lengths - 1) % self.size + 1).astype(np.int32), device)
        held_places = torch.arange(held.shape[1], dtype=torch.int32, device=device) - next_slots[:, None]
        held_places = held_places.where(held_places < 0, held_places - self.size)
        recent_places = torch.arange(max(reach, 0), stop, dtype=torch.int32, device=device)
        places = torch.cat([held_places, recent_places.expand(envs, -1)], 1)[:, None]
        own_places = recent_places[-count:, None]

        def compare_envs(
            older: torch.Tensor, newer: torch.Tensor, known_places: torch.Tensor, first_places: torch.Tensor
        ) -> torch.Tensor:
            earlier = (known_places >= first_places).logical_and_(known_places < own_places)
            return compare(newer[:, -count:], torch.cat([older, newer], 1), earlier)

        numbers = places.shape[2] * max(count * depth, states[0, 0].numel())
        first_places = to_device(earliest[..., None].astype(np.int32), device)
        return in_chunks(compare_envs, numbers, held, recent, places, first_places)

    def _keep(self, layout: EpisodeLayout, states: torch.Tensor, firsts: np.ndarray) -> None:
        """``firsts`` are the places at which the envs' latest episodes began."""
        self._set_lengths(np.where(layout.is_over, 0, layout.sizes - firsts))
        places = np.arange(layout.width)
        start = np.where(layout.is_over, layout.width, np.maximum(firsts, layout.sizes - self.size))
        envs, places = ((places >= start[:, None]) & (places < layout.sizes[:, None])).nonzero()
        slots = (places - firsts[envs]) % self.size
        index = to_device(np.stack([envs, places, slots]), states.device)
        self._write((index[0], index[2]), states[index[0], index[1]])

    def _keep_step(self, steps: Transitions, states: torch.Tensor) -> None:
        slots = self.lengths % self.size
        self._set_lengths(self.lengths + 1)
        if len(slots) == 1:
            self._write((slice(None), int(slots[0])), states)
        else:
            self._write(to_device(np.stack([np.arange(len(slots)), slots]), states.device).unbind(), states)
        self.lengths[(steps.terminated | steps.truncated)[0]] = 0

    def _set_lengths(self, lengths: np.ndarray) -> None:
        """And make room for them. Another number of envs has other episodes."""
        old = self.storage
        width = self._width(lengths)
        if len(lengths) != old.shape[0] or width > old.shape[1]:
            self.storage = old.new_zeros(len(lengths), min(2 * width, self.size), *old.shape[2:])
            if len(lengths) == len(old):
                self.storage[:, : old.shape[1]] = old
        vars(self)["lengths"] = lengths  # several times quicker than a module's own assignment

    def _lengths_of(self, envs: int) -> np.ndarray:
        if len(self.lengths) != envs:
            return np.zeros(envs, np.int64)
        return self.lengths

    def _width(self, lengths: np.ndarray) -> int:
        if len(lengths) == 1:
            return min(lengths.item(), self.size)
        return min(int(lengths.max(initial=0)), self.size)
