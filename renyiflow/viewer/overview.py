"""A stream of any length, summarised at the resolution of a picture."""

from typing import ClassVar

import numpy as np

from renyiflow.numerics.samples import Array
from renyiflow.state import Stateful

_COLUMNS = 2048
_MOST_ROWS = 512


class Overview(Stateful):
    """The least, mean and greatest value in each column of time, for each row of channels.

    When the columns run out, neighbours are merged and each covers twice as many samples.
    """

    state_fields: ClassVar = {
        "width": "width", "channels": "channels", "length": "length",
        "lows": "lows", "highs": "highs", "sums": "sums", "counts": "counts",
    }  # fmt: skip

    def __init__(self) -> None:
        self.width = 1  # samples in a column
        self.channels = self.length = 0
        self.lows = self.highs = self.sums = self.counts = np.empty((0, _COLUMNS))

    @property
    def means(self) -> Array:
        """NaN where a column holds nothing."""
        return np.divide(
            self.sums, self.counts, out=np.full_like(self.sums, np.nan), where=self.counts > 0
        )

    def add(self, start: int, values: Array) -> None:
        """Take (channels, time) values from index `start`. NaN stands for no value."""
        together = -(-len(values) // _MOST_ROWS)
        rows = -(-len(values) // together)
        if not self.channels:
            self.lows, self.highs = np.full((2, rows, _COLUMNS), np.nan)
            self.sums, self.counts = np.zeros((2, rows, _COLUMNS))
        self.channels, self.length = len(values), start + values.shape[1]
        while self.length > self.width * _COLUMNS:
            self._halve()
        first = start // self.width
        edges = np.maximum(np.arange(first * self.width, self.length, self.width) - start, 0)
        present = ~np.isnan(values)
        known = values if present.all() else np.where(present, values, 0)
        for (table, merge, _), source in zip(
            self._tables(), (values, values, known, present), strict=True
        ):
            reduced = _merge_rows(merge, source, together)
            if self.width > 1:
                reduced = merge.reduceat(reduced, edges, axis=1, dtype=float)
            columns = table[:, first : first + len(edges)]
            merge(columns, reduced, out=columns)

    def _tables(self) -> list[tuple[Array, np.ufunc, float]]:
        """Each table, how its entries merge, and its value when empty."""
        extremes = [(self.lows, np.fmin, np.nan), (self.highs, np.fmax, np.nan)]
        return [*extremes, (self.sums, np.add, 0.0), (self.counts, np.add, 0.0)]

    def _halve(self) -> None:
        self.width *= 2
        for table, merge, empty in self._tables():
            table[:, : _COLUMNS // 2] = merge(table[:, 0::2], table[:, 1::2])
            table[:, _COLUMNS // 2 :] = empty


def _merge_rows(merge: np.ufunc, values: Array, together: int) -> Array:
    """Whole rows at a time, which `reduceat` would take a value at a time."""
    merged = values[::together].astype(float, copy=together > 1)
    for first in range(1, together):
        others = values[first::together]
        merge(merged[: len(others)], others, out=merged[: len(others)])
    return merged
