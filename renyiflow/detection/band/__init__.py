"""Finds every signal in a band of I/Q samples, as a box in time and frequency, and measures it."""
