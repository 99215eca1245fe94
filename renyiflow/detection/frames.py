"""Five statistics of each frame of samples. Frames share no state, so any can go to any thread."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from renyiflow import rules
from renyiflow.devices import is_on_gpu
from renyiflow.dsp.filtering import working_type
from renyiflow.errors import ParameterError, require_count
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import copy, inlined, kernel
from renyiflow.numerics.gaussian import GAUSSIAN_SCALE, GAUSSIAN_TOP, SLOPE, add_gaussian
from renyiflow.numerics.samples import Array, axes_of, interleaved
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import run_by_tile

SHORTEST_FRAME, LONGEST_FRAME = 32, 1 << 16
# For the shape, each sample meets those this far round its frame: far enough not to be neighbours
# in an oversampled signal, and uneven enough not to fall in step with a tone.
_LAG_FRACTIONS = np.array([0.13, 0.17, 0.23, 0.29, 0.33, 0.37, 0.43, 0.47])
LAGS = len(_LAG_FRACTIONS)
_SELF_PAIRS = 8  # among the entropy's pairs in a frame, of a sample with itself

# What a kernel finds for a frame, on either device. Overlaps are sums of the kernel over its pairs.
SUMS = OFFSET, VARIANCE, WIDE_OVERLAP, NARROW_OVERLAP, NARROW_VARIANCE, SQUARED_POWERS = range(6)


class FrameStatistics(NamedTuple):
    """Each is shaped (channels, frames). A frame with too many invalid samples is NaN in all."""

    level: Array  # the variance, in dB. −inf for a constant frame, which is 0 in shape and spectrum
    entropy: Array  # quadratic, in nats. NaN for a constant frame
    shape: Array  # by how much a Gaussian of this variance would have more entropy
    spectrum: Array  # the quadratic entropy of the spectrum, less that of white noise
    offset: Array  # the size of the mean, which is left out of the others


def require_frame(frame: int) -> int:
    if require_count("frame", frame, SHORTEST_FRAME, LONGEST_FRAME) % LANES:
        raise ParameterError(f"frame must be a multiple of {LANES}, not {frame}")
    return int(frame)


def null_spreads(frame: int, axes: int) -> FrameStatistics:
    """The deviation of each statistic on white Gaussian noise. The offset's is in deviations."""
    relative = math.sqrt(2 / (axes * frame))
    first, second = ((1 - share / 9) ** (-axes / 2) - 1 for share in (1, 4))
    shape = math.sqrt((4 * (first - axes / 18) + (second - 2 * first) / LAGS) / frame)
    spreads = 10 / math.log(10) * relative, math.nan, shape, relative, relative / math.sqrt(2)
    return FrameStatistics(*np.array(spreads))


@functools.lru_cache(8)
def _lags(frame: int) -> Array:
    """The shape's lags, and then where the entropy's partners begin, for each 16 samples in turn.

    Those 16 are taken in reverse, so each meets its partner at another lag. That samples all the
    frame's pairs evenly, and a carrier of any period is seen at every phase.
    """
    numbers = np.random.RandomState(0).permutation(frame // 2)
    firsts = np.arange(0, frame, LANES).repeat(LAGS)
    parities = [int(number).bit_count() % 2 for number in numbers]  # even under any modulus
    spread = (firsts + 2 * numbers + parities) % frame
    return np.append(np.rint(_LAG_FRACTIONS * frame), spread).astype(np.int64)


@inlined
def _moments(points: Array, frame: int) -> tuple[float, float, float]:
    """The mean of each axis, and the variance of one."""
    mean_x = mean_y = 0.0
    squares = simd.splat(0.0)
    for axis in range(len(points)):
        # Counted from the first sample, so that a constant frame has no variance at all.
        values, total, origin = points[axis], simd.splat(0.0), np.float64(points[axis, 0])
        for first in range(0, frame, LANES):
            total = total + (simd.convert(simd.load(values, first), np.float64) - origin)
        mean_x, mean_y = mean_y, origin + simd.total(total) / frame
        for first in range(0, frame, LANES):
            off = simd.convert(simd.load(values, first), np.float64) - mean_y
            squares = simd.fma(off, off, squares)
    variance = simd.total(squares) / ((frame - 1) * len(points))
    return (mean_x, mean_y, variance) if len(points) == 2 else (mean_y, 0.0, variance)


@inlined
def _patch(points: Array, frame: int) -> None:
    """An invalid sample takes the value of the one half a frame away."""
    for index in range(frame):
        if not rules.is_valid(points[0, index], points[-1, index]):
            twin = (index + frame // 2) % frame
            points[0, index], points[-1, index] = points[0, twin], points[-1, twin]


@inlined
def _rests(values: Array, frame: int) -> bool:
    """Whether some three values in a row are the same."""
    stillest = simd.splat(np.float32(np.inf))
    for start in range(0, frame, LANES):
        first = min(start, frame - LANES - 2)
        move, later = (
            simd.load(values, first + 1) - simd.load(values, first),
            simd.load(values, first + 2) - simd.load(values, first),
        )
        stillest = simd.minimum(simd.fma(move, move, later * later), stillest)
    return bool(simd.count(stillest > 0.0) < LANES)


@inlined
def _least_move_squared(values: Array, frame: int) -> float:
    least = simd.splat(np.float32(np.inf))
    for start in range(0, frame, LANES):
        first = min(start, frame - LANES - 2)
        move = simd.load(values, first + 1) - simd.load(values, first)
        least = simd.minimum(simd.where(move * move > 0.0, move * move, np.inf), least)
    return float(simd.least(least))


@inlined
def _step_squared(unit: Array, frame: int) -> float:
    """Of the quantiser. It is zero unless an axis that moves also rests."""
    xs, ys = unit[0], unit[-1]
    x_rests, y_rests = _rests(xs, frame), len(unit) == 2 and _rests(ys, frame)
    if not (x_rests or y_rests):
        return 0.0
    along, up = _least_move_squared(xs, frame), _least_move_squared(ys, frame)
    return min(along, up) if (x_rests and along < np.inf) or (y_rests and up < np.inf) else 0.0


@inlined
def _squared_distances(x: simd.Vector, y: simd.Vector, unit: Array, other: int) -> simd.Vector:
    along = x - simd.load(unit[0], other)
    if len(unit) == 1:
        return along * along
    up = y - simd.load(unit[1], other)
    return simd.fma(up, up, along * along)


@inlined
def _overlaps(unit: Array, frame: int, lags: Array, narrow: float) -> tuple[float, float]:
    wide_sum = narrow_sum = simd.splat(np.float32(0))
    wide_slope, narrow_slope = np.float32(SLOPE), np.float32(SLOPE / narrow)
    for first in range(0, frame, LANES):
        x, y = simd.load(unit[0], first), simd.load(unit[-1], first)
        back_x, back_y = simd.reverse(x), simd.reverse(y)
        for number in range(LAGS):
            squared = _squared_distances(x, y, unit, first + lags[number])
            wide_sum = add_gaussian(wide_sum, simd.fma(squared, wide_slope, GAUSSIAN_TOP))
            squared = _squared_distances(back_x, back_y, unit, lags[LAGS + first // 2 + number])
            narrow_sum = add_gaussian(narrow_sum, simd.fma(squared, narrow_slope, GAUSSIAN_TOP))
    return simd.total(wide_sum) * GAUSSIAN_SCALE, simd.total(narrow_sum) * GAUSSIAN_SCALE


@kernel
def _sum_frames(
    values: Array, lags: Array, points: Array, unit: Array, centred: Array, sums: Array
) -> None:
    """Each row of `values` is an interleaved frame. It goes to `centred` at unit variance."""
    axes, frame = points.shape
    xs, ys, unit_xs, unit_ys = points[0], points[-1], unit[0], unit[-1]
    for number in range(len(values)):
        source, target = values[number], centred[number]
        if axes == 2:
            for index in range(frame):
                xs[index], ys[index] = source[2 * index], source[2 * index + 1]
        else:
            copy(source, xs)
        mean_x, mean_y, variance = _moments(points, frame)
        if not variance < rules.UNKNOWN:
            _patch(points, frame)
            mean_x, mean_y, variance = _moments(points, frame)
        gain = rules.unit_gain(variance)
        for axis in range(axes):
            for first in range(0, frame, LANES):
                off = simd.convert(simd.load(points[axis], first), np.float64)
                off = (off - (mean_y if axis else mean_x)) * gain
                simd.store(unit[axis], first, simd.convert(off, np.float32))
            for first in range(0, frame // 2, LANES):
                simd.store(unit[axis], frame + first, simd.load(unit[axis], first))
        for index in range(frame):
            target[2 * index], target[2 * index + 1] = unit_xs[index], unit_ys[index] * (axes - 1)
        narrow = rules.frame_kernel_variance(_step_squared(unit, frame))
        overlaps = _overlaps(unit, frame, lags, narrow)
        sums[OFFSET, number] = math.sqrt(mean_x * mean_x + mean_y * mean_y)
        sums[VARIANCE, number], sums[NARROW_VARIANCE, number] = variance, narrow
        sums[WIDE_OVERLAP, number], sums[NARROW_OVERLAP, number] = overlaps


@kernel
def _sum_squared_powers(spectra: Array, squares: Array, sums: Array) -> None:
    for number in range(len(spectra)):
        parts, total = spectra[number], simd.splat(np.float32(0))
        for index in range(len(squares)):
            squares[index] = parts[2 * index] ** 2 + parts[2 * index + 1] ** 2
        for first in range(0, len(squares), LANES):
            total = simd.fma(simd.load(squares, first), simd.load(squares, first), total)
        sums[number] = simd.total(total)


def _sums_on_cpu(run: Array, frame: int, lags: Array) -> Array:
    from scipy import fft

    dtype, axes = working_type(run, is_complex=False), axes_of(run.dtype)
    real = np.finfo(dtype).dtype
    sums = np.empty((len(SUMS), len(run), run.shape[1] // frame))

    def work(rows: slice, frames: slice) -> None:
        tile = run[rows, frames.start * frame : frames.stop * frame]
        values = interleaved(tile, axes, real).reshape(-1, axes * frame)
        found, centred = np.empty((len(SUMS), len(values))), np.empty((len(values), frame), "c8")
        points, unit = np.empty((axes, frame), real), np.empty((axes, 2 * frame), np.float32)
        _sum_frames(values, lags, points, unit, centred.view(np.float32), found)
        spectra = fft.fft(centred, overwrite_x=True).view(np.float32)
        _sum_squared_powers(spectra, unit[0, :frame], found[SQUARED_POWERS])
        sums[:, rows, frames] = found.reshape(len(SUMS), len(tile), -1)

    run_by_tile(work, len(run), sums.shape[2], frame)
    return sums


def frame_statistics(run: Any, frame: int) -> FrameStatistics:
    """Of (channels, time) samples that make whole frames, worked out where the samples are."""
    lags, axes = _lags(frame), axes_of(run.dtype)
    if is_on_gpu(run):
        from renyiflow.gpu.monitoring import sum_frames

        sums = sum_frames(run, working_type(run, is_complex=False), frame, lags)
    else:
        sums = _sums_on_cpu(run, frame, lags)
    variance, pairs, half = sums[VARIANCE], frame * LAGS, axes / 2
    is_valid, varies = variance < rules.UNKNOWN, variance > rules.SMALLEST_VARIANCE
    with np.errstate(all="ignore"):
        shape = np.log(sums[WIDE_OVERLAP] / pairs) + half * math.log(3)
        power = axes * (frame - 1) * frame  # of the whole spectrum, by Parseval's theorem
        purity = sums[SQUARED_POWERS] / power**2  # 2/frame for noise, and at least 1/3 for a tone
        spectrum = -np.log(purity * frame / 2)
        # A sample's pair with itself would make noise read low. But a tone's samples avoid each
        # other, so without those pairs it would read high.
        left_out = _SELF_PAIRS * np.clip(1 + 12 / frame - 4 * purity, 0, 1)
        # Where no two samples meet, half a pair stands in.
        narrow = np.maximum(sums[NARROW_OVERLAP] - left_out, 0.5) / (pairs - left_out)
        entropy = half * np.log(rules.TAU * sums[NARROW_VARIANCE] * variance) - np.log(narrow)
        level = np.where(varies, 10 * np.log10(axes * variance), -np.inf)
    entropy = np.where(varies, entropy, np.nan)
    statistics = level, entropy, *np.where(varies, (shape, spectrum), 0), sums[OFFSET]
    return FrameStatistics(*np.where(is_valid, statistics, np.nan))
