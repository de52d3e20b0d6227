"""What a bonus is doing to a run, in figures and in words."""
