"""Columns of samples in CSV or TSV."""
