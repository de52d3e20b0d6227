"""Exploration bonuses for skrl's torch agents. It needs the ``skrl`` extra."""

from .trainer import add_bonus

__all__ = ["add_bonus"]
