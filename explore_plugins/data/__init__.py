"""Experience on its way from an adapter to a plugin."""
