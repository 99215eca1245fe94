"""Divergence and mutual information on the CPU, with the default estimator's groups and lags."""

import functools
from collections.abc import Callable

import numpy as np

from renyiflow.estimators.forgetting import kernels
from renyiflow.estimators.forgetting.kernels import AGE, ROOT_SLOPE, kernel_values
from renyiflow.numerics import divergence_rules, group_rules, groups, lanes, simd
from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.divergence_rules import STRIDE, Dependence, Separation
from renyiflow.numerics.gaussian import GAUSSIAN_SCALE
from renyiflow.numerics.group_rules import Settings
from renyiflow.numerics.lanes import GROUP, Lanes
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES, Vector


@inlined
def _sum_reference(
    points: Array, at: int, reference: Array, group: int, count: int, gains: Array, axes: int
) -> Lanes:
    """Each sample's mean kernel value over points that are spread evenly through the reference."""
    size = reference.shape[1] - GROUP
    low = high = simd.splat(np.float32(0))
    for index in range(count):
        other = group * STRIDE + (index * ((size << 16) // count) >> 16) & size - 1
        low = low + kernel_values(points, at, reference, other, gains, axes)
        high = high + kernel_values(points, at + LANES, reference, other + LANES, gains, axes)
    return lanes.joined(low, high) * (GAUSSIAN_SCALE / count)


@inlined
def _sum_pair_from(
    lane: int, points: Array, at: int, size: int, lags: Array, nearest: int, gains: Array, axes: int
) -> tuple[Vector, Vector, Vector]:
    """For sixteen lanes, as the sums of a whole group would not fit in the registers."""
    firsts = seconds = joints = simd.splat(np.float32(0))
    for index in range(len(lags)):
        other = kernels.lagged(at, max(lags[index], nearest), size) + lane
        first = kernel_values(points, at + lane, points, other, gains, axes)
        second = kernel_values(points[axes:], at + lane, points[axes:], other, gains[axes:], axes)
        firsts, seconds, joints = firsts + first, seconds + second, simd.fma(first, second, joints)
    return firsts, seconds, joints


@inlined
def _sum_pair(
    points: Array, at: int, size: int, lags: Array, nearest: int, gains: Array, axes: int
) -> tuple[Lanes, Lanes, Lanes]:
    """Each sample's mean kernel value in each stream, and the mean of their products."""
    task = points, at, size, lags, nearest, gains, axes
    low, high = _sum_pair_from(0, *task), _sum_pair_from(LANES, *task)
    firsts, seconds = lanes.joined(low[0], high[0]), lanes.joined(low[1], high[1])
    joints = lanes.joined(low[2], high[2])
    share = GAUSSIAN_SCALE / len(lags)
    return firsts * share, seconds * share, joints * (share * GAUSSIAN_SCALE)


@functools.cache
def divergence_for(axes: int) -> Callable[..., None]:
    def advance_rows(
        samples: tuple[Array, Array, Array],
        place: tuple[int, int, int, int],
        memory: tuple[Array, ...],
        plan: tuple[Array, int, int],
        scratch: tuple[Array, Array],
        numbers: tuple[float, ...],
        references: tuple[Array, Array, Array],
    ) -> None:
        """As the entropy's kernel. The width is the reference's, so there is no scale to track."""
        (all_parts, _, all_out), (gains, readings) = samples, scratch
        history, slots, all_seen, skipped, scales, widths, all_sums, latest = memory
        (table, slot_count, thinning), kept = plan, range(place[1], place[2], place[3])
        settings: Settings = groups.with_axes(numbers, axes, axes)
        length, size = all_parts.shape[2] // axes, slot_count * GROUP
        for number in range(len(all_parts)):
            row, shared = place[0] + number, min(number, len(references[0]) - 1)
            parts, out, points, f = all_parts[number], all_out[number], history[row], all_sums[row]
            slot, seen, age, reading = slots[row], all_seen[row], scales[row, 0, AGE], latest[row]
            sums, widths[row, 0] = Separation(f[0], f[1], f[2], f[3]), references[1][shared]
            gains[0] = gains[axes - 1] = ROOT_SLOPE / widths[row, 0]
            at, done = 0, max(-(kept.start // kept.step), 0)
            while at < length:
                first, filled = slot * GROUP, seen & GROUP - 1
                stop, end, is_whole = kernels.take(
                    parts, at, axes, axes, points, first, filled, size
                )
                taken, found = end - first - filled, kernels.repeated(reading)
                if age > 0 and taken:
                    lags = table[kernels.lag_row(age, seen, slot_count)]
                    own = kernels.sum_lags(points, first, size, lags, 0, gains, axes)[0]
                    cross = _sum_reference(
                        points, first, references[0][shared], seen >> 5, len(lags), gains, axes
                    )
                    both = divergence_rules.diverge(
                        sums, own, cross, references[2][shared], settings
                    )
                    found = simd.convert(both.readings, np.float64)
                    sums = both.sums if end == first + GROUP else sums
                done, reading = kernels.deliver(
                    parts,
                    range(at, stop),
                    axes,
                    found,
                    (filled, taken, is_whole),
                    reading,
                    readings,
                    kept,
                    done,
                    out,
                )
                if end == first + GROUP and kernels.is_kept(age, seen, thinning, slot_count):
                    slot, age = (slot + 1) % slot_count, min(age + 1, settings.oldest)
                at, seen = stop, seen + taken
            skipped[row] += length - (seen - all_seen[row])
            slots[row], all_seen[row], scales[row, 0, AGE], latest[row] = slot, seen, age, reading
            groups.save(sums, f)

    advance_rows.__qualname__ = f"divergence_{axes}"
    return kernel(advance_rows)


@functools.cache
def information_for(axes: int) -> Callable[..., None]:
    def advance_rows(
        samples: tuple[Array, Array, Array],
        place: tuple[int, int, int, int],
        memory: tuple[Array, ...],
        plan: tuple[Array, int, int],
        scratch: tuple[Array, Array],
        numbers: tuple[float, ...],
    ) -> None:
        """As the entropy's kernel, on vectors of two dimensions."""
        (all_parts, _, all_out), (gains, readings) = samples, scratch
        history, slots, all_seen, skipped, all_scales, all_widths, all_sums, latest = memory
        (table, slot_count, thinning), kept = plan, range(place[1], place[2], place[3])
        settings: Settings = groups.with_axes(numbers, axes, 2 * axes)
        length, size = all_parts.shape[2] // axes, slot_count * GROUP
        for number in range(len(all_parts)):
            row = place[0] + number
            parts, out, points, f = all_parts[number], all_out[number], history[row], all_sums[row]
            scales, widths, slot, seen = all_scales[row], all_widths[row], slots[row], all_seen[row]
            sums, reading = Dependence(f[0], f[1], f[2], f[3], f[4]), latest[row]
            at, done = 0, max(-(kept.start // kept.step), 0)
            while at < length:
                first, filled = slot * GROUP, seen & GROUP - 1
                stop, end, is_whole = kernels.take(
                    parts, at, axes, 2 * axes, points, first, filled, size
                )
                taken, found = end - first - filled, kernels.repeated(reading)
                age, nearest = min(scales[0, AGE], scales[1, AGE]), 0.0
                if age == 1 and taken and not filled:  # a scale has just started again
                    sums = Dependence(0.0, 0.0, 0.0, 0.0, 0.0)
                is_kept = kernels.is_kept(age, seen, thinning, slot_count)
                for dimension in range(2):
                    scale = groups.load_scale(scales[dimension])
                    if taken and not filled:
                        widths[dimension] = group_rules.kernel_width(scale, np.nan, settings)
                    nearest = max(nearest, group_rules.nearest_lag(scale))
                    for axis in range(axes):
                        gains[axes * dimension + axis] = ROOT_SLOPE / widths[dimension]
                    if end == first + GROUP:
                        x, y = groups.stored_group(points, axes * dimension, first, axes)
                        scale = group_rules.track(scale, x, y, is_kept, settings)
                        groups.save(scale, scales[dimension])
                        is_kept |= scale.age == 1 and age != 1
                if min(widths[0], widths[1]) > 0 and taken:
                    lags = table[kernels.lag_row(age, seen, slot_count)]
                    one, two, joint = _sum_pair(
                        points, first, size, lags, int(nearest), gains, axes
                    )
                    both = divergence_rules.depend(
                        sums, one, two, joint, float(len(lags)), settings
                    )
                    found = simd.convert(both.readings, np.float64)
                    sums = both.sums if end == first + GROUP else sums
                done, reading = kernels.deliver(
                    parts,
                    range(at, stop),
                    axes,
                    found,
                    (filled, taken, is_whole),
                    reading,
                    readings,
                    kept,
                    done,
                    out,
                )
                if end == first + GROUP and is_kept:
                    slot = (slot + 1) % slot_count
                at, seen = stop, seen + taken
            skipped[row] += length - (seen - all_seen[row])
            slots[row], all_seen[row], latest[row] = slot, seen, reading
            groups.save(sums, f)

    advance_rows.__qualname__ = f"information_{axes}"
    return kernel(advance_rows)
