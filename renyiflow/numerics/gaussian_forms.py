"""The Gaussian kernel of sixteen squared distances, for sums that need each term by itself."""

import math

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.gaussian import GAUSSIAN_SCALE, GAUSSIAN_TOP, SLOPE, scaled_gaussian
from renyiflow.numerics.simd import LANES, Vector, fma

_SERIES = np.array([math.log(2) ** power / math.factorial(power) for power in range(13)])  # of 2^x
_ONES_THEN_ZEROS = np.repeat([1.0, 0.0], LANES)


@inlined
def quick_gaussian(squared: Vector) -> Vector:
    """exp(−squared/2) as float32, within 3e-5. Far out it is tiny, but not always zero."""
    exponent = simd.convert(fma(squared, SLOPE, GAUSSIAN_TOP), np.float32)
    return scaled_gaussian(exponent) * GAUSSIAN_SCALE


@inlined
def precise_gaussian(squared: Vector) -> Vector:
    """The same as float64, within 1e-14. Past 13 deviations, and for NaN, it is exactly zero."""
    octaves = simd.maximum(simd.convert(squared, np.float64) * (-0.5 / math.log(2)), -127.0)
    whole = simd.rint(octaves)
    fraction, series = octaves - whole, simd.splat(_SERIES[-1])
    for power in range(len(_SERIES) - 2, -1, -1):
        series = fma(series, fraction, _SERIES[power])
    # 2^whole is built as a float32, whose exponent field of zero makes the number zero.
    bits = simd.truncate(fma(whole, 2.0**23, 127 * 2.0**23))
    return series * simd.convert(simd.bitcast(bits, np.float32), np.float64)


@inlined
def first_lanes(count: int) -> Vector:
    """One in the first `count` lanes, and zero in the rest."""
    return simd.load(_ONES_THEN_ZEROS, max(LANES - count, 0))
