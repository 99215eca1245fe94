"""Finds the boxes of a spectrogram, from the strongest down.

Sums over rectangles of many shapes are tested, and a box is grown from each that passes. It is
then blanked, which keeps it from being found again or from swelling into its neighbours.
"""

import math

import numpy as np

from renyiflow.detection.band.boxes import take
from renyiflow.detection.band.cells import BLANK, CELLS_PER_SAMPLE, Floor, sum_excess
from renyiflow.detection.band.fitting import fit, with_flanks
from renyiflow.detection.band.thresholds import SIZES
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import called, inlined, listing_kernel
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES

MOST_BOXES = 2048  # in a window
_STRONG = 100.0  # times the floor, from which a signal's sidelobes are found by themselves


@inlined
def _sum_frames(cells: Array, size: int, sums: Array) -> None:
    for number in range(len(sums)):
        target = sums[number]
        for at in range(len(target)):
            target[at] = cells[number * size, at]
        for frame in range(number * size + 1, (number + 1) * size):
            row = cells[frame]
            for at in range(len(target)):
                target[at] += row[at]


@inlined
def _sum_fours(row: Array, sums: Array) -> None:
    for at in range(len(sums)):
        sums[at] = (row[4 * at] + row[4 * at + 1]) + (row[4 * at + 2] + row[4 * at + 3])


@called
def _find_seeds(tiles: Array, limits: Array, pairs: Array, seeds: Array, counts: Array) -> None:
    """The best sum of two tiles by two in each run of those above the limit, for each width.

    `pairs` has a row for each width, with zeros past the tiles.
    """
    for number in range(len(tiles) - 1):
        one, two, length = tiles[number], tiles[number + 1], tiles.shape[1]
        for at in range(0, length, LANES):
            simd.store(pairs[0], at, simd.load(one, at) + simd.load(two, at))
        for kind in range(len(limits)):
            row, limit = pairs[kind], np.float32(limits[kind])
            best, place = limit, -1
            for at in range(0, length + LANES, LANES):
                sums = simd.load(row, at) + simd.load(row, at + 1)
                if simd.count(sums > limit):
                    if simd.count(sums > best):
                        best, place = simd.greatest(sums), at
                elif place >= 0:
                    while row[place] + row[place + 1] < best:
                        place += 1
                    if counts[kind] < seeds.shape[1]:
                        seed = seeds[kind, counts[kind]]
                        seed[0], seed[1], seed[2] = best, number, min(place, length - 2)
                        counts[kind] += 1
                    best, place = limit, -1
            length //= 4
            _sum_fours(row, pairs[kind + 1, :length])


@listing_kernel
def peel(
    cells: Array,
    limits: Array,
    floor: Floor,
    core: tuple[int, int],
    boxes: Array,
    energies: Array,
) -> int:
    """Fill `boxes`, and `energies` with those of their bins. Returns how many there are."""
    frames, bins = cells.shape
    scratch = np.empty(max(frames, bins), np.float32)
    pairs = np.zeros((len(SIZES) + 1, bins + 3 * LANES), np.float32)
    seeds, count, stored = np.empty((len(SIZES), 4 * MOST_BOXES, 3), np.float32), 0, 0
    coarse = np.empty((frames // 4, bins), np.float32)
    for level, size in enumerate(SIZES):
        tiles = cells if size == 1 else coarse[: frames // size]
        if size > 1:
            _sum_frames(cells, size, tiles)
        counts = np.zeros(len(SIZES), np.int64)
        _find_seeds(tiles, limits[level] * (4 * size * np.array(SIZES)), pairs, seeds, counts)
        for kind, width in enumerate(SIZES):
            some = seeds[kind, : counts[kind]]
            for seed in some[np.argsort(-some[:, 0], kind="mergesort")]:
                first, low = int(seed[1]) * size, int(seed[2]) * width
                stop, high = first + 2 * size, low + 2 * width
                if cells[first + size, low + width] == BLANK or count == len(boxes):
                    continue
                if (
                    sum_excess(cells, first, stop, low, high)[0]
                    <= (limits[level, kind] - 1) * 4 * size * width
                ):
                    continue
                box = boxes[count]
                box.first, box.stop, low, high = fit(cells, first, stop, low, high, scratch)
                total, area = sum_excess(cells, box.first, box.stop, low, high)
                box.excess, box.score = (
                    total / max(area, 1),
                    total / math.sqrt(CELLS_PER_SAMPLE * max(area, 1)),
                )
                if box.excess < _STRONG:
                    low, high = with_flanks(cells[box.first : box.stop], low, high, scratch)
                # The window spreads a signal a bin past its edges.
                box.low, box.high, box.stored = max(low - 1, 0), min(high + 1, bins), stored
                if stored + box.high - box.low > len(energies):
                    return count
                take(cells, box, floor, core, energies[stored:], scratch)
                count, stored = count + 1, stored + box.high - box.low
    return count
