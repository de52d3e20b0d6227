"""Exploration strategies for stock Stable-Baselines3 and SB3-Contrib algorithms."""

from .bonus_callback import BonusCallback
from .companions import BonusLogger, ExplorerCheckpointCallback
from .thompson_factory import thompson
from .vec_bonus import VecExplorationBonus

__all__ = ["BonusCallback", "BonusLogger", "ExplorerCheckpointCallback", "VecExplorationBonus", "thompson"]
