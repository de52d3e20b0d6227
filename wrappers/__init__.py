"""Gymnasium wrappers, for any RL library: those that add an exploration bonus to the reward, and one for MiniGrid."""

from explore_plugins.envs.minigrid_view import OneHotView

from .single import ExplorationBonus
from .vector import VectorExplorationBonus

__all__ = ["ExplorationBonus", "OneHotView", "VectorExplorationBonus"]
