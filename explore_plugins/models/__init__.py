"""Dynamics models, one file a model."""
