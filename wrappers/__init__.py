"""Gymnasium wrappers that add an exploration bonus to the reward, for any RL library."""

from .single import ExplorationBonus
from .vector import VectorExplorationBonus

__all__ = ["ExplorationBonus", "VectorExplorationBonus"]
