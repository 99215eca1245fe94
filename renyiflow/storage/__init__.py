"""Files that are written safely: never half, never by two runs, never over other data."""
