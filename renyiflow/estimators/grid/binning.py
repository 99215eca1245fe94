"""Stands a few weighted points in for a great many real samples."""

import math

import numpy as np

from renyiflow.estimators.compiler import kernel
from renyiflow.estimators.samples import Array

_BINS_PER_SIGMA = 96  # sharing a sample between two bins then moves the entropy by under 3e-5
_FEWEST, _MOST_BINS = 1 << 15, 1 << 20


def weighted(points: Array, sigma: float) -> tuple[Array, Array]:
    """Points and weights with the same kernel density. Those far from the middle are kept."""
    axes, count = points.shape
    if axes == 2 or count < _FEWEST:
        return points, np.ones(count)
    # With a power of two for the spacing, the bins lie exactly where they are meant to.
    spacing = 2.0 ** math.floor(math.log2(sigma / _BINS_PER_SIGMA))
    middle = np.rint(np.median(points[0, :: count // 101]) / spacing)
    bins, outside = np.zeros(min(count // 2, _MOST_BINS)), np.empty(count)
    left_over = _share_out(points[0], 1 / spacing, middle, bins, outside)
    (used,) = np.nonzero(bins)
    places = (used - len(bins) // 2 + middle) * spacing
    return np.r_[places, outside[:left_over]][None], np.r_[bins[used], np.ones(left_over)]


@kernel
def _share_out(values: Array, per_unit: float, middle: float, bins: Array, outside: Array) -> int:
    left_over = 0
    for value in values:
        position = (value * per_unit - middle) + len(bins) // 2
        if 0 <= position < len(bins) - 1:
            below = np.uint32(position)
            bins[below] += 1 - (position - below)
            bins[below + np.uint32(1)] += position - below
        else:
            outside[left_over] = value
            left_over += 1
    return left_over
