"""An action-value function for the bonus alone, which learns from replayed steps."""

import torch
from torch import nn
from torch.nn.functional import mse_loss

from ..nn.stats import Standardizer
from ..nn.training import BlockTraining
from ..plugins.context import Context
from ..plugins.seeding import private_randomness

N_STEPS = 5  # in a replayed stretch, at most
_GAMMA = 0.99
_WIDTH = 64
_LEARNING_RATE = 3e-3
_BATCH_SIZE = 128
_VALUE_SCALE = 10.0  # of the network's output, in the scores' standard deviations
_DULL = 0.05  # the quantile of the values that a death is worth


class ActionCritic(nn.Module):
    """The discounted sum of the standardised scores that follow an action, by fitted Q-iteration.

    It has no target network, since novelty moves faster than an agent's own target follows. A death is worth as little
    as the dullest states, so that it is no relief from them. A goal counts as no ending, and is the task's to judge.
    """

    score_sd: torch.Tensor

    def __init__(self, context: Context) -> None:
        super().__init__()
        inputs = context.obs_dim + context.action_dim
        self.units = Standardizer(inputs)
        last = nn.Linear(_WIDTH, 1)
        nn.init.zeros_(last.weight)  # so that it favours no action until it has learned
        self.network = nn.Sequential(*_layer(inputs), *_layer(_WIDTH), last)
        self.register_buffer("score_sd", torch.ones(()))
        self.training_loop = BlockTraining(context, self.network, _LEARNING_RATE, _BATCH_SIZE, epochs=1)

    @classmethod
    def beside(cls, context: Context) -> "ActionCritic":
        """Its first weights follow from the context's seed, whenever it is built."""
        with private_randomness(context.generator.initial_seed()):
            return cls(context).to(context.device)

    def forward(self, obs: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
        """(n,), for flat features."""
        return _VALUE_SCALE * self.network(self.units(torch.cat([obs, action], -1)))[:, 0]

    @torch.no_grad()
    def learn(
        self,
        start: tuple[torch.Tensor, torch.Tensor],
        end: tuple[torch.Tensor, torch.Tensor],
        scores: torch.Tensor,
        deaths: torch.Tensor,
        lengths: torch.Tensor,
    ) -> None:
        """One pass over some replayed stretches of steps.

        ``start`` holds their first states and actions, and ``end`` their last states, with the policy's actions there.
        The end's score stands for each step of a stretch.
        """
        obs, action = start
        self.units.update(torch.cat([obs, action], -1))
        sd, mean = torch.std_mean(scores)
        self.score_sd.copy_(sd.where(sd > 0, 1.0))
        values = lengths * (scores - mean) / self.score_sd + self(*end)
        targets = _GAMMA**lengths * values.where(~deaths, values.quantile(_DULL))
        self.training_loop(len(obs), lambda rows: mse_loss(self(obs[rows], action[rows]), targets[rows]))


def _layer(inputs: int) -> tuple[nn.Module, ...]:
    """Normalised, which keeps the values of untried actions bounded."""
    return nn.Linear(inputs, _WIDTH), nn.LayerNorm(_WIDTH), nn.ReLU()
