"""Exploration bonuses for TorchRL. It needs the ``torchrl`` extra."""

from .transform import BonusTransform

__all__ = ["BonusTransform"]
