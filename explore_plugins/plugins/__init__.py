"""Finding plugins, checking their options, and building them."""
