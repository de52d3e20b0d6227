"""Distributions over Q-functions, for Thompson sampling. One file a family."""
