"""The features that a bonus can be given in place of the plain ones."""
