"""Policy search through a learned model."""
