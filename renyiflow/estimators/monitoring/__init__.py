"""The monitor's mathematics: a receiver's faults, each frame's statistics, and changes in those."""
