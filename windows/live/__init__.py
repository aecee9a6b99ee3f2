"""The engine's state between batches of a live feed. It reads no clock and does no I/O."""
