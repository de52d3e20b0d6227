"""All that a bonus callback does to SB3's buffers."""
