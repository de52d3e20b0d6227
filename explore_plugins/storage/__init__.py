"""How state is kept in files."""
