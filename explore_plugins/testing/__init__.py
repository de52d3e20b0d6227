"""Conformance checks for plugins, yours and ours.

>>> check("l2", hidden=(8,), train_steps=2)
"""

from typing import Any

from ..plugins import registry
from ..plugins.recipe import Recipe
from .adapters import check_adapter
from .bonuses import BonusChecks
from .controllers import ControllerChecks
from .costs import CostChecks
from .encoders import EncoderChecks
from .harness import Checks, ConformanceError
from .models import ModelChecks
from .noises import NoiseChecks
from .normalizers import NormalizerChecks
from .posteriors import PosteriorChecks
from .rollouts import RolloutChecks
from .weights import WeightChecks

__all__ = ["ConformanceError", "check", "check_adapter"]

_SUITES: dict[str, type[Checks]] = {
    "bonus": BonusChecks,
    "normalizer": NormalizerChecks,
    "weight": WeightChecks,
    "posterior": PosteriorChecks,
    "noise": NoiseChecks,
    "model": ModelChecks,
    "rollout": RolloutChecks,
    "encoder": EncoderChecks,
    "controller": ControllerChecks,
    "cost": CostChecks,
}


def check(plugin: str | type, /, **options: Any) -> None:
    """Raise ``ConformanceError`` if a plugin breaks a contract, saying what to change.

    :param plugin: a class, a name, or ``kind:name``
    :param options: the plugin's options
    """
    if isinstance(plugin, str):
        kind, plugin = registry.locate(plugin)
    else:
        bases = {kind: registry.base_class(kind) for kind in registry.KINDS}
        kinds = [kind for kind, base in bases.items() if isinstance(plugin, type) and issubclass(plugin, base)]
        if not kinds:
            names = ", ".join(base.__name__ for base in bases.values())
            raise TypeError(f"check() takes a name, or a subclass of one of {names}; not {plugin!r}")
        kind = kinds[0]
    _SUITES[kind](Recipe.of(kind, plugin, options)).run()
