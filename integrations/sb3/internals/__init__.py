"""All that depends on the insides of SB3."""
