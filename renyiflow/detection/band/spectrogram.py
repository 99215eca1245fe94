"""The power spectrum of each frame of samples, and what else the search needs to know of it."""

import functools
import math
from typing import Any

import numpy as np

from renyiflow.numerics import fft, groups, lanes, simd
from renyiflow.numerics.compiler import called, copy, inlined, kernel
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import Array, interleaved
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import run_by_tile

SLICES = 8  # of a hop, each with its own power, for the ends of bursts shorter than a frame
_LARGEST = 1e14  # amplitude, whose power float32 can still sum over the largest box
_FAINTEST = 1e-37  # power, whose inverse float32 can hold
_MOST_INVALID = 1 / 16  # of a frame's samples. So many zeros cost a signal 0.6 dB
_AT_RAIL = 0.02  # of the values. Noise and unclipped tones put fewer at their greatest
_CONSTANT_SLICES = 3  # in a frame. Fewer lie where the window all but hides them

FRAME = np.dtype(
    [
        ("centre", "i8"),  # the index of the sample in its middle
        # Of the hop around that
        ("powers", "f4", SLICES), ("power", "f4"), ("kurtosis", "f4"),
        ("rail", "f4"),  # the greatest I or Q, if many share it, and otherwise zero
        ("is_constant", "?"), ("is_valid", "?"),
    ],
    align=True,
)  # fmt: skip


@functools.lru_cache(4)
def _hann(bins: int) -> Array:
    """Scaled so that a bin of white noise reads the noise's power.

    The alternating sign moves the spectrum by half the band, so that the lowest frequency is first.
    """
    weights = np.sin(np.pi * np.arange(bins) / bins) ** 2 * (-1.0) ** np.arange(bins)
    return np.asarray(weights / np.sqrt(weights @ weights), np.float32)


@called
def _zero_invalid(values: Array) -> int:
    count = 0
    for at in range(0, len(values), 2):
        if not (abs(values[at]) < _LARGEST and abs(values[at + 1]) < _LARGEST):
            values[at], values[at + 1], count = 0, 0, count + 1
    return count


@inlined
def _describe(values: Array, frame: Any) -> None:
    """From the interleaved samples of the frame's middle half."""
    fourths = greatest = simd.splat(np.float32(0))
    size, total = len(values) // SLICES, 0.0
    for number in range(SLICES):
        squares = simd.splat(np.float32(0))
        for at in range(number * size, (number + 1) * size, LANES):
            parts = simd.load(values, at) * simd.load(values, at)
            squares, greatest = squares + parts, simd.maximum(greatest, parts)
        frame.powers[number] = power = simd.total(squares) * (2 / size)
        total += power / SLICES
    # Fourth powers would leave float32's range, so they are of the samples at unit power.
    rail, at_rail, unit = simd.greatest(greatest), 0, 1 / total if total > _FAINTEST else 0.0
    for at in range(0, len(values), LANES):
        parts = simd.load(values, at) * simd.load(values, at)
        at_rail += simd.count(parts < rail)
        powers = (parts + simd.swap_pairs(parts)) * unit
        fourths = simd.fma(powers, powers, fourths)
    frame.power, frame.kurtosis = total, simd.total(fourths) / len(values)
    frame.rail = math.sqrt(rail) if len(values) - at_rail > _AT_RAIL * len(values) else 0


@inlined
def _is_constant(values: Array) -> bool:
    size, count = len(values) // (2 * SLICES), 0
    for first in range(0, len(values), size):
        at = first + 2
        while (
            at < first + size and values[at] == values[at - 2] and values[at + 1] == values[at - 1]
        ):
            at += 2
        count += at == first + size
    return count >= _CONSTANT_SLICES


@inlined
def _weigh(values: Array, weights: Array, parts: Array) -> bool:
    """Window the samples, and part I from Q. Returns whether all are valid."""
    squares = simd.zeros_like(lanes.load(weights, 0))
    for at in range(0, len(weights), GROUP):
        x, y = groups.read_group(values, at, 2)
        simd.store(parts[0], at, x * lanes.load(weights, at))
        simd.store(parts[1], at, y * lanes.load(weights, at))
        squares = simd.fma(x, x, simd.fma(y, y, squares))
    return lanes.total(squares) < _LARGEST**2


@kernel
def _transform(
    values: Array,
    tables: tuple[Array, Array],
    scratch: tuple[Array, Array],
    powers: Array,
    frames: Array,
) -> None:
    (weights, twiddles), (mended, parts), size = tables, scratch, 2 * powers.shape[1]
    for number in range(len(frames)):
        source, frame = values[number * size // 2 :][:size], frames[number]
        frame.is_valid, frame.is_constant = True, _is_constant(source)
        if not _weigh(source, weights, parts[0]):
            copy(source, mended)
            frame.is_valid = _zero_invalid(mended) <= _MOST_INVALID * size / 2
            _weigh(mended, weights, parts[0])
            _describe(mended[size // 4 : 3 * size // 4], frame)
        else:
            _describe(source[size // 4 : 3 * size // 4], frame)
        spectrum, target = parts[fft.fft(parts, twiddles)], powers[number]
        for at in range(0, len(target), LANES):
            x, y = simd.load(spectrum[0], at), simd.load(spectrum[1], at)
            simd.store(target, at, simd.fma(x, x, y * y))


def transform(run: Array, start: int, powers: Array, frames: Array) -> None:
    """Fill a row of `powers` and a record of `frames` for each frame of samples from `start` on."""
    bins = powers.shape[1]
    hop, tables = bins // 2, (_hann(bins), fft.twiddles(bins))
    frames["centre"] = start + hop * np.arange(1, len(frames) + 1)

    def work(_: slice, some: slice) -> None:
        with np.errstate(over="ignore"):
            values = interleaved(run[some.start * hop : (some.stop + 1) * hop], 2, np.dtype("f4"))
        scratch = np.empty(2 * bins, np.float32), fft.scratch(bins)
        _transform(values, tables, scratch, powers[some], frames[some])

    run_by_tile(work, 1, len(frames), hop // 4)
