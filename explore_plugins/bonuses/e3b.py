"""Exploration via elliptical episodic bonuses."""

from typing import Annotated

import torch
from pydantic import Field

from ..batch import Batch
from ..context import Context
from .base import Visit
from .episodic import EpisodicBonus, Memory


class E3B(EpisodicBonus):
    """How far a state's features stick out of the ellipse of its episode's earlier ones (Henaff et al. 2022).

    The score is φᵀC⁻¹φ, where C = λI + Σ φφᵀ. For one-hot features that is about 1 / count.
    """

    def __init__(
        self, context: Context, *, ridge: Annotated[float, Field(ge=1e-6, le=1e6, description="λ")] = 0.1
    ) -> None:
        super().__init__(context, 8 * context.obs_dim**2, "use an encoder with fewer features")
        self.ridge = ridge

    def extend(self, memory: Memory, states: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The memory is C⁻¹. If L Lᵀ = I + Φ C⁻¹ Φᵀ, then L_tt² − 1 is state t's score given those before it."""
        if memory is None:
            memory = torch.diag(torch.ones_like(states[0])) / self.ridge
        solved = states @ memory  # (n, dim)
        gram = solved @ states.T
        gram.diagonal().add_(1)
        root, failed = torch.linalg.cholesky_ex(gram)
        if failed:
            raise FloatingPointError("e3b's features are too large or not finite: scale them, or use an encoder")
        explained = torch.linalg.solve_triangular(root, solved, upper=False)
        return root.diagonal().square() - 1, torch.addmm(memory, explained.T, explained, alpha=-1)

    def _visit(self, batch: Batch) -> Visit:
        return self.walk(batch, batch.obs.double(), batch.next_obs.double())
