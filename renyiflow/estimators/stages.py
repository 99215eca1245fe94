"""The CPU kernels of the forgetting recursion, in the order in which a tile meets them.

A tile is a few channels over a stretch of time that fits the cache. Arrays named in `Tile` have a
row for each of its channels; state arrays are passed already cut down to those channels.
`start` is where the tile's own samples begin among its points.
"""

from typing import NamedTuple

import numpy as np

from renyiflow import rules
from renyiflow.estimators import simd
from renyiflow.estimators.compiler import copy, inlined, kernel
from renyiflow.estimators.gaussian import SLOPE, negative_log
from renyiflow.estimators.samples import Array
from renyiflow.estimators.simd import LANES
from renyiflow.estimators.window_sums import sum_one, sum_one_precisely, sum_sixteen
from renyiflow.rules import Settings, Tracker, peak, suits_float32

_IMPULSE = np.eye(1, LANES)[0]
_FEW = 4  # this many samples are summed faster one by one than as a part-filled vector


class Tile(NamedTuple):
    """Scratch space. Rows are padded by LANES, and hold valid samples only, packed to the left."""

    points: Array  # (rows, axes, span + time): the end of the history, then the samples
    valid: Array  # (rows, time), filled in only for rows that have invalid samples
    counts: Array  # (rows,) valid samples
    seen: Array  # (rows,) valid samples before this tile
    steps: Array  # (rows, time) of the quantiser, if the caller knows them
    variances: Array  # (rows, time) of the kernel, if the scale is tracked
    peaks: Array  # (rows, time) of the kernel, likewise
    weights: Array  # (rows, time) in the recurrence, if it is guarded
    values: Array  # (rows, time) window sums, and then potentials
    before: Array  # (rows,) the potential before this tile


@inlined
def _all_valid(points: Array, first: int, stop: int) -> bool:
    invalid = 0
    for axis in range(len(points)):
        values = points[axis, first:stop]
        for index in range(len(values)):
            invalid |= not rules.is_valid(values[index], 0.0)
    return invalid == 0


@kernel
def gather(
    tile: Tile, start: int, length: int, history: Array, seen: Array, skipped: Array
) -> None:
    """Drop invalid samples, put the history before the rest, and keep the new history."""
    span = history.shape[2]
    for row in range(len(history)):
        points, count = tile.points[row], length
        if not _all_valid(points, start, start + length):
            count = 0
            for index in range(length):
                x, y = points[0, start + index], points[-1, start + index]
                tile.valid[row, index] = rules.is_valid(x, y)
                points[0, start + count], points[-1, start + count] = x, y
                tile.steps[row, count] = tile.steps[row, index]
                count += tile.valid[row, index]
        for axis in range(len(points)):
            copy(history[row, axis], points[axis])
            copy(points[axis, count : count + span], history[row, axis])
        tile.counts[row], tile.seen[row] = count, seen[row]
        seen[row] += count
        skipped[row] += length - count


@inlined
def load_tracker(f: Array) -> Tracker:
    return Tracker(
        f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9], f[10], f[11], f[12], f[13]
    )


@inlined
def save_tracker(tracker: Tracker, fields: Array) -> None:
    for index, value in enumerate(tracker):
        fields[index] = value


@kernel
def track_guarded(
    tile: Tile, start: int, trackers: Array, has_steps: bool, settings: Settings
) -> None:
    """Choose each sample's kernel, and its weight in the recurrence."""
    for row in range(len(trackers)):
        xs, ys = tile.points[row, 0, start:], tile.points[row, -1, start:]
        variances, weights = tile.variances[row], tile.weights[row]
        tracker = load_tracker(trackers[row])
        for index in range(tile.counts[row]):
            y = np.float64(ys[index]) if tile.points.shape[1] == 2 else 0.0
            tracker = rules.track(tracker, np.float64(xs[index]), y, settings)
            step = tile.steps[row, index] if has_steps else -1.0
            weights[index] = rules.recurrence_weight(tracker, settings)
            variances[index] = rules.guarded_variance(tracker, step, settings)
        save_tracker(tracker, trackers[row])


@kernel
def track_literal(tile: Tile, start: int, trackers: Array, settings: Settings) -> None:
    """The same by eq. 9, where a sample's width comes from the samples before it."""
    for row in range(len(trackers)):
        xs, ys = tile.points[row, 0, start:], tile.points[row, -1, start:]
        variance = trackers[row, 0]
        for index in range(tile.counts[row]):
            y = np.float64(ys[index]) if tile.points.shape[1] == 2 else 0.0
            tile.variances[row, index] = rules.kernel_variance(variance, 0.0, settings)
            variance = rules.literal_variance(variance, np.float64(xs[index]), y, settings)
        trackers[row, 0] = variance


@kernel
def sum_windows(tile: Tile, rows: int, gap: int, window: int, fixed_variance: float) -> None:
    """Sum the kernel over each sample's window. A fixed variance of zero means a tracked one."""
    span, variances = gap + window, simd.splat(fixed_variance)
    slopes, by_vector = SLOPE / variances, True
    for row in range(rows):
        points, sums, count = tile.points[row], tile.values[row], tile.counts[row]
        for first in range(0, count, LANES):
            if not fixed_variance:
                variances = simd.load(tile.variances[row], first)
                slopes = SLOPE / variances
                simd.store(tile.peaks[row], first, _peaks(slopes, len(points)))
                by_vector = _suits(points, simd.least(variances), simd.greatest(variances))
            if by_vector and count - first > _FEW:
                lags = range(gap + 1, span + 1)
                simd.store(sums, first, sum_sixteen(points, span + first, lags, slopes))
                continue
            for index in range(first, min(first + LANES, count)):
                x, y = points[0, span + index], points[-1, span + index]
                others, variance = range(index, index + window), simd.lane(variances, index - first)
                if _suits(points, variance, variance):
                    sums[index] = sum_one(points, x, y, others, simd.lane(slopes, index - first))
                else:
                    sums[index] = sum_one_precisely(points, x, y, others, variance)


@inlined
def _peaks(slopes: simd.Vector, axes: int) -> simd.Vector:
    peaks = slopes * (1 / (2 * np.pi * SLOPE))
    return peaks if axes == 2 else simd.sqrt(peaks)


@kernel
def find_peaks(tile: Tile) -> None:
    """What `sum_windows` does on the way, for a tile of one row whose sums come from elsewhere."""
    for first in range(0, tile.counts[0], LANES):
        slopes = SLOPE / simd.load(tile.variances[0], first)
        simd.store(tile.peaks[0], first, _peaks(slopes, tile.points.shape[1]))


@inlined
def _suits(points: Array, least: float, greatest: float) -> bool:
    return points.itemsize == 8 or (suits_float32(least) and suits_float32(greatest))


@kernel
def recur_guarded(tile: Tile, potentials: Array, gap: int, window: int, settings: Settings) -> None:
    """Turn window sums into potentials, in place."""
    for row in range(len(potentials)):
        values, peaks, weights = tile.values[row], tile.peaks[row], tile.weights[row]
        tile.before[row] = potential = potentials[row]
        behind_gap = np.float64(tile.seen[row] - gap)
        for index in range(tile.counts[row]):
            if weights[index]:
                overlap = values[index] / min(behind_gap + index, window)
                change = rules.update(overlap, peaks[index], weights[index], settings)
                potential = rules.apply(change, potential)
            values[index] = potential
        potentials[row] = potential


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


@kernel
def recur_literal(
    tile: Tile,
    start: int,
    potentials: Array,
    window: int,
    fixed_variance: float,
    faint: float,
    settings: Settings,
) -> None:
    """The same with no guards, and so with no gap and no floor under the potential.

    A sum below `faint` may have lost its tails, and is done again if the potential is as small.
    """
    variance, weight, keep = fixed_variance, settings.forgetting, 1 - settings.forgetting
    height = peak(variance, tile.points.shape[1])
    for row in range(len(potentials)):
        points, values, index = tile.points[row], tile.values[row, : tile.counts[row]], 0
        tile.before[row] = potential = potentials[row]
        while index < len(values):
            filled = min(tile.seen[row] + index, window)
            if not fixed_variance:
                variance, height = tile.variances[row, index], tile.peaks[row, index]
            elif filled == window and len(values) - index >= LANES:
                gain = weight * height / window
                done = _recur_by_sixteen(
                    values[index:], potential, gain, keep, faint * height / window
                )
                if done:
                    index += done
                    potential = values[index - 1]
                    continue
            if filled:
                total = values[index]
                if total < faint and potential * keep * filled < faint * height:
                    at = start + index
                    others = range(at - filled, at)
                    total = sum_one_precisely(
                        points, points[0, at], points[-1, at], others, variance
                    )
                change = rules.update(total / filled, height, weight, settings)
                potential = rules.apply(change, potential)
            values[index] = potential
            index += 1
        potentials[row] = potential


@kernel
def report(tile: Tile, length: int, entropies: Array, start: int) -> None:
    """Write the entropies from `start`. A skipped sample repeats the reading before it."""
    for row in range(len(entropies)):
        values, packed = tile.values[row], tile.counts[row]
        if packed < length:
            for index in range(length - 1, -1, -1):
                values[index] = values[packed - 1] if packed else tile.before[row]
                packed -= tile.valid[row, index]
        out = entropies[row, start : start + length]
        whole = length - length % LANES
        for first in range(0, whole, LANES):
            simd.store(out, first, negative_log(simd.load(values, first)))
        tail = negative_log(simd.load(values, whole))
        for index in range(whole, length):
            out[index] = simd.lane(tail, index - whole)
