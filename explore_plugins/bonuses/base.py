"""The base class of bonuses."""

from typing import Annotated, Any, ClassVar

import torch
from torch import nn

from ..batch import Batch
from ..context import Context
from ..models.base import DynamicsModel
from ..options import about
from ..recipe import Recipe

Model = Annotated[str | type[DynamicsModel], about("the dynamics model")]
ModelOptions = Annotated[dict[str, Any] | None, about("the model's options, which may also be given directly")]


class Bonus(nn.Module):
    """Scores transitions by how much they are worth exploring.

    Write ``score``, and ``update`` or ``remember`` if the bonus has something to learn. Options are the
    constructor's typed keyword arguments. Parameters, buffers, extra state and any optimizer held as
    an attribute are saved.
    """

    default_normalizer: ClassVar[str] = "none"

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context

    @property
    def ready(self) -> bool:
        """Whether scores mean anything yet. Until they do, the bonus is 0."""
        return True

    def score(self, batch: Batch) -> torch.Tensor:
        """One number a transition, shaped (steps, envs). It must change nothing, and draw nothing."""
        raise NotImplementedError(f"{type(self).__name__} must define score(batch)")

    def update(self, batch: Batch) -> dict[str, float]:
        """Learn from the valid transitions since the last update, shaped (n, 1), and return metrics."""
        return {}

    def remember(self, batch: Batch) -> None:
        """Take note of each observed batch, after it is scored. Skip entries that are not ``valid``."""


class ModelBonus(Bonus):
    """A bonus that is a function of a dynamics model."""

    default_normalizer = "log-median"

    def __init__(self, context: Context, model: Model, model_options: ModelOptions) -> None:
        super().__init__(context)
        self.model: DynamicsModel = Recipe.of("model", model, model_options).build(context)

    def require_model(self, suitable: bool, need: str, suggestion: str) -> None:
        if not suitable:
            raise ValueError(
                f"this bonus needs {need}, which {type(self.model).__name__} lacks: use model={suggestion!r}"
            )

    @property
    def ready(self) -> bool:
        return self.model.fitted

    def update(self, batch: Batch) -> dict[str, float]:
        return self.model.update(batch)
