"""Features that tell which action was taken."""

from typing import Annotated

import numpy as np
import torch
from gymnasium import spaces
from torch.nn.functional import cross_entropy, mse_loss

from ..data.batch import Batch
from ..data.spaces import leaves
from ..nn.layers import mlp
from ..nn.stats import Standardizer
from ..nn.training import BatchSize, BlockTraining, Epochs, LearningRate
from ..options import Dim, NonNegative, Widths, about
from ..plugins.context import Context
from .trained import TrainedEncoder


class InverseDynamics(TrainedEncoder):
    """φ is trained so that φ(s) and φ(s′) predict the action, so it drops what the agent cannot affect.

    Pathak et al. (2017). With ``forward_weight``, φ(s) and the action must also predict φ(s′).
    """

    def __init__(
        self,
        context: Context,
        *,
        dim: Dim = 32,
        hidden: Widths = (128,),
        forward_weight: Annotated[NonNegative, about("of a forward model's loss, beside the inverse one's")] = 0.0,
        learning_rate: LearningRate = 1e-3,
        batch_size: BatchSize = 256,
        epochs: Epochs = 1,
    ) -> None:
        super().__init__(context, dim, hidden)
        self.forward_weight = forward_weight
        self.action_units = Standardizer(context.action_dim)
        self.inverse_model = mlp([2 * dim, *hidden, context.action_dim])
        if forward_weight:
            self.forward_model = mlp([dim + context.action_dim, *hidden, dim])
        self.widths, self.one_hot = zip(*_action_parts(context.action_space), strict=True)
        self.training_loop = BlockTraining(context, self, learning_rate, batch_size, epochs)

    @property
    def ready(self) -> bool:
        return bool(self.action_units.count)

    def update(self, batch: Batch) -> dict[str, float]:
        obs = batch.obs[:, 0]
        action = batch.action[:, 0]
        next_obs = batch.next_obs[:, 0]
        n = len(obs)
        self.action_units.update(action)
        if self.vector_dim:
            self.units.update(self.vectors(next_obs))
        vectors = self.standardised(self.vectors(torch.cat([obs, next_obs])))
        pictures = list(zip(self.images(batch.raw_obs), self.images(batch.raw_next_obs), strict=True))

        def loss(rows: torch.Tensor) -> torch.Tensor:
            images = [torch.cat([before[rows, 0], after[rows, 0]]) for before, after in pictures]
            rows = self.context.tensor(rows)
            taken = action.index_select(0, rows)
            phi, next_phi = self.phi(vectors.index_select(0, torch.cat([rows, rows + n])), images).chunk(2)
            value = self._action_loss(self.inverse_model(torch.cat([phi, next_phi], 1)), taken)
            if self.forward_weight:
                predicted = phi + self.forward_model(torch.cat([phi, taken], 1))
                value = value + self.forward_weight * mse_loss(predicted, next_phi)
            return value

        return {"encoder_loss": self.training_loop(n, loss, batch.n_envs)}

    def _action_loss(self, output: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        """Cross-entropy for each discrete part, and the standardised squared error for the others."""
        parts = (whole.split(self.widths, 1) for whole in (output, action, self.action_units(action)))
        losses = [
            cross_entropy(guess, taken) if one_hot else mse_loss(guess, standardised)
            for one_hot, guess, taken, standardised in zip(self.one_hot, *parts, strict=True)
        ]
        return torch.stack(losses).mean()


def _action_parts(space: spaces.Space) -> list[tuple[int, bool]]:
    """The width of each run of features, and whether it is one-hot."""
    parts = []
    for leaf, _ in leaves(space):
        if isinstance(leaf, spaces.MultiDiscrete):
            parts += [(n, True) for n in np.ravel(leaf.nvec).tolist()]
        else:
            parts.append((spaces.flatdim(leaf), isinstance(leaf, spaces.Discrete)))
    return parts
