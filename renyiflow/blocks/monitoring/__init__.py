"""The blocks that find events, and those that store or show them."""
