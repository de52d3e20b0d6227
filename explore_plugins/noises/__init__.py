"""Noise that is correlated in time, for a stochastic policy to sample its actions with."""
