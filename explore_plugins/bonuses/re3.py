"""Random encoders for efficient exploration."""

from typing import Annotated

import torch

from ..data.batch import Batch
from ..nn.pool import Pool
from ..nn.scaling import in_chunks
from ..options import Count, SmallCount, about
from ..plugins.context import Context
from .base import Bonus


class RE3(Bonus):
    """A state's share of the entropy of recent states, by its nearest neighbours (Seo et al. 2021).

    The score is log(1 + the distance to the k-th nearest), among the states of all envs up to the last update.
    """

    purpose = "covering a state space evenly, without training a network"
    default_normalizer = "log-median"
    default_encoder = "random"

    def __init__(
        self,
        context: Context,
        *,
        k: Annotated[SmallCount, about("which neighbour")] = 3,
        memory_size: Annotated[Count, about("latest states that are kept, within 64 MiB")] = 10_000,
    ) -> None:
        super().__init__(context)
        self.k = k
        self.pool = Pool(memory_size, context.obs_dim)
        if k > self.pool.capacity:
            raise ValueError(
                f"k is {k}, but the memory holds {self.pool.capacity} states: lower k, or raise memory_size"
            )

    @property
    def ready(self) -> bool:
        return len(self.pool.rows) >= self.k

    def score(self, batch: Batch) -> torch.Tensor:
        states = batch.next_obs.flatten(0, 1)
        if not self.ready:
            return states.new_zeros(batch.shape)
        centre = self.pool.rows[0]  # distances by inner products lose their digits far from the origin
        known = self.pool.rows - centre
        states = states - centre
        norms = known.square().sum(1)

        def distances(rows: torch.Tensor) -> torch.Tensor:
            neighbour = torch.addmm(norms, rows, known.T, alpha=-2).topk(self.k, largest=False).indices[:, -1]
            return (rows - known[neighbour]).norm(dim=1)

        return in_chunks(distances, len(known) // 4, states).log1p().view(batch.shape)

    def update(self, batch: Batch) -> dict[str, float]:
        self.pool.add(batch.next_obs[:, 0])
        return {}

    def forget_features(self) -> None:
        self.pool.clear()
