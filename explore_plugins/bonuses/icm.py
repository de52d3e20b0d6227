"""The intrinsic curiosity module."""

import torch
from torch.nn.functional import mse_loss

from ..data.batch import Batch
from ..nn.layers import mlp
from ..nn.training import BatchSize, BlockTraining, Epochs, LearningRate
from ..options import Widths
from ..plugins.context import Context
from .base import Bonus


class ICM(Bonus):
    """A forward model's error on features that the agent can affect (Pathak et al. 2017).

    The score is ½ |f(φ(s), a) − φ(s′)|². f keeps no pool of transitions, since φ keeps changing.
    """

    purpose = "observations with noise that the agent cannot affect"
    default_normalizer = "log-median"
    default_encoder = "inverse-dynamics"

    def __init__(
        self,
        context: Context,
        *,
        hidden: Widths = (128,),
        learning_rate: LearningRate = 1e-3,
        batch_size: BatchSize = 128,
        epochs: Epochs = 1,
    ) -> None:
        super().__init__(context)
        self.change = mlp([context.obs_dim + context.action_dim, *hidden, context.obs_dim])  # f − φ(s)
        self.training_loop = BlockTraining(context, self.change, learning_rate, batch_size, epochs)

    def score(self, batch: Batch) -> torch.Tensor:
        x, y = _examples(batch)
        return (self.change(x) - y).square().sum(-1) / 2

    def update(self, batch: Batch) -> dict[str, float]:
        x, y = (part[:, 0] for part in _examples(batch))

        def loss(rows: torch.Tensor) -> torch.Tensor:
            rows = self.context.tensor(rows)
            return mse_loss(self.change(x.index_select(0, rows)), y.index_select(0, rows))

        return {"forward_loss": self.training_loop(len(x), loss, batch.n_envs)}


def _examples(batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    return torch.cat([batch.obs, batch.action], -1), batch.next_obs - batch.obs
