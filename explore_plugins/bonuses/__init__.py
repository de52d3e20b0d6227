"""Exploration bonuses, one file a method."""
