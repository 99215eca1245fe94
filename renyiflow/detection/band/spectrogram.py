"""The power spectrum of each frame of samples, and what else the search needs to know of it."""

import functools
import math
from typing import Any

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import called, inlined, kernel
from renyiflow.numerics.samples import Array, interleaved
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import run_by_tile

SLICES = (
    8  # of a hop, each with its own power, for the ends of bursts that are shorter than a frame
)
_LARGEST = 1e8  # amplitude, whose fourth power float32 can still sum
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
    """A weight for each I and Q. A bin of white noise then reads the noise's power.

    The alternating sign moves the spectrum by half the band, so that the lowest frequency is first.
    """
    weights = np.sin(np.pi * np.arange(bins) / bins) ** 2 * (-1.0) ** np.arange(bins)
    return np.repeat(weights / np.sqrt(weights @ weights), 2).astype(np.float32)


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
            powers = parts + simd.swap_pairs(parts)
            fourths = simd.fma(powers, powers, fourths)
        frame.powers[number] = power = simd.total(squares) * (2 / size)
        total += power / SLICES
    frame.power = total
    frame.kurtosis = simd.total(fourths) / len(values) / (total * total) if total else 0.0
    rail, at_rail = simd.greatest(greatest), 0
    for at in range(0, len(values), LANES):
        at_rail += simd.count(simd.load(values, at) * simd.load(values, at) < rail)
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


@kernel
def _weigh(values: Array, weights: Array, weighted: Array, frames: Array) -> None:
    size = len(weights)
    for number in range(len(frames)):
        target, frame, worst = weighted[number], frames[number], simd.splat(np.float32(0))
        source, first = values[number * size // 2 :][:size], number * size // 2
        for at in range(0, size, LANES):
            parts = simd.load(values, first + at)
            simd.store(target, at, parts * simd.load(weights, at))
            worst = simd.fma(parts, parts, worst)
        frame.is_valid, frame.is_constant = True, _is_constant(source)
        if simd.total(worst) < _LARGEST**2:
            _describe(source[size // 4 : 3 * size // 4], frame)
            continue
        for at in range(size):
            target[at] = source[at]
        frame.is_valid = _zero_invalid(target) <= _MOST_INVALID * size / 2
        _describe(target[size // 4 : 3 * size // 4], frame)
        for at in range(size):
            target[at] *= weights[at]


@kernel
def _square(parts: Array, powers: Array) -> None:
    for at in range(len(powers)):
        powers[at] = parts[2 * at] * parts[2 * at] + parts[2 * at + 1] * parts[2 * at + 1]


def transform(run: Array, start: int, powers: Array, frames: Array) -> None:
    """Fill a row of `powers` and a record of `frames` for each frame of samples from `start` on."""
    from scipy import fft

    bins = powers.shape[1]
    hop, weights = bins // 2, _hann(bins)
    frames["centre"] = start + hop * np.arange(1, len(frames) + 1)

    def work(_: slice, some: slice) -> None:
        with np.errstate(over="ignore"):
            values = interleaved(run[some.start * hop : (some.stop + 1) * hop], 2, np.dtype("f4"))
        weighted = np.empty((some.stop - some.start, bins), np.complex64)
        _weigh(values, weights, weighted.view(np.float32), frames[some])
        spectra = fft.fft(weighted, overwrite_x=True)
        _square(spectra.view(np.float32).reshape(-1), powers[some].reshape(-1))

    run_by_tile(work, 1, len(frames), hop // 2)
