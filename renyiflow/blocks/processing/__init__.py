"""Blocks that turn one stream into another."""
