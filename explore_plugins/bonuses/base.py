"""The base class of bonuses."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, ClassVar

import torch
from torch import nn

from ..data.batch import Batch
from ..models.base import DynamicsModel
from ..options import about
from ..plugins.context import Context
from ..plugins.recipe import Recipe

Visit = tuple[torch.Tensor, Callable[[], None]]  # a batch's scores, and the call that remembers it
Model = Annotated[str | type[DynamicsModel], about("the dynamics model")]
ModelOptions = Annotated[dict[str, Any] | None, about("the model's options, which may also be given directly")]


class Bonus(nn.Module):
    """Scores transitions by how much they are worth exploring.

    Write ``score``, and ``update`` or ``remember`` if the bonus has something to learn. Options are the
    constructor's typed keyword arguments. Parameters, buffers, extra state and any optimizer held as
    an attribute are saved.
    """

    default_normalizer: ClassVar[str] = "none"
    default_encoder: ClassVar[str | None] = None  # None: images through a random network, and the rest as it is
    default_encoder_options: ClassVar[dict[str, Any]] = {}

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

    @property
    def _episodic(self) -> bool:
        """Whether a score depends on the steps before it, so that it cannot be had again out of order."""
        return type(self).remember is not Bonus.remember

    def _forget(self) -> None:
        """Drop the features that are stored, since the encoder has changed their meaning. An update follows."""

    def _visit(self, batch: Batch) -> Visit:
        return self.score(batch), partial(self.remember, batch)


class StagedBonus(Bonus):
    """A bonus whose ``score`` and ``remember`` would do the same work. It writes ``_visit``, which does it once."""

    def __init_subclass__(cls) -> None:
        if {"score", "remember"} & vars(cls).keys():
            raise TypeError(f"{cls.__name__} cannot override score or remember: hold this bonus inside a new Bonus")

    def score(self, batch: Batch) -> torch.Tensor:
        return self._visit(batch)[0]

    def remember(self, batch: Batch) -> None:
        self._visit(batch)[1]()

    def _visit(self, batch: Batch) -> Visit:
        raise NotImplementedError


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

    def _forget(self) -> None:
        self.model.pool.clear()
        self.model.units.clear()
