"""The reward and the end of an episode, learned from (obs, action, next_obs)."""

import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from ..data.batch import Batch
from ..nn.layers import mlp
from ..nn.pool import Pool
from ..nn.stats import Standardizer
from ..nn.training import minimize
from ..plugins.context import Context

_BATCH = 256


class Outcomes(nn.Module):
    """One small network serves beside every dynamics model.

    It sees the successor, so that the reward and the ending of an imagined step agree with where it led.
    """

    def __init__(self, context: Context, pool_size: int) -> None:
        super().__init__()
        self.context = context
        self.inputs = 2 * context.obs_dim + context.action_dim
        self.pool = Pool(pool_size, self.inputs + 2)  # inputs | reward | terminated
        self.units = Standardizer(self.inputs + 2)
        self.network = mlp([self.inputs, 64, 64, 2], nn.SiLU)
        self.to(context.device)
        self.optimizer = torch.optim.Adam(self.parameters(), 1e-2, fused=True)

    def update(self, batch: Batch, steps: int) -> dict[str, float]:
        if len(batch.obs):
            rows = torch.cat([batch.packed(), batch.terminated[..., None]], -1)[:, 0]
            self.pool.add(rows)
            self.units.update(rows)
        return {"outcome_loss": minimize(self.optimizer, self._loss, steps)}

    def forward(
        self, obs: torch.Tensor, action: torch.Tensor, next_obs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The expected reward, and whether an ending is more likely than not."""
        reward, ending = self.network(self.units(torch.cat([obs, action, next_obs], -1), slice(-2))).unbind(-1)
        ever_ended = self.units.mean[-1] > 0
        return reward * self.units.spread[-2] + self.units.mean[-2], (ending > 0) & ever_ended

    def _loss(self) -> torch.Tensor:
        rows = self.pool.rows[self.context.randint(len(self.pool.rows), _BATCH)]
        scaled = self.units(rows)
        reward, ending = self.network(scaled[:, :-2]).unbind(-1)
        return mse_loss(reward, scaled[:, -2]) + binary_cross_entropy_with_logits(ending, rows[:, -1])
