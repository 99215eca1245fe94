"""The cells of a spectrogram over its noise floor, and sums of them.

On noise a cell is exponential, with a mean of 1.
"""

from typing import NamedTuple

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import called, inlined, kernel
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES

BLANK = 0.0  # a cell that is in a box. No other is exactly zero
CELLS_PER_SAMPLE = 2.1  # that are worth one independent cell, with a Hann window and half overlap


class Floor(NamedTuple):
    """A cell is a power over allowed[bin] · levels[frame] + lines[bin]. All are float32."""

    shape: Array  # of the noise
    allowed: Array  # the same, with room for its spurs to drift
    levels: Array
    lines: Array  # the power of steady signals


@kernel
def normalise(powers: Array, floor: Floor, cells: Array) -> None:
    for frame in range(len(powers)):
        row, target, level = powers[frame], cells[frame], floor.levels[frame]
        for at in range(len(row)):
            cell = row[at] / (floor.allowed[at] * level + floor.lines[at])
            target[at] = max(cell, np.float32(1e-6))


@inlined
def capped_sum(row: Array, cut: float, cap: float) -> tuple[float, int]:
    """Of the cells that are not blank, each capped and less the cut. Also their count."""
    total, count, whole = simd.splat(np.float32(0)), 0, len(row) // LANES * LANES
    for at in range(0, whole, LANES):
        cells = simd.load(row, at)
        total, count = total + simd.minimum(cells, cap), count + simd.count(cells > BLANK)
    rest = 0.0
    for at in range(whole, len(row)):
        rest, count = rest + min(row[at], cap), count + (row[at] > BLANK)
    return simd.total(total) + rest - cut * count, count


@called
def sum_excess(cells: Array, first: int, stop: int, low: int, high: int) -> tuple[float, int]:
    """The sum over the floor of the cells that are not blank, and their count."""
    total, count = 0.0, 0
    for frame in range(first, stop):
        more, others = capped_sum(cells[frame, low:high], 1.0, np.inf)
        total, count = total + more, count + others
    return total, count


@called
def sum_columns(cells: Array, low: int, sums: Array, cut: float, cap: float) -> None:
    """As `capped_sum`, for each bin from `low` on."""
    cut32, cap32 = np.float32(cut), np.float32(cap)
    for at in range(len(sums)):
        sums[at] = 0
    for frame in range(len(cells)):
        row = cells[frame, low : low + len(sums)]
        for at in range(len(row)):
            sums[at] += min(row[at], cap32) - cut32 if row[at] > BLANK else np.float32(0)


def sum_unblanked(cells: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted sum and count, in each bin, of the cells that are not blank."""
    sums, counts = np.zeros((2, cells.shape[1]), np.float32)
    _sum_unblanked(cells, weights, sums, counts)
    return sums.astype(float), counts.astype(float)


@kernel
def _sum_unblanked(cells: Array, weights: Array, sums: Array, counts: Array) -> None:
    for frame in range(len(cells)):
        row, weight = cells[frame], np.float32(weights[frame])
        for at in range(len(row) if weight else 0):
            sums[at] += row[at] * weight
            counts[at] += weight if row[at] > BLANK else np.float32(0)
