"""Random network distillation."""

import math
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import nn
from torch.nn.functional import mse_loss

from ..data.batch import Batch
from ..data.spaces import leaves
from ..nn.images import is_image
from ..nn.layers import mlp, random_mlp
from ..nn.scaling import in_chunks
from ..nn.stats import Standardizer
from ..nn.training import BatchSize, BlockTraining, Epochs, LearningRate
from ..options import Dim, Widths, about
from ..plugins.context import Context
from .base import Bonus
from .frames import CLIP, Frames

_MOST_CHUNKS = 8
_IMAGE_SHARE = 0.25  # of the transitions with images, which it trains on


class RND(Bonus):
    """A network's error in copying a fixed random one, which falls where states are seen (Burda et al. 2019).

    Both see the next observation alone, standardised and clipped to ±5, and of a stack of frames only the last. The
    score is the mean squared error.
    """

    purpose = "images, or many features, in a world that stays the same"
    default_normalizer = "log-median"
    former_defaults: ClassVar[dict[str, Any]] = {"images": "random-features"}

    def __init__(
        self,
        context: Context,
        *,
        dim: Dim = 64,
        hidden: Widths = (128,),
        learning_rate: LearningRate = 1e-3,
        batch_size: BatchSize = 128,
        epochs: Epochs = 1,
        images: Annotated[
            Literal["convolutions", "random-features"],
            about("whether the predictor trains convolutions of its own, or sees an image's fixed random features"),
        ] = "convolutions",
    ) -> None:
        super().__init__(context)
        sizes = [context.obs_dim, *hidden, dim]
        self.width = max(sizes)
        self.target = random_mlp(sizes).requires_grad_(False)
        self.predictor = mlp(sizes)
        trained = nn.ModuleList([self.predictor])
        self.frames: Frames | None = None
        if images == "convolutions" and _sees_images(context):
            self.frames = Frames(context)
            trained.append(self.frames)
        self.units = Standardizer(0 if self.frames else context.obs_dim)
        self.training_loop = BlockTraining(context, trained, learning_rate, batch_size, epochs)

    @property
    def ready(self) -> bool:
        if self.frames:
            return self.frames.ready
        return bool(self.units.count)

    def score(self, batch: Batch) -> torch.Tensor:
        if self.frames:
            return self._errors(*self.frames(batch.next_obs, batch.raw_next_obs))
        states = batch.next_obs.flatten(0, 1)
        return in_chunks(self._vector_errors, self.width, states, most_chunks=_MOST_CHUNKS).view(batch.shape)

    def update(self, batch: Batch) -> dict[str, float]:
        if self.frames:
            return {"predictor_loss": self._learn_images(batch, self.frames)}
        return {"predictor_loss": self._learn_vectors(batch.next_obs[:, 0], batch.n_envs)}

    def _errors(self, for_target: torch.Tensor, for_predictor: torch.Tensor) -> torch.Tensor:
        return self.predictor(for_predictor).sub_(self.target(for_target)).square().mean(-1)

    def _vector_errors(self, states: torch.Tensor) -> torch.Tensor:
        x = self.units(states, limit=CLIP)
        return self._errors(x, x)

    def _learn_vectors(self, next_obs: torch.Tensor, envs: int) -> float:
        self.units.update(next_obs)
        x = self.units(next_obs, limit=CLIP)
        targets = in_chunks(self.target, self.width, x, most_chunks=_MOST_CHUNKS)

        def loss(rows: torch.Tensor) -> torch.Tensor:
            rows = self.context.tensor(rows)  # for index_select, which is several times quicker than indexing
            return mse_loss(self.predictor(x.index_select(0, rows)), targets.index_select(0, rows))

        return self.training_loop(len(x), loss, envs)

    def _learn_images(self, batch: Batch, frames: Frames) -> float:
        n = batch.shape[0]
        order = torch.randperm(n, generator=self.context.generator)
        sample = batch[order[: math.ceil(_IMAGE_SHARE * n)].numpy()]
        frames.update(sample)

        def loss(rows: torch.Tensor) -> torch.Tensor:
            return RND.score(self, sample[rows.numpy()]).mean()

        return self.training_loop(sample.shape[0], loss, batch.n_envs)


def _sees_images(context: Context) -> bool:
    """Behind an encoder, it sees only the features."""
    return context is context.unencoded and any(is_image(part) for part, _ in leaves(context.observation_space))
