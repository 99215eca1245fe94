"""Finds where a real channel departs from its baseline, in any way."""
