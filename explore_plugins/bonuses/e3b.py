"""Exploration via elliptical episodic bonuses."""

from functools import partial
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field

from ..data.batch import Batch
from ..plugins.context import Context
from .base import Staged
from .episode_layout import EpisodeLayout
from .episodic import EpisodicBonus
from .windowed import require_small_memory

_BLOCK = 80  # states of an env at a time, since each is compared with every other


class E3B(EpisodicBonus):
    """How unlike the episode's earlier states a state is, by an elliptical bonus (Henaff et al. 2022).

    The score is φᵀC⁻¹φ, where C = λI + Σ φφᵀ. For one-hot features that is about 1 / count.
    """

    purpose = "mazes whose layout is new in each episode"

    def __init__(
        self,
        context: Context,
        *,
        ridge: Annotated[float, Field(ge=1e-6, le=1e6, description="λ, added to the diagonal")] = 0.1,
    ) -> None:
        super().__init__(context)
        require_small_memory(context.obs_dim**2, "use an encoder with fewer features")
        self.ridge = ridge
        self.all_at_once = type(self).extend is E3B.extend  # a subclass's own `extend` takes one env at a time
        self.under_way = np.zeros(0, bool)  # for each env, whether its episode is
        self.inverses = self._empty(0)  # each env's C⁻¹

    def extend(self, memory: torch.Tensor | None, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The memory is C⁻¹."""
        inverses = self._empty(1) if memory is None else memory[None]
        scores, inverses = self._add_states(inverses, states[None], np.zeros((1, len(states)), bool))
        return scores[0], inverses[0]

    def staged_score(self, batch: Batch) -> Staged:
        if not self.all_at_once:
            return super().staged_score(batch)
        envs = batch.shape[1]
        under_way, inverses = self.under_way, self.inverses
        if len(under_way) != envs:  # another number of envs has other episodes
            under_way, inverses = np.zeros(envs, bool), self._empty(envs)
        layout = EpisodeLayout(batch.given, under_way, self.context.device)
        first_states = batch.obs[tuple(map(self.context.tensor, layout.beginnings))]
        states = layout.rows(first_states, batch.next_obs).double()
        scores = []
        for start in range(0, layout.width, _BLOCK):
            block = slice(start, start + _BLOCK)
            found, inverses = self._add_states(inverses, states[:, block], layout.is_first[:, block])
            scores.append(found)
        state = {"under_way": ~layout.is_over, "inverses": self._emptied(inverses, layout.is_over)}
        return layout.by_step(torch.cat(scores, 1)), partial(self.set_extra_state, state)

    def uncopied_tensors(self) -> list[torch.Tensor]:
        return [self.inverses, *super().uncopied_tensors()]

    def get_extra_state(self) -> Any:
        if not self.all_at_once:
            return super().get_extra_state()
        return {"under_way": self.under_way, "inverses": self.inverses}

    def set_extra_state(self, state: Any) -> None:
        if not self.all_at_once:
            super().set_extra_state(state)
        elif isinstance(state, list):  # as earlier files hold the memories
            self.under_way = np.array([memory is not None for memory in state], bool)
            self.inverses = self._empty(len(state)).clone()
            for env in np.flatnonzero(self.under_way):
                self.inverses[env].copy_(state[env])
        else:
            self.under_way = state["under_way"]
            self.inverses = state["inverses"].to(self.context.device)

    def _add_states(
        self, inverses: torch.Tensor, states: torch.Tensor, is_first: np.ndarray
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The scores of each env's states, (envs, n, dim), and the new C⁻¹. ``is_first`` marks where episodes begin.

        If L Lᵀ = I + Φ C⁻¹ Φᵀ, then L_tt² − 1 is state t's score given those before it. Zeros change nothing.
        """
        solved = states @ inverses
        episodes = None
        if is_first.any():
            episodes = self.context.tensor(is_first.cumsum(1)[..., None])
            solved = solved.where(episodes == 0, states / self.ridge)
        gram = solved @ states.mT
        if episodes is not None:
            gram *= episodes == episodes.mT
            solved *= episodes == episodes[:, -1:]  # since only the latest episode is remembered
        gram.diagonal(dim1=1, dim2=2).add_(1)
        root, failed = torch.linalg.cholesky_ex(gram)
        if failed.any():
            raise FloatingPointError("e3b's features are too large or not finite: scale them, or use an encoder")
        explained = torch.linalg.solve_triangular(root, solved, upper=False)
        inverses = torch.baddbmm(self._emptied(inverses, is_first.sum(1) > 0), explained.mT, explained, alpha=-1)
        return root.diagonal(dim1=1, dim2=2).square() - 1, inverses

    def _emptied(self, inverses: torch.Tensor, chosen: np.ndarray) -> torch.Tensor:
        if not chosen.any():
            return inverses
        envs = np.flatnonzero(chosen)
        return inverses.index_copy(0, self.context.tensor(envs), self._empty(len(envs)))

    def _empty(self, envs: int) -> torch.Tensor:
        identity = torch.eye(self.context.obs_dim, dtype=torch.float64, device=self.context.device)
        return (identity / self.ridge).expand(envs, -1, -1)
