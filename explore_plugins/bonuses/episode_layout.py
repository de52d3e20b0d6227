"""A batch's states, laid out env by env and episode by episode, so that all envs can be worked on at once."""

import numpy as np
import torch

from ..transitions import Transitions
from ..trees import to_device


class EpisodeLayout:
    """Gives each env a row of states: its valid next observations, with each episode's first observation before them.

    Shorter rows are padded with zeros. ``under_way`` says which envs are in an episode that began before the batch.
    """

    def __init__(self, steps: Transitions, under_way: np.ndarray, device: torch.device) -> None:
        self.device = device
        valid = steps.valid
        count, envs = valid.shape
        each_env = np.arange(envs)

        # Row 0 stands for the time before the batch.
        ended = np.concatenate([~under_way[None], steps.terminated | steps.truncated])
        latest_valid = np.zeros((count + 1, envs), np.int64)
        np.maximum.accumulate(valid * np.arange(1, count + 1)[:, None], out=latest_valid[1:])
        is_over = ended[latest_valid, each_env]
        begins = valid & (is_over[:-1] | steps.episode_start)

        ends = np.cumsum(valid.astype(np.int64) + begins, 0)
        self.sizes = ends[-1]  # of the rows, without their padding
        self.width = max(1, int(self.sizes.max()))
        self.is_over = is_over[-1]  # each env's latest episode
        self.beginnings = begins.nonzero()  # the steps and the envs at which episodes begin
        self._first_places = ends[self.beginnings] - 2
        self.is_first = np.zeros((envs, self.width), bool)  # of an episode
        self.is_first[self.beginnings[1], self._first_places] = True
        # An entry that is not valid goes to a spare column.
        places = np.where(valid, ends - 1, self.width) + each_env * (self.width + 1)
        self._places = to_device(places.ravel(), device)
        self._shape = valid.shape

    def rows(self, first_states: torch.Tensor, next_states: torch.Tensor) -> torch.Tensor:
        """(envs, width, ...), from the states at the ``beginnings`` and the next states, (steps, envs, ...)."""
        _, envs, *shape = next_states.shape
        rows = next_states.new_zeros(envs * (self.width + 1), *shape)
        rows.index_copy_(0, self._places, next_states.flatten(0, 1))
        first_places = self.beginnings[1] * (self.width + 1) + self._first_places
        rows.index_copy_(0, to_device(first_places, self.device), first_states)
        return rows.unflatten(0, (envs, -1))[:, :-1]

    def by_step(self, results: torch.Tensor) -> torch.Tensor:
        """Those of the next states, (envs, width, ...) -> (steps, envs, ...), with 0 where an entry is not valid."""
        padded = torch.cat([results, torch.zeros_like(results[:, :1])], 1)
        return padded.flatten(0, 1).index_select(0, self._places).unflatten(0, self._shape)
