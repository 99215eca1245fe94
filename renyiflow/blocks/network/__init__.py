"""Blocks that talk to radios, simulators and GNU Radio."""
