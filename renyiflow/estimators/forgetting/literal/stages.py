"""The stages of the literal recursion on the CPU, in the order in which a tile meets them.

A tile is one channel over a stretch of time that fits the cache. `start` is where its own samples
begin among its points.
"""

from typing import NamedTuple

import numpy as np

from renyiflow import rules
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import copy, inlined
from renyiflow.numerics.gaussian import SLOPE, negative_log
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.window_sums import sum_one, sum_one_precisely, sum_sixteen
from renyiflow.rules import Settings, peak, suits_float32

_IMPULSE = np.eye(1, LANES)[0]
_FEW = 4  # this many samples are summed faster one by one than as a part-filled vector


class Tile(NamedTuple):
    """Scratch space. Rows are padded by LANES, and hold valid samples only, packed to the left."""

    points: Array  # (axes, window + time): the end of the history, then the samples
    valid: Array  # filled in only if some samples are invalid
    counts: Array  # the valid samples, and those before this tile
    variances: Array  # of the kernel, if the scale is tracked
    peaks: Array  # of the kernel, likewise
    values: Array  # window sums, and then potentials
    before: Array  # the potential before this tile


COUNT, SEEN = range(2)


@inlined
def load(tile: Tile, start: int, parts: Array) -> None:
    """Take samples whose I and Q are interleaved."""
    xs, ys = tile.points[0, start:], tile.points[-1, start:]
    if len(tile.points) == 1:
        copy(parts, xs)
        return
    for index in range(len(parts) // 2):
        xs[index], ys[index] = parts[2 * index], parts[2 * index + 1]


@inlined
def _all_valid(points: Array, first: int, stop: int) -> bool:
    # In the points' own type, where the bound may be infinity, so that the loop is twice as wide.
    is_valid, bound = True, points.dtype.type(rules.LARGEST_SAMPLE)
    for axis in range(len(points)):
        values = points[axis, first:stop]
        for index in range(len(values)):
            is_valid &= abs(values[index]) < bound
    return is_valid


@inlined
def gather(tile: Tile, start: int, length: int, history: Array, seen: int) -> None:
    """Drop invalid samples, put the history before the rest, and keep the new history."""
    points, count = tile.points, length
    if not _all_valid(points, start, start + length):
        count = 0
        for index in range(length):
            x, y = points[0, start + index], points[-1, start + index]
            tile.valid[index] = rules.is_valid(x, y)
            points[0, start + count], points[-1, start + count] = x, y
            count += tile.valid[index]
    for axis in range(len(points)):
        copy(history[axis], points[axis])
        copy(points[axis, count : count + history.shape[1]], history[axis])
    tile.counts[COUNT], tile.counts[SEEN] = count, seen


@inlined
def track(tile: Tile, start: int, fields: Array, settings: Settings) -> None:
    """Choose each sample's kernel by eq. 9, from the samples before it."""
    xs, ys, variance = tile.points[0, start:], tile.points[-1, start:], fields[0]
    for index in range(tile.counts[COUNT]):
        y = np.float64(ys[index]) if len(tile.points) == 2 else 0.0
        tile.variances[index] = rules.kernel_variance(variance, settings)
        variance = rules.literal_variance(variance, np.float64(xs[index]), y, settings)
    fields[0] = variance


@inlined
def sum_windows(tile: Tile, window: int, fixed_variance: float) -> None:
    """Sum the kernel over each sample's window. A fixed variance of zero means a tracked one."""
    variances = simd.splat(fixed_variance)
    slopes, by_vector = SLOPE / variances, True
    points, sums, count = tile.points, tile.values, tile.counts[COUNT]
    for first in range(0, count, LANES):
        if not fixed_variance:
            variances = simd.load(tile.variances, first)
            slopes = SLOPE / variances
            simd.store(tile.peaks, first, _peaks(slopes, len(points)))
            by_vector = _suits(points, simd.least(variances), simd.greatest(variances))
        if by_vector and count - first > _FEW:
            lags = range(1, window + 1)
            simd.store(sums, first, sum_sixteen(points, window + first, lags, slopes))
            continue
        for index in range(first, min(first + LANES, count)):
            x, y = points[0, window + index], points[-1, window + index]
            others, variance = range(index, index + window), simd.lane(variances, index - first)
            if _suits(points, variance, variance):
                sums[index] = sum_one(points, x, y, others, simd.lane(slopes, index - first))
            else:
                sums[index] = sum_one_precisely(points, x, y, others, variance)


@inlined
def _peaks(slopes: simd.Vector, axes: int) -> simd.Vector:
    peaks = slopes * (1 / (2 * np.pi * SLOPE))
    return peaks if axes == 2 else simd.sqrt(peaks)


@inlined
def find_peaks(tile: Tile) -> None:
    """What `sum_windows` does on the way, for a tile whose sums come from elsewhere."""
    for first in range(0, tile.counts[COUNT], LANES):
        slopes = SLOPE / simd.load(tile.variances, first)
        simd.store(tile.peaks, first, _peaks(slopes, len(tile.points)))


@inlined
def _suits(points: Array, least: float, greatest: float) -> bool:
    return points.itemsize == 8 or (suits_float32(least) and suits_float32(greatest))


@inlined
def _prefix_sums(terms: simd.Vector, keep: float) -> simd.Vector:
    """Lane i becomes the sum over j ≤ i of keep^(i − j) · terms[j]."""
    terms = simd.fma(simd.delay(terms, 1), keep, terms)
    terms = simd.fma(simd.delay(terms, 2), keep**2, terms)
    terms = simd.fma(simd.delay(terms, 4), keep**4, terms)
    return simd.fma(simd.delay(terms, 8), keep**8, terms)


@inlined
def _recur_by_sixteen(
    values: Array, potential: float, gain: float, keep: float, faint: float
) -> int:
    """With a fixed kernel and a full window, eq. 7 is linear: take sixteen steps at once.

    Returns how many values it did. It stops early where the potential becomes faint.
    """
    fading = _prefix_sums(simd.load(_IMPULSE, 0) * keep, keep)
    last_fading = simd.lane(fading, LANES - 1)
    for first in range(0, len(values) - LANES + 1, LANES):
        sums = _prefix_sums(simd.convert(simd.load(values, first), np.float32), keep)
        fresh = simd.convert(sums, np.float64) * gain
        potentials = simd.fma(fading, potential, fresh)
        if potential * last_fading < faint and simd.least(potentials) < faint:
            return first
        simd.store(values, first, potentials)
        potential = potential * last_fading + simd.lane(fresh, LANES - 1)
    return len(values) - len(values) % LANES


@inlined
def recur(
    tile: Tile,
    start: int,
    potential: float,
    window: int,
    fixed_variance: float,
    faint: float,
    settings: Settings,
) -> float:
    """Turn window sums into potentials, in place. Returns the last.

    A sum below `faint` may have lost its tails, and is done again if the potential is as small.
    """
    variance, weight, keep = fixed_variance, settings.forgetting, 1 - settings.forgetting
    points, values, index = tile.points, tile.values[: tile.counts[COUNT]], 0
    height = peak(variance, len(points))
    while index < len(values):
        filled = min(tile.counts[SEEN] + index, window)
        if not fixed_variance:
            variance, height = tile.variances[index], tile.peaks[index]
        elif filled == window and len(values) - index >= LANES:
            gain = weight * height / window
            done = _recur_by_sixteen(values[index:], potential, gain, keep, faint * height / window)
            if done:
                index += done
                potential = values[index - 1]
                continue
        if filled:
            total, at = values[index], start + index
            if total < faint and potential * keep * filled < faint * height:
                others = range(at - filled, at)
                total = sum_one_precisely(points, points[0, at], points[-1, at], others, variance)
            potential = rules.recur(potential, total / filled, height, settings)
        values[index] = potential
        index += 1
    return potential


@inlined
def report(tile: Tile, length: int, first: int, stride: int, out: Array) -> None:
    """Fill `out` with the entropies from `first` on. A skipped sample repeats the one before."""
    values, packed = tile.values, tile.counts[COUNT]
    if packed < length:
        for index in range(length - 1, -1, -1):
            values[index] = values[packed - 1] if packed else tile.before[0]
            packed -= tile.valid[index]
    if first or stride > 1:
        for index in range(len(out)):
            values[index] = values[first + index * stride]
    whole = len(out) - len(out) % LANES
    for index in range(0, whole, LANES):
        simd.store(out, index, negative_log(simd.load(values, index)))
    if whole < len(out):
        tail = negative_log(simd.load(values, whole))
        for index in range(whole, len(out)):
            out[index] = simd.lane(tail, index - whole)
