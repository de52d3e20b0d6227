"""The suite: one strategy, with one set of options, on many tasks."""
