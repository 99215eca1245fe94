"""The Gaussian kernel and the logarithm, sixteen values at a time."""

import math

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.simd import Vector, fma

# A float's bits are nearly its logarithm. So −d²/2σ², scaled to units of 2^−23 octaves and read
# as a float, is the kernel with straight lines between the powers of two. The origin is chosen so
# that 127 octaves down is the most negative int32, where a conversion that overflows also ends,
# and whose bits are a zero. That makes the clamp free, at the price of a sign.
GAUSSIAN_TOP = -(2.0**31) + 127 * 2.0**23
GAUSSIAN_OFF = -(2.0**32)  # an origin from which every distance gives zero
SLOPE = -(2.0**23) * math.log2(math.e) / 2  # over σ², the factor on d²

GAUSSIAN_SCALE = -0.9242087729252103  # applied, and with it the sign, once to a whole sum

# (y² + c)² + y, with y = a·m + b, is the best multiple of 2^m on [1, 2] that three multiply-adds
# give: within 1.4e-5.
_A, _B, _C = 0.3465918302536011, -0.009898148477077484, 0.749960720539093
_MANTISSA, _ONE = (1 << 23) - 1, 127 << 23

# Or: the top five bits of the mantissa pick one of 32 heights. With those bits replaced so that
# the mantissa is near 1/ln 2, what is left of it rises as 2^m does: within 3e-5. The exponent goes
# up by one as well, because a denormal factor would stall Intel processors.
_TOP_FIVE = 31 << 18
_TANGENT = round((1 / math.log(2) - 1 / 64) * 2**23)
_HEIGHTS = np.float32(
    2 ** ((np.arange(32) + 0.5) / 32)
    * math.log(2)
    * (1 + (math.log(2) / 128) ** 2)
    / (-2 * GAUSSIAN_SCALE)
)


@inlined
def _factors_by_polynomial(exponent: Vector) -> tuple[Vector, Vector]:
    bits = simd.truncate(exponent)
    line = fma(simd.bitcast(bits & _MANTISSA | _ONE, np.float32), _A, _B)
    parabola = fma(line, line, _C)
    return fma(parabola, parabola, line), simd.bitcast(bits & ~_MANTISSA, np.float32)


@inlined
def _factors_by_table(exponent: Vector) -> tuple[Vector, Vector]:
    """A quarter faster, where the processor can look up a table held in registers."""
    bits = simd.truncate(exponent)
    heights = simd.lookup(simd.load(_HEIGHTS, 0), simd.load(_HEIGHTS, simd.LANES), bits >> 18)
    return simd.bitcast((bits & ~_TOP_FIVE) + _TANGENT, np.float32), heights


_factors = _factors_by_table if simd.HAS_LOOKUP else _factors_by_polynomial


@inlined
def scaled_gaussian(exponent: Vector) -> Vector:
    """exp(−d²/2σ²) / GAUSSIAN_SCALE, given the float32 exponent GAUSSIAN_TOP + d²·SLOPE/σ²."""
    one, other = _factors(exponent)
    return one * other


@inlined
def add_gaussian(total: Vector, exponent: Vector) -> Vector:
    """total + `scaled_gaussian`, in one instruction less."""
    one, other = _factors(exponent)
    return fma(one, other, total)


@inlined
def scaled_gaussian_by_polynomial(exponent: Vector) -> Vector:
    """`scaled_gaussian` with half the error, and the same on every processor."""
    one, other = _factors_by_polynomial(exponent)
    return one * other


@inlined
def log_of_mantissa(mantissa: Vector) -> Vector:
    """Of float32 values from 1 to 2, as 2 artanh((m − 1)/(m + 1))."""
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 2 / 11, 2 / 9), square, 2 / 7), square, 2 / 5)
    return fma(fma(series, square, 2 / 3), square, 2.0) * ratio


@inlined
def negative_log(values: Vector) -> Vector:
    """−log of positive float64 values, within 2e-7. Zero gives a finite 709."""
    bits = simd.bitcast(values, np.int64)
    # Placed under the exponent of 2^52, the biased exponent reads as a float with no conversion.
    octaves = (2.0**52 + 1023) - simd.bitcast(bits >> 52 | 1075 << 52, np.float64)
    mantissa = simd.convert(simd.bitcast(bits & (1 << 52) - 1 | 1023 << 52, np.float64), np.float32)
    return fma(octaves, math.log(2), -simd.convert(log_of_mantissa(mantissa), np.float64))
