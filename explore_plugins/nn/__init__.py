"""Layers, encoders, stores and running statistics that several strategies share."""
