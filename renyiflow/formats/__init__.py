"""Recordings: bytes to samples and back."""
