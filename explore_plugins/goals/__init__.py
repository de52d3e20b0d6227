"""Goals for hindsight replay: which to pursue in training, and how to get there."""
