"""Exploration bonuses for rsl_rl. It needs the ``rsl-rl`` extra."""

from .maze import MazeVecEnv
from .runner import add_bonus

__all__ = ["MazeVecEnv", "add_bonus"]
