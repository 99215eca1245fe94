"""Blocks that play recordings, arrays and simulated signals."""
