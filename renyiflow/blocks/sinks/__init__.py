"""Blocks that store a stream or its events."""
