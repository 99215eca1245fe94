"""A group of 32 samples as one value: two or four vectors on a CPU, and a warp on a GPU.

These are all the operations across lanes that `group_rules` may use. gpu/lanes.cuh has their twins.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.gaussian import log_of_mantissa
from renyiflow.numerics.simd import Lowering, VectorType, fma, primitive

GROUP = 32
# These exist only inside compiled code.
Lanes = Any  # in the samples' type
Shares = Any  # in float32

load = simd.loader(GROUP)
minimum, maximum = simd.minimum, simd.maximum
magnitude, rint, where, count = simd.magnitude, simd.rint, simd.where, simd.count


def _rearranging(choose: Any) -> Any:
    """A primitive that makes a group from two vectors, with lane i their lane `choose(i)`."""

    def typed(_: Any, first: Any, second: Any) -> Lowering:
        def lower(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return simd.shuffle(
                builder, values[0], values[1], [choose(lane) for lane in range(GROUP)]
            )

        return VectorType(first.dtype, GROUP)(first, second), lower

    return primitive(typed)


joined = _rearranging(lambda lane: lane)  # two halves
evens, odds = _rearranging(lambda lane: 2 * lane), _rearranging(lambda lane: 2 * lane + 1)
first_pairs = _rearranging(lambda lane: lane // 2 + lane % 2 * GROUP)
last_pairs = _rearranging(lambda lane: (GROUP + lane) // 2 + lane % 2 * GROUP)


@primitive
def delayed(_: Any, group: Any, first: Any) -> Lowering:
    """Each lane's predecessor, with `first` before them all."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        before = context.cast(builder, values[1], first, group.dtype)
        moved = simd.shuffle(builder, values[0], values[0], [0, *range(GROUP - 1)])
        return builder.insert_element(moved, before, ir.IntType(32)(0))

    return group(group, first), lower


@inlined
def centred(group: Lanes, mean: float) -> Lanes:
    """Less a mean that has more digits than the group's type, as it does on a large offset."""
    rounded = simd.lane(simd.zeros_like(group) + mean, 0)
    return group - rounded - (mean - rounded)


@inlined
def total(group: Lanes) -> float:
    return np.float64(simd.total(group))


@inlined
def least(group: Lanes) -> float:
    return np.float64(simd.least(group))


@inlined
def last(group: Lanes) -> float:
    return np.float64(simd.lane(group, GROUP - 1))


@primitive
def sustained(_: Any, group: Any) -> Lowering:
    """The greatest value that is reached in each of eight interleaved sets of lanes.

    Eight samples in a row reach it, and fewer than eight outliers cannot raise it.
    """

    def lower(context: Any, builder: Any, _: Any, values: Any) -> Any:
        folds = [simd.choice(">")] * 2 + [simd.choice("<")] * 3
        return builder.fpext(simd.fold(builder, values[0], folds), ir.DoubleType())

    return types.float64(group), lower


@inlined
def faded_sums(group: Lanes, keep: float) -> Lanes:
    """Lane i becomes the sum over j ≤ i of keep^(i − j) · group[j]."""
    group = fma(simd.delay(group, 1), keep, group)
    group = fma(simd.delay(group, 2), keep**2, group)
    group = fma(simd.delay(group, 4), keep**4, group)
    group = fma(simd.delay(group, 8), keep**8, group)
    return fma(simd.delay(group, 16), keep**16, group)


@inlined
def log(group: Lanes) -> Lanes:
    """Of positive float32 values, within 2e-7 or a rounding of the result."""
    bits = simd.bitcast(group, np.int32)
    # Placed under the exponent of 2^23, the biased exponent reads as a float with no conversion.
    octaves = simd.bitcast(bits >> 23 | 150 << 23, np.float32) - (2.0**23 + 127)
    mantissa = simd.bitcast(bits & (1 << 23) - 1 | 127 << 23, np.float32)
    return fma(octaves, np.log(2), log_of_mantissa(mantissa))
