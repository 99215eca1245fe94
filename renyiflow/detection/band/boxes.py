"""Finds the rectangles of a spectrogram that hold more than noise, from the strongest down.

Cells are powers over the noise floor, so on noise they are exponential with a mean of 1. Sums over
rectangles of many shapes are each tested at a constant false-alarm rate (CFAR). From a sum that
passes, a box is grown to the edges of greatest likelihood. It is then blanked, which keeps it from
being found again or from swelling into its neighbours.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import called, inlined, kernel, listing_kernel
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES

BLANK = 0.0  # a cell that is in a box. No other is exactly zero
SLACK = 3  # frames, between edges that are one edge
MOST_BOXES = 2048  # in a window
_SIZES = 1, 4, 16, 64  # frames or bins in a tile. Each test sums two tiles by two
_LARGEST_TILE = 1024  # cells. The floor itself is not known better than such a sum
_FLOOR_ERROR = 0.4  # of the floor, that its learning and a frame's level do not account for
_CHANCE_SHAPES = 6  # that share the false alarms. The others are held far higher by these two
_SPUR = 4.0  # times a bin's noise. A receiver's own spurs come and go below this
_CELLS_PER_SAMPLE = 2.1  # independent one, with a Hann window and half overlap
_GIVE_UP = 12.0  # nats of likelihood, lost since the best edge so far
_FADE = 4096  # cells
_SKIRT = 1 / 300  # of a box's level, below which cells are not part of it
_FLANK = 0.2  # of the floor: the faintest sidelobe that is looked for beside a signal
_STRONG = 100.0  # times the floor
_OCCUPANCY = 6.0  # a row or column is part of a box only if one cell in so many holds the signal
_ALIKE = 0.6  # the correlation between the powers of a signal and of what it causes
_WEAKER = 0.25  # the most that such an effect has of the power of its cause
_OVERLOAD = 30.0  # so many times a box's power can move a receiver's gain or offset
_MAIN = 0.05  # of a box's power lies on either side of its main band

BOX = np.dtype(
    [
        ("first", "i8"), ("stop", "i8"), ("low", "i8"), ("high", "i8"),  # frames and bins
        ("begins", "f8"), ("ends", "f8"),  # in frames, between their centres
        ("centre", "f8"), ("width", "f8"),  # of its main band, in bins
        ("power", "f8"), ("excess", "f8"), ("score", "f8"),  # over all bins; a cell's; deviations
        # A stronger box whose power this one's follows, or −1, and whether it does so repeatedly
        ("cause", "i8"), ("is_keyed", "?"), ("is_aftermath", "?"),
        ("stored", "i8"),  # where the energy of its bins begins, among all the boxes'
    ]
)  # fmt: skip


class Floor(NamedTuple):
    """A cell is a power over allowed[bin] · levels[frame] + lines[bin]. All are float32."""

    shape: Array  # of the noise
    allowed: Array  # the same, with room for its spurs to drift
    levels: Array
    lines: Array  # the power of steady signals


def _independent(count: int, correlations: tuple[float, ...]) -> float:
    """What so many neighbours are worth, whose powers are correlated like this."""
    overlap = sum(max(count - apart, 0) * each for apart, each in enumerate(correlations, 1))
    return count**2 / (count + 2 * overlap)


@functools.lru_cache(64)
def thresholds(false_alarms: float, bins: int, learned: int) -> Array:
    """The mean that each shape of test must pass, by its tile's frames and bins.

    A floor that was learned from so many frames is a gamma variable as the sum is, so their ratio
    has Fisher's distribution.
    """
    from scipy import special

    shapes = [(a, b) for a in _SIZES for b in _SIZES if a * b <= _LARGEST_TILE and 8 * b <= bins]
    means = np.full((len(_SIZES), len(_SIZES)), np.inf)
    for frames, width in shapes:
        chance = min(false_alarms * frames * width / 2 / _CHANCE_SHAPES, 1e-3)
        across = _independent(2 * width, (4 / 9, 1 / 36))
        tested = across * _independent(2 * frames, (1 / 18,))
        # Unequal eigenvalues make the far tail heavier than a gamma's of the same variance.
        ratio = 1 / special.fdtri(2 * across * learned, 2 * tested**0.97, chance)
        excess = max(math.hypot(ratio - 1, _FLOOR_ERROR), _SPUR / (2 * width))
        means[_SIZES.index(frames), _SIZES.index(width)] = 1 + excess
    return means


@kernel
def normalise(powers: Array, floor: Floor, cells: Array) -> None:
    for frame in range(len(powers)):
        row, target, level = powers[frame], cells[frame], floor.levels[frame]
        for at in range(len(row)):
            cell = row[at] / (floor.allowed[at] * level + floor.lines[at])
            target[at] = max(cell, np.float32(1e-6))


@inlined
def _clipped_sum(row: Array, cut: float, cap: float) -> tuple[float, int]:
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
def _excess(cells: Array, first: int, stop: int, low: int, high: int) -> tuple[float, int]:
    """The sum over the floor of the cells that are not blank, and their count."""
    total, count = 0.0, 0
    for frame in range(first, stop):
        more, others = _clipped_sum(cells[frame, low:high], 1.0, np.inf)
        total, count = total + more, count + others
    return total, count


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


@called
def _sum_columns(cells: Array, low: int, sums: Array, cut: float, cap: float) -> None:
    """As `_clipped_sum`, for each bin from `low` on."""
    cut32, cap32 = np.float32(cut), np.float32(cap)
    for at in range(len(sums)):
        sums[at] = 0
    for frame in range(len(cells)):
        row = cells[frame, low : low + len(sums)]
        for at in range(len(row)):
            sums[at] += min(row[at], cap32) - cut32 if row[at] > BLANK else np.float32(0)


@called
def _with_flanks(cells: Array, low: int, high: int, gains: Array) -> tuple[int, int]:
    """Sidelobes too faint to be found alone can still be seen, once their time is known."""
    reach = 2 * (high - low)
    start, end = max(low - reach, 0), min(high + reach, cells.shape[1])
    _sum_columns(cells, start, gains[: end - start], 1 + _FLANK / 2, _OCCUPANCY)
    # What is strong enough to be found alone may be a neighbour, and is left to be.
    most = len(cells) * 2 * _FLANK + 4 * math.sqrt(len(cells))
    for at in range(start, end):
        if gains[at - start] > most and not low - 2 <= at < high + 2:
            gains[at - start] = -np.inf
    nat = _CELLS_PER_SAMPLE * (1 + 1 / _FLANK)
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
def _fit(
    cells: Array, first: int, stop: int, low: int, high: int, gains: Array
) -> tuple[int, int, int, int]:
    """Move the edges in time and in frequency by turns, each to its most likely place."""
    before = first, stop, low, high
    for _ in range(16):
        total, count = _excess(cells, first, stop, low, high)
        excess = max(total / max(count, 1), 0.2)
        # Where a cell is as likely to be noise as to be signal of this strength.
        cut = max((1 + 1 / excess) * math.log1p(excess), _SKIRT * excess)
        cap, patience = _OCCUPANCY * cut, _GIVE_UP * _CELLS_PER_SAMPLE * (1 + 1 / excess)
        # Each edge looks twice as far as it last moved, and far enough to cross a fade.
        longer, wider = (
            (stop - first) - (before[1] - before[0]),
            (high - low) - (before[3] - before[2]),
        )
        before = first, stop, low, high

        reach = max(2 * longer, 24, min(_FADE // (high - low), stop - first))
        start, end = max(first - reach, 0), min(stop + reach, len(cells))
        for frame in range(start, end):
            gains[frame - start] = _clipped_sum(cells[frame, low:high], cut, cap)[0]
        first, stop = _best_run(gains[: end - start], first - start, stop - start, patience)
        first, stop = first + start, stop + start

        reach = max(2 * wider, 32, (high - low) * (stop - first < 16))
        start, end = max(low - reach, 0), min(high + reach, cells.shape[1])
        _sum_columns(cells[first:stop], start, gains[: end - start], cut, cap)
        low, high = _best_run(gains[: end - start], low - start, high - start, patience)
        low, high = low + start, high + start
        if before == (first, stop, low, high):
            break
    return first, stop, low, high


@called
def _overhang(cells: Array, scales: Array, box: Any, edge: int, way: int) -> float:
    """How many frames' worth of the signal lie in its outermost frame and the one beyond.

    A frame that the signal only partly fills has that share of the power of those further in.
    """
    inner = 0.0
    for frame in range(edge, edge - way * min(3, box.stop - box.first), -way):
        inner = max(inner, _excess(cells, frame, frame + 1, box.low, box.high)[0] * scales[frame])
    share = 0.0
    for frame in edge, edge + way:
        if 0 <= frame < len(cells):
            power = _excess(cells, frame, frame + 1, box.low, box.high)[0] * scales[frame]
            share += min(max(power / inner, 0.0), 1.0) if inner > 0 else 0.5
    return share


@called
def describe(spectrum: Array, box: Any) -> None:
    """Give a box its power and its main band, from the mean power in each of its bins."""
    total = running = 0.0
    for power in spectrum:
        total += max(power, 0.0)
    low = high = -1.0
    for at, power in enumerate(spectrum):
        if power > 0:
            if low < 0 and running + power >= _MAIN * total:
                low = at + (_MAIN * total - running) / power
            if high < 0 and running + power >= (1 - _MAIN) * total:
                high = at + ((1 - _MAIN) * total - running) / power
            running += power
    box.power, box.centre, box.width = total, box.low + (low + high - 1) / 2, high - low


@called
def _take(
    cells: Array,
    box: Any,
    floor: Floor,
    core: tuple[int, int],
    energies: Array,
    spectrum: Array,
) -> None:
    """Measure a box and blank it. Its energy is counted in the frames of the core alone."""
    scales, low, high = floor.levels, box.low, box.high
    shape, allowed, lines = floor.shape[low:high], floor.allowed[low:high], floor.lines[low:high]
    box.begins = box.first + 0.5 - _overhang(cells, scales, box, box.first, -1)
    box.ends = box.stop - 1.5 + _overhang(cells, scales, box, box.stop - 1, 1)
    for at in range(high - low):
        spectrum[at] = energies[at] = 0
    for frame in range(box.first, box.stop):
        row, level = cells[frame, low:high], scales[frame]
        sums = energies if core[0] <= frame < core[1] else spectrum
        for at in range(len(row)):
            excess = row[at] * (allowed[at] * level + lines[at]) - (shape[at] * level + lines[at])
            sums[at] += excess if row[at] > BLANK else np.float32(0)
            row[at] = BLANK
    for at in range(high - low):
        spectrum[at] = (spectrum[at] + energies[at]) / (box.stop - box.first)
    describe(spectrum[: high - low], box)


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
    pairs = np.zeros((len(_SIZES) + 1, bins + 3 * LANES), np.float32)
    seeds, count, stored = np.empty((len(_SIZES), 4 * MOST_BOXES, 3), np.float32), 0, 0
    coarse = np.empty((frames // 4, bins), np.float32)
    for level, size in enumerate(_SIZES):
        tiles = cells if size == 1 else coarse[: frames // size]
        if size > 1:
            _sum_frames(cells, size, tiles)
        counts = np.zeros(len(_SIZES), np.int64)
        _find_seeds(tiles, limits[level] * (4 * size * np.array(_SIZES)), pairs, seeds, counts)
        for kind, width in enumerate(_SIZES):
            some = seeds[kind, : counts[kind]]
            for seed in some[np.argsort(-some[:, 0], kind="mergesort")]:
                first, low = int(seed[1]) * size, int(seed[2]) * width
                stop, high = first + 2 * size, low + 2 * width
                if cells[first + size, low + width] == BLANK or count == len(boxes):
                    continue
                if (
                    _excess(cells, first, stop, low, high)[0]
                    <= (limits[level, kind] - 1) * 4 * size * width
                ):
                    continue
                box = boxes[count]
                box.first, box.stop, low, high = _fit(cells, first, stop, low, high, scratch)
                total, area = _excess(cells, box.first, box.stop, low, high)
                box.excess, box.score = (
                    total / max(area, 1),
                    total / math.sqrt(_CELLS_PER_SAMPLE * max(area, 1)),
                )
                if box.excess < _STRONG:  # a stronger one's are found alone
                    low, high = _with_flanks(cells[box.first : box.stop], low, high, scratch)
                # The window spreads a signal a bin past its edges.
                box.low, box.high, box.stored = max(low - 1, 0), min(high + 1, bins), stored
                if stored + box.high - box.low > len(energies):
                    return count
                _take(cells, box, floor, core, energies[stored:], scratch)
                count, stored = count + 1, stored + box.high - box.low
    return count


@inlined
def _band_power(powers: Array, frame: int, low: int, high: int) -> float:
    return _clipped_sum(powers[frame, low:high], 0.0, np.inf)[0]


@called
def _correlate(powers: Array, box: Any, cause: Any, frames: range) -> tuple[float, int]:
    """The correlation of two boxes' amplitudes over these frames, and how often the cause falls.

    Amplitudes serve better than powers, because an effect is seldom in proportion to its cause.
    """
    low, high = max(int(cause.centre - cause.width / 2), 0), int(cause.centre + cause.width / 2) + 2
    x = y = xx = yy = xy = last = 0.0
    falls, count = 0, len(frames)
    for frame in frames:
        theirs, ours = (
            _band_power(powers, frame, low, high),
            _band_power(powers, frame, box.low, box.high),
        )
        if box.low < high and low < box.high:
            ours -= _band_power(powers, frame, max(low, box.low), min(high, box.high))
        theirs, ours = math.sqrt(theirs / cause.power), math.sqrt(max(ours, 0.0) / box.power)
        x, y, xx, yy, xy = x + theirs, y + ours, xx + theirs**2, yy + ours**2, xy + theirs * ours
        falls, last = falls + (theirs < 0.7 <= last), theirs
    spreads = (xx - x * x / count) * (yy - y * y / count)
    return (xy - x * y / count) / math.sqrt(max(spreads, 1e-12)), falls


@inlined
def _is_aftermath(box: Any, other: Any, bins: int) -> bool:
    """Whether a box is a click at a far stronger one's edge, its tail, or a change of gain."""
    at_start, at_stop = abs(box.first - other.first) <= SLACK, abs(box.first - other.stop) <= SLACK
    is_click = box.stop - box.first <= SLACK
    is_in_band = box.low <= other.centre < box.high or other.low <= box.centre < other.high
    is_timed = (at_stop and (is_click or is_in_band)) or (
        at_start and (is_click or box.width > bins / 2)
    )
    return bool(box.first and is_timed)


@kernel
def compare(powers: Array, boxes: Array) -> None:
    """Say of each box what stronger ones may have to do with it."""
    for box in boxes:
        likeliest, best, box.is_aftermath = -1, 0.0, False
        for number, other in enumerate(boxes):
            if other.power > _OVERLOAD * box.power:
                box.is_aftermath |= _is_aftermath(box, other, powers.shape[1])
            if (
                other.first < box.stop
                and box.first < other.stop
                and box.power < _WEAKER * other.power
            ):
                weight = other.power / (abs(other.centre - box.centre) + other.width)
                likeliest, best = (number, weight) if weight > best else (likeliest, best)
        box.cause, box.is_keyed, cause = -1, False, boxes[likeliest]
        if likeliest < 0:
            continue
        likeness, falls = _correlate(powers, box, cause, range(box.first, box.stop))
        box.is_keyed = likeness > _ALIKE and falls > 1
        if not box.is_keyed and cause.first - SLACK <= box.first and box.stop <= cause.stop + SLACK:
            reach = max((box.stop - box.first) // 2, 8)
            around = range(max(box.first - reach, 0), min(box.stop + reach, len(powers)))
            likeness = _correlate(powers, box, cause, around)[0]
        elif not box.is_keyed:
            continue
        box.cause = likeliest if likeness > _ALIKE else -1


@kernel
def sum_unblanked(cells: Array, weights: Array, sums: Array, counts: Array) -> None:
    """The weighted sum and count, in each bin, of the cells that are not blank."""
    for frame in range(len(cells)):
        row, weight = cells[frame], np.float32(weights[frame])
        for at in range(len(row) if weight else 0):
            sums[at] += row[at] * weight
            counts[at] += weight if row[at] > BLANK else np.float32(0)
