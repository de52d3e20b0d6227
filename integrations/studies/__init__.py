"""Runs, run folders and the command line."""
