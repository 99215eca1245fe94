"""Direct sums of the Gaussian kernel between a sample and a window of earlier ones.

`points` is (axes, length): one row for real samples, two for I/Q. A slot that holds no sample
holds infinity, which is too far from everything to count. Sums are fractions of the kernel's peak.
"""

import math

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.gaussian import GAUSSIAN_OFF, GAUSSIAN_SCALE, GAUSSIAN_TOP, add_gaussian
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES, Vector

_FLOAT32_TERMS = 256  # the most that are added before the sum moves to float64
_UNDERFLOW = 1500.0  # d²/σ², past which the kernel is zero even in float64
_TAIL_TOPS = np.repeat([GAUSSIAN_TOP, GAUSSIAN_OFF], LANES)


@inlined
def _exponent(
    points: Array, x: Vector, y: Vector, other: int, slope: Vector, top: Vector
) -> Vector:
    # Distances are taken in the points' own type, so a large offset costs no precision.
    along = x - simd.load(points[0], other)
    squared = along * along
    if len(points) == 2:
        along = y - simd.load(points[1], other)
        squared = simd.fma(along, along, squared)
    return simd.convert(simd.fma(squared, slope, top), np.float32)


@inlined
def sum_sixteen(points: Array, at: int, lags: range, slopes: Vector) -> Vector:
    """The sums of the sixteen samples from `at`, each over the same lags. Slopes are SLOPE/σ²."""
    x, y = simd.load(points[0], at), simd.load(points[-1], at)
    slopes, total = simd.convert(slopes, points), simd.splat(0.0)
    for first in range(lags.start, lags.stop, _FLOAT32_TERMS):
        part = simd.splat(np.float32(0))
        for lag in range(first, min(first + _FLOAT32_TERMS, lags.stop)):
            part = add_gaussian(part, _exponent(points, x, y, at - lag, slopes, GAUSSIAN_TOP))
        total = simd.fma(simd.convert(part, np.float64), GAUSSIAN_SCALE, total)
    return total


@inlined
def sum_one(points: Array, x: float, y: float, others: range, slope: float) -> float:
    """The sum of one point over a range of others, sixteen of those at a time."""
    total = simd.splat(0.0)
    for other in range(others.start, others.stop, LANES):
        tops = simd.convert(simd.load(_TAIL_TOPS, max(LANES - (others.stop - other), 0)), points)
        terms = add_gaussian(simd.splat(np.float32(0)), _exponent(points, x, y, other, slope, tops))
        total = total + simd.convert(terms, np.float64)
    return float(simd.total(total) * GAUSSIAN_SCALE)


@inlined
def sum_one_precisely(points: Array, x: float, y: float, others: range, variance: float) -> float:
    """`sum_one` in float64, for the widths and far tails that float32 cannot hold."""
    total = 0.0
    for other in others:
        squared = (np.float64(x) - points[0, other]) ** 2
        if len(points) == 2:
            squared += (np.float64(y) - points[1, other]) ** 2
        if squared < _UNDERFLOW * variance:
            total += math.exp(-0.5 * squared / variance)
    return total
