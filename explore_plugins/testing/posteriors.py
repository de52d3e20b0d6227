"""Checks of a ``Posterior``."""

import copy
from functools import partial

import torch
from gymnasium import spaces
from torch import nn

from ..plugins.seeding import private_randomness
from ..posteriors.base import Posterior, QContext
from ..storage.modules import load_module_state, module_state
from .harness import VECTOR, Checks, require, require_private_randomness, require_seeded, same, through_a_file

_ROWS = 6
_ACTIONS = 4
_OBS = torch.linspace(-1, 1, _ROWS * 3).view(_ROWS, 3).sin()


class PosteriorChecks(Checks):
    def fresh(self, seed: int = 0) -> Posterior:
        with private_randomness(seed) as generator:
            spaces_and_sizes = VECTOR, spaces.Discrete(_ACTIONS), 5, _ACTIONS
            network = partial(nn.Linear, 3, 5), (16, 16), nn.ReLU
            return self.recipe.build(QContext(*spaces_and_sizes, torch.device("cpu"), generator, *network)).eval()

    def stepped(self) -> Posterior:
        """One that has been through a gradient step, short of the optimizer."""
        posterior = self.fresh().train()
        with torch.no_grad():
            self.targets = posterior.next_values(copy.deepcopy(posterior), _OBS)
        loss = (posterior.trained_values(_OBS) - 1).square().mean()
        penalty = posterior.penalty(100)
        if penalty is not None:
            loss = loss + penalty
        loss.sum().backward()
        return posterior.eval()

    def acted(self, posterior: Posterior) -> torch.Tensor:
        with torch.no_grad():
            return posterior.drawn_values(_OBS, posterior.draw(_ROWS, torch.Generator().manual_seed(0)))

    def check_shapes_and_finiteness(self) -> None:
        members = self.fresh().n_members
        self.require_shape("forward()", self.fresh()(_OBS), "(n_members, n, actions)", (members, _ROWS, _ACTIONS))
        self.require_shape("drawn_values()", self.acted(self.fresh()), "(n, actions)", (_ROWS, _ACTIONS))
        self.stepped()
        rows = members + self.fresh().n_unrewarded
        trained = self.fresh().trained_values(_OBS)
        self.require_shape(
            "trained_values()", trained, "(n_members + n_unrewarded, n, actions)", (rows, _ROWS, _ACTIONS)
        )
        self.require_shape("next_values()", self.targets, "(n_members + n_unrewarded, n)", (rows, _ROWS))
        penalty = self.fresh().penalty(100)
        if penalty is not None:
            require(torch.is_tensor(penalty), "penalty() must return a scalar tensor, or None.")
            self.require_shape("penalty()", penalty, "as a scalar", ())

    @staticmethod
    def require_shape(method: str, values: torch.Tensor, axes: str, shape: tuple[int, ...]) -> None:
        require(
            values.shape == shape and values.isfinite().all(),
            f"{method} must return finite values shaped {axes} = {shape}; it gave {tuple(values.shape)}.",
        )

    def check_gradients(self) -> None:
        trainable = {name: p for name, p in self.stepped().named_parameters() if p.requires_grad}
        idle = [name for name, p in trainable.items() if p.grad is None or not p.grad.isfinite().all()]
        require(trainable and not idle, f"No finite gradient reaches {idle}. Use them in forward(), or freeze them.")

    def check_global_random_state(self) -> None:
        require_private_randomness(lambda: self.acted(self.stepped()))

    def check_purity(self) -> None:
        posterior = self.stepped()
        require(
            same(posterior(_OBS), posterior(_OBS)) and same(self.acted(posterior), self.acted(posterior)),
            "One Q-function gives different values each time. Draw noise only in draw() and next_values().",
        )

    def check_draws(self) -> None:
        posterior = self.fresh()
        alike = _OBS[:1].expand(64, -1)
        values = posterior.drawn_values(alike, posterior.draw(64, torch.Generator().manual_seed(0)))
        members = posterior(_OBS[:1])
        require(
            same(members, members[:1].expand_as(members), 1e-5) or not same(values, values[:1].expand_as(values), 1e-5),
            "Every draw acts alike, though the members differ. Use draws[i] for row i in drawn_values().",
        )

    def check_seeding(self) -> None:
        require_seeded(lambda: self.stepped()(_OBS))

    def check_batch_splits(self) -> None:
        posterior = self.fresh()
        require(
            same(posterior(_OBS)[:, 2:4], posterior(_OBS[2:4]), tolerance=1e-4),
            "A row's Q-values depend on the rest of its batch. Share noise among all rows.",
        )

    def check_save_and_load(self) -> None:
        posterior = self.stepped()
        loaded = self.fresh(seed=1)
        load_module_state(loaded, through_a_file(module_state(posterior)))
        require(same(posterior(_OBS), loaded(_OBS)), "A loaded copy differs. Keep state in parameters and buffers.")
