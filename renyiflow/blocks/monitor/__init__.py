"""The blocks that find events."""
