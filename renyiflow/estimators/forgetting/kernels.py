"""The default estimator's measure on the CPU, and the sums and scales that others share with it."""

import math

import numpy as np

from renyiflow.estimators.forgetting.group_loop import (
    ONES,
    Channel,
    Group,
    first_valid,
    is_kept,
    lag_row,
    lagged,
)
from renyiflow.numerics import group_rules, groups, lanes, simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.gaussian import GAUSSIAN_SCALE, GAUSSIAN_TOP, SLOPE, add_gaussian
from renyiflow.numerics.group_rules import Overlap, Scale, Settings
from renyiflow.numerics.lanes import Lanes
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES, Vector

ROOT_SLOPE = math.sqrt(-SLOPE)
AGE = Scale._fields.index("age")
_LEAST_VALUE = np.float32(1e-18 / GAUSSIAN_SCALE)  # the square of less would be a slow denormal


@inlined
def _less_square(
    total: Vector, points: Array, axis: int, at: int, others: Array, other: int, gains: Array
) -> Vector:
    # Distances are taken in the points' own type, so a large offset costs no precision.
    along = (simd.load(points[axis], at) - simd.load(others[axis], other)) * gains[axis]
    return simd.fma(-along, along, total)


@inlined
def kernel_values(
    points: Array, at: int, others: Array, other: int, gains: Array, all_axes: int
) -> Vector:
    """Of sixteen pairs, as shares of the peak over `GAUSSIAN_SCALE`."""
    exponent = simd.splat(points.dtype.type(GAUSSIAN_TOP))
    # The first two axes stand outside the loop, which the compiler would not unroll.
    exponent = _less_square(exponent, points, 0, at, others, other, gains)
    if all_axes > 1:
        exponent = _less_square(exponent, points, 1, at, others, other, gains)
    for axis in range(2, all_axes):
        exponent = _less_square(exponent, points, axis, at, others, other, gains)
    return add_gaussian(simd.splat(_LEAST_VALUE), simd.convert(exponent, np.float32))


@inlined
def _sum_from(
    lane: int, channel: Channel, at: int, lags: Array, nearest: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Sums of values and of squares for sixteen lanes and, with AVX-512, for the next sixteen."""
    points, gains, axes = channel.points, channel.gains, channel.axes * channel.dimensions
    low = high = low_squares = high_squares = simd.splat(np.float32(0))
    for index in range(len(lags)):
        other = lagged(at, max(lags[index], nearest), channel.size)
        values = kernel_values(points, at + lane, points, other + lane, gains, axes)
        low, low_squares = low + values, simd.fma(values, values, low_squares)
        if simd.HAS_LOOKUP:
            values = kernel_values(points, at + LANES, points, other + LANES, gains, axes)
            high, high_squares = high + values, simd.fma(values, values, high_squares)
    return low, low_squares, high, high_squares


@inlined
def sum_lags(channel: Channel, at: int, lags: Array, nearest: int) -> tuple[Lanes, Lanes]:
    """Each sample's mean kernel value over the lags, and its mean square."""
    low, low_squares, high, high_squares = _sum_from(0, channel, at, lags, nearest)
    if not simd.HAS_LOOKUP:  # the sums of a whole group would not fit in the registers
        high, high_squares, _, _ = _sum_from(LANES, channel, at, lags, nearest)
    share = GAUSSIAN_SCALE / len(lags)
    squares = lanes.joined(low_squares, high_squares) * (share * GAUSSIAN_SCALE)
    return lanes.joined(low, high) * share, squares


@inlined
def youngest(channel: Channel, settings: Settings) -> float:
    """The least age of any dimension's scale. At 1, one of them has just started again."""
    age = settings.oldest
    for dimension in range(channel.dimensions):
        age = min(age, channel.scales[dimension, AGE])
    return age


@inlined
def follow_scales(
    channel: Channel, group: Group, age: float, settings: Settings
) -> tuple[int, bool, bool]:
    """Set the gains from the widths, and take a full group into each dimension's scale.

    Returns the nearest lag to use, whether all have a width, and whether the group stays.
    """
    axes, nearest, has_widths, stays = channel.axes, 0.0, True, is_kept(channel, group, age)
    for dimension in range(channel.dimensions):
        scale, width = groups.load_scale(channel.scales[dimension]), channel.widths[dimension]
        nearest, has_widths = max(nearest, group_rules.nearest_lag(scale)), has_widths and width > 0
        for axis in range(axes):
            channel.gains[axes * dimension + axis] = ROOT_SLOPE / width
        if group.is_full:
            x, y = groups.stored_group(channel.points, axes * dimension, group.first, axes)
            scale = group_rules.track(scale, x, y, stays, settings)
            groups.save(scale, channel.scales[dimension])
            stays |= scale.age == 1 and age != 1
    return int(nearest), has_widths, stays


@inlined
def entropy(channel: Channel, group: Group, settings: Settings) -> tuple[Lanes, bool, bool]:
    """It is given the quantiser's step at each sample, or an empty array."""
    f, steps, age, volume = channel.sums, channel.given, youngest(channel, settings), 0.0
    overlap = Overlap(f[0], f[1], f[2], f[3], f[4])
    if age == 1 and group.is_new:
        overlap = Overlap(0.0, 0.0, 0.0, 0.0, 0.0)
    for dimension in range(channel.dimensions):
        width, step = channel.widths[dimension], np.nan
        if group.is_new:
            if len(steps):
                at = first_valid(channel.parts, group.at, channel.axes)
                step = steps[channel.number, dimension, at]
            scale = groups.load_scale(channel.scales[dimension])
            was, width = width, group_rules.kernel_width(scale, step, settings)
            overlap = group_rules.rewiden(overlap, was, width, settings)
            channel.widths[dimension] = width
        volume += group_rules.log_volume(width, settings)
    nearest, has_widths, stays = follow_scales(channel, group, age, settings)
    entropies = ones = lanes.faded_sums(lanes.load(ONES, 0), settings.keep)
    if has_widths:
        lags = channel.lags[lag_row(channel, group, age)]
        means, squares = sum_lags(channel, group.first, lags, nearest)
        entropies, after = group_rules.recur(overlap, means, squares, ones, volume, settings)
        overlap = after if group.is_full else overlap
    groups.save(overlap, f)
    return entropies, has_widths, stays
