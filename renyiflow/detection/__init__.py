"""Samples to detections, on arrays: faults, frame statistics, CUSUM tests and their grouping."""
