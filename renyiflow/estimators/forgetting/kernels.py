"""The default estimator on the CPU: one pass over each channel, a group of 32 samples at a time.

A group that is not yet full is worked out with the lanes that it has, and again when more come.
No lane depends on a later one, so the readings are the same however the stream is cut.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from renyiflow.numerics import group_rules, groups, lanes, simd
from renyiflow.numerics.compiler import called, inlined, kernel
from renyiflow.numerics.gaussian import GAUSSIAN_SCALE, GAUSSIAN_TOP, SLOPE, add_gaussian
from renyiflow.numerics.group_rules import Overlap, Scale, Settings
from renyiflow.numerics.lanes import GROUP, Lanes
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES, Vector

ROOT_SLOPE = math.sqrt(-SLOPE)
AGE, ONES = Scale._fields.index("age"), np.ones(GROUP, np.float32)
_LEAST_VALUE = np.float32(1e-18 / GAUSSIAN_SCALE)  # the square of less would be a slow denormal
_CACHE_LINE = 64  # bytes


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
def lagged(at: int, lag: int, size: int) -> int:
    """So far before a place in a ring of this size."""
    return at - lag + (size if at < lag else 0)


@inlined
def _sum_from(
    lane: int, points: Array, at: int, size: int, lags: Array, nearest: int, gains: Array, axes: int
) -> tuple[Vector, Vector, Vector, Vector]:
    """Sums of values and of squares for sixteen lanes and, with AVX-512, for the next sixteen."""
    low = high = low_squares = high_squares = simd.splat(np.float32(0))
    for index in range(len(lags)):
        other = lagged(at, max(lags[index], nearest), size)
        values = kernel_values(points, at + lane, points, other + lane, gains, axes)
        low, low_squares = low + values, simd.fma(values, values, low_squares)
        if simd.HAS_LOOKUP:
            values = kernel_values(points, at + LANES, points, other + LANES, gains, axes)
            high, high_squares = high + values, simd.fma(values, values, high_squares)
    return low, low_squares, high, high_squares


@inlined
def sum_lags(
    points: Array, at: int, size: int, lags: Array, nearest: int, gains: Array, all_axes: int
) -> tuple[Lanes, Lanes]:
    """Each sample's mean kernel value over the lags, and its mean square."""
    task = points, at, size, lags, nearest, gains, all_axes
    low, low_squares, high, high_squares = _sum_from(0, *task)
    if not simd.HAS_LOOKUP:  # the sums of a whole group would not fit in the registers
        high, high_squares, _, _ = _sum_from(LANES, *task)
    share = GAUSSIAN_SCALE / len(lags)
    squares = lanes.joined(low_squares, high_squares) * (share * GAUSSIAN_SCALE)
    return lanes.joined(low, high) * share, squares


@inlined
def _take_whole_group(parts: Array, at: int, axes: int, points: Array, first: int) -> bool:
    """Returns False, having taken some or none of it, if any sample is invalid."""
    for dimension in range(len(parts)):
        x, y = groups.read_group(parts[dimension], at, axes)
        if not groups.are_valid(x, y):
            return False
        simd.store(points[axes * dimension], first, x)
        if axes == 2:
            simd.store(points[2 * dimension + 1], first, y)
    return True


@inlined
def take(
    parts: Array,
    at: int,
    axes: int,
    all_axes: int,
    points: Array,
    first: int,
    filled: int,
    size: int,
) -> tuple[int, int, bool]:
    """Fill the group at `first` in a ring of `size`, as far as the samples from `at` allow.

    Returns how far the samples and the ring have got, and whether each sample has its own lane.
    """
    stop, end = at + GROUP, first + GROUP
    is_whole = not filled and axes * stop <= parts.shape[1]
    is_whole = is_whole and _take_whole_group(parts, at, axes, points, first)
    if not is_whole:
        stop, end = groups.fill(parts, at, axes, points, first + filled, end)
    if not first and points.shape[1] > size:
        for axis in range(all_axes):
            simd.store(points[axis], size, lanes.load(points[axis], 0))
    return stop, end, is_whole


@inlined
def is_kept(age: float, seen: int, thinning: int, slots: int) -> bool:
    return thinning == 1 or age == 0 or group_rules.is_sampled(seen >> 5, thinning, slots)


@inlined
def lag_row(age: float, seen: int, slots: int) -> int:
    cycled = slots - 1 + (seen >> 5 & groups.CYCLE - 1)
    return int(age) if age < slots - 1 else cycled


@inlined
def repeated(reading: float) -> Lanes:
    return simd.convert(lanes.load(ONES, 0), np.float64) * reading


@inlined
def _first_valid(parts: Array, at: int, axes: int) -> int:
    while not groups.is_valid_at(parts, at, axes):
        at += 1
    return at


@called
def _report(
    parts: Array, times: range, axes: int, readings: Array, lane: int, kept: range, out: Array
) -> None:
    """Write the readings of some times. `readings[lane]` is the one before them."""
    for at in times:
        lane += groups.is_valid_at(parts, at, axes)
        if kept.start <= at < kept.stop and (kept.step == 1 or not (at - kept.start) % kept.step):
            out[(at - kept.start) // kept.step if kept.step > 1 else at - kept.start] = readings[
                lane
            ]


@inlined
def deliver(
    parts: Array, times: range, axes: int, found: Lanes, intake: tuple[int, int, bool],
    reading: float, readings: Array, kept: range, done: int, out: Array,
) -> tuple[int, float]:  # fmt: skip
    """Write out what a group found. Returns the count of readings written, and the latest."""
    (filled, taken, is_whole), next_kept = intake, kept.start + done * kept.step
    if is_whole and kept.step == 1 and next_kept == times.start and times.stop <= kept.stop:
        simd.store(out, done, found)
        return done + GROUP, lanes.last(found)
    simd.store(readings, LANES, found)
    readings[LANES - 1 + filled], stop = reading, min(times.stop, kept.stop)
    if next_kept < stop:
        _report(parts, times, axes, readings, LANES - 1 + filled, kept, out)
        done += (stop - 1 - next_kept) // kept.step + 1
    return done, readings[LANES - 1 + filled + taken]


@functools.cache
def kernel_for(axes: int, is_joint: bool) -> Callable[..., None]:
    """With the counts as constants, the compiler unrolls the loops over them."""

    def advance_rows(
        samples: tuple[Array, Array, Array],
        place: tuple[int, int, int, int],
        memory: tuple[Array, ...],
        plan: tuple[Array, int, int],
        scratch: tuple[Array, Array],
        numbers: tuple[float, ...],
    ) -> None:
        """Parts are (channels, dimensions, time · axes). `kept` are the times that go to `out`."""
        (all_parts, steps, all_out), (gains, readings) = samples, scratch
        history, slots, all_seen, skipped, all_scales, all_widths, overlaps, latest = memory
        (table, slot_count, thinning), kept = plan, range(place[1], place[2], place[3])
        dimensions = all_parts.shape[1] if is_joint else 1
        settings: Settings = groups.with_axes(numbers, axes, axes * dimensions)
        length, size = all_parts.shape[2] // axes, slot_count * GROUP
        ones = lanes.faded_sums(lanes.load(ONES, 0), settings.keep)
        row_lines = history[0].size * history.itemsize // _CACHE_LINE
        ahead = min(-(-row_lines * GROUP // length), 32) if len(all_parts) > 1 else 0
        for number in range(len(all_parts)):
            row = place[0] + number
            parts, out, points = all_parts[number, :dimensions], all_out[number], history[row]
            scales, widths, slot, seen = all_scales[row], all_widths[row], slots[row], all_seen[row]
            f = overlaps[row]
            overlap, reading = Overlap(f[0], f[1], f[2], f[3], f[4]), latest[row]
            at, line, done = 0, 0, max(-(kept.start // kept.step), 0)
            while at < length:
                # Short rows would otherwise wait for each history to come from memory.
                for _ in range(ahead if line < row_lines else 0):
                    simd.prefetch(history, ((row + 1) * row_lines + line) * _CACHE_LINE)
                    line += 1

                first, filled = slot * GROUP, seen & GROUP - 1
                stop, end, is_whole = take(
                    parts, at, axes, axes * dimensions, points, first, filled, size
                )
                taken = end - first - filled

                age, nearest, volume, has_scale = settings.oldest, 0.0, 0.0, True
                for dimension in range(dimensions):
                    age = min(age, scales[dimension, AGE])
                if age == 1 and taken and not filled:  # the scale has just started again
                    overlap = Overlap(0.0, 0.0, 0.0, 0.0, 0.0)
                stays = is_kept(age, seen, thinning, slot_count)
                for dimension in range(dimensions):
                    scale, width = groups.load_scale(scales[dimension]), widths[dimension]
                    if taken and not filled:
                        step = np.nan
                        if len(steps):
                            step = steps[number, dimension, _first_valid(parts, at, axes)]
                        widths[dimension] = group_rules.kernel_width(scale, step, settings)
                        overlap = group_rules.rewiden(overlap, width, widths[dimension], settings)
                        width = widths[dimension]
                    has_scale &= width > 0
                    nearest = max(nearest, group_rules.nearest_lag(scale))
                    volume += group_rules.log_volume(width, settings)
                    for axis in range(axes):
                        gains[axes * dimension + axis] = ROOT_SLOPE / width
                    if end == first + GROUP:
                        x, y = groups.stored_group(points, axes * dimension, first, axes)
                        scale = group_rules.track(scale, x, y, stays, settings)
                        groups.save(scale, scales[dimension])
                        stays |= scale.age == 1 and age != 1

                if has_scale and taken:
                    lags = table[lag_row(age, seen, slot_count)]
                    means, squares = sum_lags(
                        points, first, size, lags, int(nearest), gains, axes * dimensions
                    )
                    found = group_rules.recur(overlap, means, squares, ones, volume, settings)
                    entropies = simd.convert(found.entropies, np.float64)
                    overlap = found.overlap if end == first + GROUP else overlap
                else:
                    entropies = repeated(reading)

                intake = filled, taken, is_whole
                done, reading = deliver(
                    parts,
                    range(at, stop),
                    axes,
                    entropies,
                    intake,
                    reading,
                    readings,
                    kept,
                    done,
                    out,
                )
                if end == first + GROUP and stays:
                    slot = slot + 1 if slot + 1 < slot_count else 0
                at, seen = stop, seen + taken
            skipped[row] += length - (seen - all_seen[row])
            slots[row], all_seen[row], latest[row] = slot, seen, reading
            groups.save(overlap, f)

    advance_rows.__qualname__ = f"advance_rows_{axes}_{is_joint}"
    return kernel(advance_rows)
