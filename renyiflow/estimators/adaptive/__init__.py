"""`MinimumEntropyFilter` and its kernel."""
