"""Adapters for RL libraries, and the command line."""
