"""Random network distillation."""

import torch
from torch.nn.functional import mse_loss

from explore_plugins import Batch, Bonus, Context
from explore_plugins.toolkit import (
    BatchSize,
    BlockTraining,
    Dim,
    Epochs,
    LearningRate,
    Standardizer,
    Widths,
    mlp,
    random_mlp,
)

_CLIP = 5.0  # standard deviations


class RND(Bonus):
    """A network's error in copying a fixed random one, which falls where states are seen (Burda et al. 2019).

    Both see the successor alone, standardised and clipped to ±5. The score is the mean squared error.
    """

    default_normalizer = "log-median"

    def __init__(
        self,
        context: Context,
        *,
        dim: Dim = 64,
        hidden: Widths = (128,),
        learning_rate: LearningRate = 1e-3,
        batch_size: BatchSize = 128,
        epochs: Epochs = 1,
    ) -> None:
        super().__init__(context)
        sizes = [context.obs_dim, *hidden, dim]
        self.units = Standardizer(context.obs_dim)
        self.target = random_mlp(sizes).requires_grad_(False)
        self.predictor = mlp(sizes)
        self.training_loop = BlockTraining(context, self.predictor, learning_rate, batch_size, epochs)

    @property
    def ready(self) -> bool:
        return bool(self.units.count)

    def score(self, batch: Batch) -> torch.Tensor:
        x = self.units(batch.next_obs, limit=_CLIP)
        return (self.predictor(x) - self.target(x)).square().mean(-1)

    def update(self, batch: Batch) -> dict[str, float]:
        self.units.update(batch.next_obs[:, 0])
        x = self.units(batch.next_obs[:, 0], limit=_CLIP)
        targets = self.target(x)

        def loss(rows: torch.Tensor) -> torch.Tensor:
            return mse_loss(self.predictor(x[rows]), targets[rows])

        return {"predictor_loss": self.training_loop(len(x), loss)}
