"""Grows a box from a seed to its edges of greatest likelihood.

Each row and column gains what its cells exceed a cut by, and the best run of gains is the box.
"""

import math

import numpy as np

from renyiflow.detection.band.cells import CELLS_PER_SAMPLE, capped_sum, sum_columns, sum_excess
from renyiflow.numerics.compiler import called
from renyiflow.numerics.samples import Array

_GIVE_UP = 12.0  # nats of likelihood, lost since the best edge so far
_FADE = 4096  # cells, over which a narrow signal may sink into the noise and come back
_SKIRT = 1 / 300  # of a box's level, below which cells are not part of it
_FLANK = 0.2  # of the floor: the faintest sidelobe that is looked for beside a signal
_OCCUPANCY = 6.0  # a row or column is part of a box only if one cell in so many holds the signal


@called
def fit(
    cells: Array, first: int, stop: int, low: int, high: int, gains: Array
) -> tuple[int, int, int, int]:
    """Move the edges in time and in frequency by turns, each to its most likely place."""
    before = first, stop, low, high
    for _ in range(16):
        total, count = sum_excess(cells, first, stop, low, high)
        excess = max(total / max(count, 1), 0.2)
        # Where a cell is as likely to be noise as to be signal of this strength.
        cut = max((1 + 1 / excess) * math.log1p(excess), _SKIRT * excess)
        cap, patience = _OCCUPANCY * cut, _GIVE_UP * CELLS_PER_SAMPLE * (1 + 1 / excess)
        # Each edge looks twice as far as it last moved, and far enough to cross a fade.
        longer, wider = (
            (stop - first) - (before[1] - before[0]),
            (high - low) - (before[3] - before[2]),
        )
        before = first, stop, low, high

        reach = max(2 * longer, 24, min(_FADE // (high - low), stop - first))
        start, end = max(first - reach, 0), min(stop + reach, len(cells))
        for frame in range(start, end):
            gains[frame - start] = capped_sum(cells[frame, low:high], cut, cap)[0]
        first, stop = _best_run(gains[: end - start], first - start, stop - start, patience)
        first, stop = first + start, stop + start

        reach = max(2 * wider, 32, (high - low) * (stop - first < 16))
        start, end = max(low - reach, 0), min(high + reach, cells.shape[1])
        sum_columns(cells[first:stop], start, gains[: end - start], cut, cap)
        low, high = _best_run(gains[: end - start], low - start, high - start, patience)
        low, high = low + start, high + start
        if before == (first, stop, low, high):
            break
    return first, stop, low, high


@called
def with_flanks(cells: Array, low: int, high: int, gains: Array) -> tuple[int, int]:
    """Sidelobes too faint to be found alone can still be seen, once their time is known."""
    reach = 2 * (high - low)
    start, end = max(low - reach, 0), min(high + reach, cells.shape[1])
    sum_columns(cells, start, gains[: end - start], 1 + _FLANK / 2, _OCCUPANCY)
    # What is strong enough to be found alone may be a neighbour, and is left to be.
    most = len(cells) * 2 * _FLANK + 4 * math.sqrt(len(cells))
    for at in range(start, end):
        if gains[at - start] > most and not low - 2 <= at < high + 2:
            gains[at - start] = -np.inf
    nat = CELLS_PER_SAMPLE * (1 + 1 / _FLANK)
    first, last = _best_run(gains[: end - start], low - start, high - start, _GIVE_UP * nat)
    below = above = 0.0
    for at in range(first, last):
        below, above = (
            below + gains[at] * (at < low - start),
            above + gains[at] * (at >= high - start),
        )
    # They come in pairs, unlike a neighbour.
    is_seen = min(below, above) > 0 and below + above > _GIVE_UP / 2 * nat
    return (first + start, last + start) if is_seen else (low, high)


@called
def _best_run(gains: Array, first: int, stop: int, patience: float) -> tuple[int, int]:
    """The run with the greatest sum within [first, stop), carried on outwards while that pays."""
    best, total, start, low, high = -np.inf, 0.0, first, first, first + 1
    for at in range(first, stop):
        if total <= 0:
            total, start = 0.0, at
        total += gains[at]
        if total > best:
            best, low, high = total, start, at + 1
    total, at = 0.0, high
    while at < len(gains) and total > -patience:
        total, at = total + gains[at], at + 1
        if total > 0:
            total, high = 0.0, at
    total, at = 0.0, low
    while at > 0 and total > -patience:
        total, at = total + gains[at - 1], at - 1
        if total > 0:
            total, low = 0.0, at
    return low, high
