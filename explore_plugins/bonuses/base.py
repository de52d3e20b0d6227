"""The base class of bonuses."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import nn

from ..data.batch import Batch
from ..plugins.base import Plugin
from ..plugins.context import Context
from ..plugins.signatures import is_current

Staged = tuple[torch.Tensor, Callable[[], None]]  # a batch's scores, and the call that remembers it
StagedArray = tuple[np.ndarray, Callable[[], None]]


class Bonus(Plugin, nn.Module):
    """Scores transitions by how much they are worth exploring.

    Write ``score``, and ``update`` or ``remember`` if the bonus has something to learn. Options are the
    constructor's typed keyword arguments. Parameters, buffers, extra state and any optimizer held as
    an attribute are saved.

    :param context: the spaces, the device and the private generator
    """

    default_normalizer: ClassVar[str] = "none"
    default_weight: ClassVar[float | None] = None  # None: "auto"
    default_encoder: ClassVar[str | None] = None  # None: images through a random network, and the rest as it is
    default_encoder_options: ClassVar[dict[str, Any]] = {}
    is_episodic: bool = False
    """Whether a score depends on the steps before it, so that replay cannot score a transition afresh. Unless a class
    says otherwise, it is so if the class defines ``remember`` or ``staged_score``."""
    can_steer: bool = False
    """Whether it can score a state and an action that were never played, given as a step that stays where it is.
    With ``critic=True``, such a bonus enters the objective of SAC's actor, and not its rewards."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        declared = any("is_episodic" in vars(base) for base in cls.__mro__[: cls.__mro__.index(Bonus)])
        if _remembers(cls) and not declared:
            cls.is_episodic = True

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context

    @property
    def ready(self) -> bool:
        """Whether scores mean anything yet. Until they do, the bonus is 0."""
        return True

    @property
    def has_memory(self) -> bool:
        return _remembers(type(self))

    def score(self, batch: Batch) -> torch.Tensor:
        """One number a transition, shaped (steps, envs). It must change nothing, and draw nothing.

        :param batch: the transitions, as features
        """
        if type(self).staged_score is Bonus.staged_score:
            raise NotImplementedError(f"{type(self).__name__} must define score(batch)")
        return self.staged_score(batch)[0]

    def update(self, batch: Batch) -> dict[str, float]:
        """Learn, and return metrics.

        :param batch: the valid transitions since the last update, oldest first, shaped (n, 1)
        """
        return {}

    def remember(self, batch: Batch) -> None:
        """Take note of each observed batch, after it is scored. Skip entries that are not ``valid``.

        :param batch: the one that was just scored
        """
        if type(self).staged_score is not Bonus.staged_score:
            self.staged_score(batch)[1]()

    def staged_score(self, batch: Batch) -> Staged:
        """Write this in place of ``score`` and ``remember``, if they would do the same work.

        It changes nothing, and returns the scores with a function that remembers the batch.

        :param batch: as for ``score``
        """
        raise NotImplementedError

    def forget_features(self) -> None:
        """Drop the features that are stored, since the encoder has changed their meaning. An update follows."""


def _remembers(cls: type[Bonus]) -> bool:
    """Whether an observed batch may change scores before the next update."""
    return cls.remember is not Bonus.remember or cls.staged_score is not Bonus.staged_score


def staged(bonus: Bonus, batch: Batch) -> Staged:
    if _scores_in_one_pass(type(bonus)):  # type: ignore[arg-type]
        return bonus.staged_score(batch)
    return bonus.score(batch), partial(bonus.remember, batch)


@cache
def scores_on_host(cls: Any) -> bool:
    """Whether a bonus works in NumPy, so that its ``staged_array`` saves a trip to the device and back."""
    return is_current(cls, "staged_array", "staged_score", "score", "remember")


@cache
def _scores_in_one_pass(cls: Any) -> bool:
    """Not so in a subclass that has since changed ``score`` or ``remember``."""
    return cls.staged_score is not Bonus.staged_score and is_current(cls, "staged_score", "score", "remember")
