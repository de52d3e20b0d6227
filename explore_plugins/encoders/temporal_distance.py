"""Features whose distances tell how many steps lie between two states."""

import math
from collections.abc import Sequence
from typing import Annotated, Any

import torch
from gymnasium import spaces
from pydantic import Field
from torch import nn
from torch.nn.functional import cross_entropy

from ..data.batch import Batch
from ..nn.layers import mlp
from ..nn.pool import Pool
from ..nn.quasimetric import quasimetric
from ..nn.stats import Counting
from ..nn.training import Epochs, LearningRate, minibatches, minimize
from ..options import Count, Dim, Widths, about
from ..plugins.context import Context
from .trained import TrainedEncoder


class TemporalDistance(TrainedEncoder, Counting):
    """φ is trained so that ``quasimetric`` from φ(x) to φ(y) is small where y soon follows x (Myers et al. 2024).

    A state must pick its own future y from those of a batch, and the reverse, by the logits c(y) − d(x, y).
    """

    counter = "updates"

    def __init__(
        self,
        context: Context,
        *,
        dim: Dim = 32,
        hidden: Widths = (128,),
        discount: Annotated[float, Field(gt=0, lt=1), about("a future k steps on is drawn as discount ^ k")] = 0.99,
        memory_size: Annotated[Count, Field(gt=1), about("latest states that it trains on, within 64 MiB")] = 8_192,
        learning_rate: LearningRate = 1e-3,
        batch_size: Annotated[int, Field(gt=1, le=2_048), about("pairs in a gradient step")] = 128,
        epochs: Annotated[Epochs, about("pairs drawn for each new transition")] = 2,
    ) -> None:
        super().__init__(context, dim, hidden)
        self.discount = discount
        self.potential = mlp([dim, *hidden, 1])  # c
        self.trajectories = Trajectories(memory_size, self.vector_dim, self.image_spaces)
        self.batch_size = batch_size
        self.epochs = epochs
        self.optimizer = torch.optim.Adam(self.to(context.device).parameters(), learning_rate, fused=True)
        self.updates = 0

    @property
    def ready(self) -> bool:
        return bool(self.updates)

    def update(self, batch: Batch) -> dict[str, float]:
        vectors = self.vectors(batch.next_obs[:, 0])
        self.updates += 1
        if self.vector_dim:
            self.units.update(vectors)
        self.trajectories.add(batch, vectors, self.images(batch.raw_next_obs))
        steps = minibatches(self.epochs * len(vectors), self.batch_size, batch.n_envs)
        pairs = self.trajectories.pairs(steps * self.batch_size, self.discount, self.context.generator)
        if not pairs.numel():
            return {}
        parts = iter(pairs.chunk(steps, 1))
        loss = minimize(self.optimizer, lambda: self._contrastive_loss(next(parts)), steps, anneal=False)
        return {"encoder_loss": loss}

    def _contrastive_loss(self, pairs: torch.Tensor) -> torch.Tensor:
        vectors, images = self.trajectories.states(pairs.flatten())
        state, future = self.phi(self.standardised(vectors), images).chunk(2)
        logits = self.potential(future).T - quasimetric(state, future)  # (states, futures)
        own = torch.arange(len(logits), device=logits.device)
        return (cross_entropy(logits, own) + cross_entropy(logits.T, own)) / 2


class Trajectories(nn.Module):
    """The latest states of all envs. Vectors and each image have a pool of their own, of at most 64 MiB."""

    def __init__(self, size: int, vector_dim: int, image_spaces: Sequence[spaces.Box]) -> None:
        super().__init__()
        self.shapes = [space.shape for space in image_spaces]
        places = Pool(size, 3, torch.int64)  # the env, and whether an episode starts or ends
        self.pools: Any = nn.ModuleList([places, Pool(size, vector_dim)])
        for space in image_spaces:
            dtype = torch.uint8 if space.dtype == "uint8" else torch.float32
            self.pools.append(Pool(size, math.prod(space.shape), dtype))

    def add(self, batch: Batch, vectors: torch.Tensor, images: Sequence[torch.Tensor]) -> None:
        """Keep an update's next observations, given as their parts."""
        assert batch.env is not None
        places = torch.cat([batch.env, batch.episode_start, batch.terminated | batch.truncated], 1)
        for pool, rows in zip(self.pools, [places, vectors, *images], strict=True):
            pool.add(rows.flatten(1).to(pool.storage))

    def pairs(self, n: int, discount: float, generator: torch.Generator) -> torch.Tensor:
        """The numbers of n states and of their futures, (2, n); or (2, 0) if no episode has two states yet.

        A future lies k ≥ 1 steps later in the same episode, with a chance in proportion to discount ^ k.
        """
        places = self.pools[0]
        held = min(len(pool.rows) for pool in self.pools)
        env, starts, ends = places.storage[places.latest_slots(held)].cpu().T
        order = env.argsort(stable=True)  # which puts each episode's states in a row
        breaks = (env[order].diff() != 0) | (starts[order[1:]] != 0) | (ends[order[:-1]] != 0)
        episode = torch.cat([breaks.new_zeros(1), breaks]).cumsum(0)
        steps_left = torch.searchsorted(episode, episode, right=True) - 1 - torch.arange(held)
        candidates = steps_left.nonzero()[:, 0]
        if not len(candidates):
            return torch.zeros(2, 0, dtype=torch.int64)

        first = candidates[torch.randint(len(candidates), (n,), generator=generator)]
        most = steps_left[first]
        chance = torch.rand(n, generator=generator, dtype=torch.float64) * (1 - discount ** most.double())
        steps = 1 + ((-chance).log1p() / math.log(discount)).long()
        return places.added - held + order[torch.stack([first, first + steps.minimum(most)])]

    def states(self, numbers: torch.Tensor) -> tuple[torch.Tensor, list[torch.Tensor]]:
        """The vectors and the images of the states with these numbers, which count all that were ever added."""
        vectors, *images = (pool.storage[numbers % pool.capacity] for pool in self.pools[1:])
        return vectors, [rows.view(-1, *shape) for rows, shape in zip(images, self.shapes, strict=True)]
