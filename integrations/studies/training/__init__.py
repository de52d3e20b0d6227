"""One run: its envs, its agent, and its folder."""
