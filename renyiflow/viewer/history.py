"""The recent past of a monitor, for the terminal to read from its own thread."""

import collections
from collections.abc import Iterator

import numpy as np

from renyiflow.events import COUNTED_KINDS, Event, count_kinds
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.numerics.samples import Array

_ROWS, _MOST_CELLS = 256, 1 << 22
_ROWS_A_SECOND, _USUAL_RATE = 20, 1e6
_EVENTS_KEPT = 200


class History(Block):
    """A waterfall of mean readings, the latest events, and counts. It passes each chunk on.

    Readers take no lock, so they cannot hold up the stream. At worst one sees a row half written.
    """

    is_view = True

    def __init__(self) -> None:
        self.events: collections.deque[Event] = collections.deque(maxlen=_EVENTS_KEPT)
        self.counts = dict.fromkeys(COUNTED_KINDS, 0)
        self.position = 0  # in the source's samples
        self._sums = self._counts = np.zeros((1, 0), np.float32)
        self._readings_a_row, self._first_row, self._next_row = 1, 0, 0

    @property
    def channels(self) -> int:
        return int(self._sums.shape[1])

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        count_kinds(chunk.events, self.counts)
        self.events += chunk.events
        if chunk.length:
            self._add(chunk)
        yield chunk

    def _add(self, chunk: Chunk) -> None:
        if not self.channels:
            rate = chunk.rate or _USUAL_RATE / chunk.decimation
            self._readings_a_row = max(round(rate / _ROWS_A_SECOND), 1)
            self._first_row = self._next_row = chunk.start // self._readings_a_row
            depth = max(min(_ROWS, _MOST_CELLS // chunk.channels), 2)
            self._counts, self._sums = np.zeros((2, depth, chunk.channels), np.float32)
        each, depth = self._readings_a_row, len(self._sums)
        stop = -(-chunk.stop // each)
        rows = np.arange(max(chunk.start // each, stop - depth), stop)
        stale = np.arange(max(self._next_row, stop - depth), stop) % depth
        self._sums[stale] = self._counts[stale] = 0
        readings, edges = chunk.on_host(), np.maximum(rows * each - chunk.start, 0)
        are_known = np.isfinite(readings)
        known = readings if are_known.all() else np.where(are_known, readings, 0)
        self._sums[rows % depth] += np.add.reduceat(known, edges, axis=1).T
        self._counts[rows % depth] += np.add.reduceat(are_known, edges, axis=1, dtype=int).T
        self._next_row, self.position = stop, chunk.stop * chunk.decimation

    def waterfall(self, width: int, depth: int) -> Array:
        """The newest row first.

        Where channels share a column it shows the one that stands out most, so none is lost.
        """
        stop = self._next_row
        oldest = max(self._first_row, stop - min(depth, len(self._sums)))
        rows = np.arange(stop - 1, oldest - 1, -1) % len(self._sums)
        with np.errstate(all="ignore"):
            means = self._sums[rows] / self._counts[rows]
        if means.shape[1] > width and means.size:
            edges = np.arange(width) * means.shape[1] // width
            least, most = (pick.reduceat(means, edges, axis=1) for pick in (np.fmin, np.fmax))
            known = (least + most)[np.isfinite(least)]
            usual = np.median(known) if known.size else 0
            means = np.where(least + most > usual, most, least)
        return np.asarray(means)


def shades(means: Array, count: int) -> tuple[Array, float, float]:
    """From 1 to `count`, or 0 where there is no reading; and the readings at the two ends."""
    known = means[np.isfinite(means)]
    if not known.size:
        return np.zeros(means.shape, np.uint8), 0.0, 1.0
    # At least a nat wide, so that plain noise looks plain.
    low = float(np.percentile(known[:: 1 + known.size // 9973], 1))
    high = max(float(known.max()), low + 1)
    levels = 1 + (count - 1) * np.clip((means - low) / (high - low), 0, 1)
    return np.nan_to_num(levels).round().astype(np.uint8), low, high
