"""Playing a trained agent: its returns, and a film."""
