"""Readings over time and frequency, kept at several resolutions and drawn at any."""

import threading
from typing import NamedTuple, Self

import numpy as np

from renyiflow.numerics.samples import Array

NOTHING = -(1 << 15)  # where there is no reading. The rest are in hundredths of a dB or of a nat
MOST_CELLS_ACROSS = 4096
_CELLS, _MOST_SLICES = 1 << 21, 2048  # at each resolution
_COARSER, _LEVELS = 4, 12
_SAME_MOMENT = 1e-7  # seconds


class Slices(NamedTuple):
    """Each is one moment of a picture, and says for itself which time and band it covers."""

    bounds: Array  # (slices, 4): the start, the stop, the lowest frequency and the highest
    cells: Array  # (slices, equal parts of that band)

    @classmethod
    def of(cls, edges: Array, band: tuple[float, float], readings: Array) -> Self:
        """From (band, time) readings, and the seconds before, between and after them."""
        with np.errstate(invalid="ignore"):
            cells = np.where(
                np.isnan(readings), NOTHING, (readings * 100).clip(-32767, 32767).round()
            )
        cells = cells.T.astype(np.int16)
        if (count := cells.shape[1]) > MOST_CELLS_ACROSS:
            firsts = np.arange(MOST_CELLS_ACROSS) * count // MOST_CELLS_ACROSS
            cells = np.maximum.reduceat(cells, firsts, axis=1)
        return cls(np.c_[edges[:-1], edges[1:], np.tile(band, (len(cells), 1))], cells)

    def part(self, chosen: slice | Array) -> "Slices":
        return Slices(self.bounds[chosen], self.cells[chosen])

    def runs(self) -> Array:
        """Where the band changes or time jumps, and so a run of slices begins."""
        earlier, later = self.bounds[:-1], self.bounds[1:]
        is_apart = (earlier[:, 2:] != later[:, 2:]).any(axis=1) | (
            later[:, 0] - earlier[:, 1] > _SAME_MOMENT
        )
        return np.flatnonzero(np.r_[True, is_apart])


class Window(NamedTuple):
    """What a picture shows, in seconds and in Hz or channels, and its size in pixels."""

    start: float
    stop: float
    low: float
    high: float
    width: int
    height: int

    def blank(self) -> Array:
        return np.full((self.width, self.height), NOTHING, np.int16)

    def draw(self, slices: Slices, picture: Array) -> None:
        """A pixel takes the greatest reading in it, so that no short or narrow signal is lost."""
        slices = slices.part((slices.bounds[:, 1] > self.start) & (slices.bounds[:, 0] < self.stop))
        firsts = slices.runs().tolist() if len(slices.cells) else []
        for first, stop in zip(firsts, [*firsts[1:], len(slices.cells)], strict=False):
            bounds, cells = slices.part(slice(first, stop))
            times = np.r_[bounds[:, 0], bounds[-1, 1]]
            places = np.linspace(bounds[0, 2], bounds[0, 3], cells.shape[1] + 1)
            rows, cells = _resized(cells, places, self[2:4], self.height, 1)
            columns, cells = _resized(cells, times, self[:2], self.width, 0)
            np.maximum(picture[columns, rows], cells, out=picture[columns, rows])


def _resized(
    cells: Array, edges: Array, span: tuple[float, float], pixels: int, axis: int
) -> tuple[slice, Array]:
    """The pixels that cells with these edges cover along an axis, and the cells made to fit."""
    places = (edges - span[0]) * (pixels / (span[1] - span[0]))
    first, stop = (
        int(np.clip(each, 0, pixels)) for each in (np.floor(places[0]), np.ceil(places[-1]))
    )
    if first == stop:
        return slice(0, 0), cells.take([], axis)
    # A cell belongs to the pixel that holds its middle, and a pixel with none to the cell under it.
    middles, wanted = (places[:-1] + places[1:]) / 2, np.arange(first, stop + 1)
    owned = np.searchsorted(middles, wanted)
    under = (np.searchsorted(places, wanted[:-1] + 0.5) - 1).clip(0, len(middles) - 1)
    resized, has_own = cells.take(under, axis), owned[1:] > owned[:-1]
    if has_own.any():
        inside = cells.swapaxes(0, axis)[: owned[-1]]
        resized.swapaxes(0, axis)[has_own] = np.maximum.reduceat(inside, owned[:-1][has_own])
    return slice(first, stop), resized


class _Level:
    """A ring of the latest slices at one resolution."""

    def __init__(self, across: int) -> None:
        size = min(_CELLS // across, _MOST_SLICES)
        self._ring = Slices(np.zeros((size, 4)), np.zeros((size, across), np.int16))
        self.size, self.count, self._merged = size, 0, 0

    def slices(self, first: int = 0) -> Slices:
        return self._ring.part(
            np.arange(max(first, self.count - self.size), self.count) % self.size
        )

    @property
    def unmerged(self) -> Slices:
        return self.slices(self._merged)

    @property
    def start(self) -> float:
        return float(self._ring.bounds[max(self.count - self.size, 0) % self.size, 0])

    def add(self, slices: Slices) -> Slices:
        """Takes at most half a ring. Returns the coarser slices that are now whole."""
        places = (self.count + np.arange(len(slices.cells))) % self.size
        self._ring.bounds[places], self._ring.cells[places] = slices
        self.count += len(places)
        bounds, cells = waiting = self.unmerged
        runs = np.r_[waiting.runs(), len(cells)]
        within = np.arange(len(cells)) - np.repeat(runs[:-1], np.diff(runs))
        *firsts, stop = np.flatnonzero(within % _COARSER == 0).tolist()  # the last may yet grow
        self._merged += stop
        if not firsts:
            return waiting.part(slice(0))
        merged = bounds[firsts]
        merged[:, 1] = bounds[np.array([*firsts[1:], stop]) - 1, 1]
        return Slices(merged, np.maximum.reduceat(cells[:stop], firsts))


class Pyramid:
    """The recent past finely, and each older stretch four times more coarsely."""

    def __init__(self) -> None:
        self._levels: list[_Level] = []
        self._lock = threading.Lock()  # a reader holds it only to copy

    @property
    def start(self) -> float | None:
        """Of what is still held."""
        return min((level.start for level in self._levels), default=None)

    def add(self, slices: Slices) -> None:
        across = slices.cells.shape[1]
        step = min(_CELLS // across, _MOST_SLICES) // 2
        with self._lock:
            for first in range(0, len(slices.cells), step):
                some = slices.part(slice(first, first + step))
                for number in range(_LEVELS):
                    if not len(some.cells):
                        break
                    if number == len(self._levels):
                        self._levels.append(_Level(across))
                    some = self._levels[number].add(some)

    def picture(self, window: Window) -> Array:
        """From the finest level that reaches far enough, and what finer ones have yet to give."""
        held = []
        with self._lock:
            for level in self._levels:
                reaches = level.count <= level.size or level.start <= window.start
                held.append(
                    level.slices() if reaches or level is self._levels[-1] else level.unmerged
                )
                if reaches:
                    break
        picture = window.blank()
        for slices in held:
            window.draw(slices, picture)
        return picture
