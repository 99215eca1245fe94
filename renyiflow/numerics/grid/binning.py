"""Stands a few weighted points in for a great many real samples."""

import math

import numpy as np

from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array
from renyiflow.rules import LARGEST_SAMPLE

_BINS_PER_SIGMA = 96  # sharing a sample between two bins then moves the entropy by under 3e-5
_FEWEST, _MOST_BINS = 1 << 15, 1 << 20


def weighted(points: Array, sigma: float) -> tuple[Array, Array]:
    """Points and weights with the same kernel density. Far and invalid points are kept."""
    axes, count = points.shape
    if axes == 2 or count < _FEWEST:
        return points, np.ones(count)
    # With a power of two for the spacing, the bins lie exactly where they are meant to.
    spacing = 2.0 ** math.floor(math.log2(sigma / _BINS_PER_SIGMA))
    few = np.sort(np.nan_to_num(points[0, :: count // 101]).clip(-LARGEST_SAMPLE, LARGEST_SAMPLE))
    middle = np.rint(few[len(few) // 2] / spacing)
    size = min(4 * (few[-1] - few[0]) / spacing + 4, count // 2, _MOST_BINS)
    bins, outside = np.zeros(int(size)), np.empty(count)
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
