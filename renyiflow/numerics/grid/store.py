"""A grid's memory: growing it, within a limit, and saving it."""

import threading
from typing import Any

import numpy as np

from renyiflow.errors import ParameterError
from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.grid import pages, stencils
from renyiflow.numerics.grid.layout import Layout
from renyiflow.numerics.grid.pages import BLOCKS, NODE, NODES, PAGE, Tables
from renyiflow.numerics.grid.stencils import BATCH, STENCILS
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES
from renyiflow.state import records_by_name

MAX_GRID_BYTES = 2 << 30

Packed = tuple[tuple[Array, ...], tuple[Any, ...]]


class _Scratch(threading.local):
    """Grids share it, so that it stays in the cache however many there are."""

    def __init__(self) -> None:
        # By the number of axes, as real points rely on a y that stays zero.
        self.batches = {axes: np.zeros(4, STENCILS) for axes in (1, 2)}


_scratch = _Scratch()


class Grid:
    """Kernels stop when the tables are full. The caller then calls `make_room` and goes on."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self._stored = self._allocate(0, 0, 0)[:-1]

    @property
    def _batches(self) -> Array:
        return _scratch.batches[len(self.layout.shape)]

    @property
    def tables(self) -> Tables:
        return Tables(*self._stored, self._batches)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._stored)

    @property
    def packed(self) -> Packed:
        """In plain tuples, which reach a kernel several times sooner than named ones."""
        return (*self._stored, self._batches), tuple(self.layout)

    def make_room(self, factor: float = 1.0, negligible: float = 0.0) -> None:
        """Move to roomier tables, without the pages of negligible weight, scaling by `factor`."""
        self._refill([self.tables], factor, negligible)

    def absorb(self, other: "Grid") -> None:
        """Add the points of a grid with the same layout."""
        self._refill([self.tables, other.tables], 1.0, 0.0)

    def _refill(self, sources: list[Tables], factor: float, negligible: float) -> None:
        live = [self._live_pages(source, negligible) for source in sources]
        every = np.concatenate(live)
        blocks = int(np.count_nonzero(every["block"]))
        tables = self._allocate(len(every), int(every["count"].sum()), blocks)
        for source, its_pages in zip(sources, live, strict=True):
            pages.pour(source, its_pages, tables, factor, self.layout)
        self._stored = tables[:-1]

    def _live_pages(self, tables: Tables, negligible: float) -> Array:
        is_live = np.empty(len(tables.pages), bool)
        pages.find_live(tables, negligible, is_live, self.layout)
        return tables.pages.compress(is_live)

    def _allocate(self, page_count: int, node_count: int, block_count: int) -> Tables:
        sizes = np.array([4 * PAGE.itemsize, NODE.itemsize, 8 * self.layout.size])
        counts = np.array([page_count, node_count, block_count])
        needed = int(counts @ sizes)
        if needed > MAX_GRID_BYTES // 2:
            raise ParameterError(
                "the samples are spread over too many kernel widths to fit the grid's limit of "
                f"{MAX_GRID_BYTES >> 20:,} MiB a channel: use a larger sigma"
            )
        # Each table gets a share of the whole, or a small one would force a copy of all too often.
        room = counts + np.maximum(counts * 3 // 4, needed // 16 // sizes) + [32, 256, 2]
        page_room, node_room, block_room = map(int, room)
        return Tables(
            np.zeros(1 << (2 * page_room).bit_length(), PAGE),
            np.zeros(node_room, NODE),
            stencils.empty_cells(block_room * self.layout.size),
            np.zeros(3, np.int64),
            self._batches,
        )

    def add(self, points: Array, weights: Array) -> None:
        """Place float64 points shaped (axes, n), each with a positive weight."""
        done = 0
        while (done := _add(self.packed, points, weights, done)) < len(weights):
            self.make_room()

    def sums(self, points: Array) -> Array:
        """Σ weight · κ/κ(0) at each point, for the kernel of a fixed layout."""
        totals = np.empty(points.shape[1])
        _sum_at(self.packed, points, totals)
        return totals

    def pair_sum(self) -> float:
        """The same summed over the grid's own points, which it need not remember to do so."""
        return _pair_sum(self.tables, stencils.empty_cells(self.layout.size), self.layout)

    def state(self) -> dict[str, Any]:
        used = self.tables.used
        return {
            "pages": self.tables.pages.copy(),
            "nodes": self.tables.nodes[: used[NODES] + 1].copy(),
            "cells": self.tables.cells[: used[BLOCKS] * self.layout.size].copy(),
            "used": used.copy(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        records = {
            name: records_by_name(state[name], getattr(self.tables, name).dtype)
            for name in ("pages", "nodes")
        }
        self._refill([Tables(**state | records, batches=self._batches)], 1.0, 0.0)


@inlined
def unpack(grid: Packed) -> tuple[Tables, Layout]:
    return Tables(*grid[0]), Layout(*grid[1])


@kernel
def _add(grid: Packed, points: Array, weights: Array, start: int) -> int:
    tables, layout = unpack(grid)
    batch = tables.batches[0]
    for first in range(start, len(weights), BATCH):
        for index in range(pages.plan(tables, batch, points, first, len(weights), layout)):
            if not pages.place(tables, batch, index, weights[first + index], layout):
                return first + index
    return len(weights)


@kernel
def _sum_at(grid: Packed, points: Array, totals: Array) -> None:
    tables, layout = unpack(grid)
    batch, variance = tables.batches[0], 2 * layout.spread
    for first in range(0, len(totals), BATCH):
        for index in range(pages.plan(tables, batch, points, first, len(totals), layout)):
            totals[first + index] = pages.read(tables, batch, index, variance, layout)


@inlined
def _own_squares(block: Array, first: int, width: int, wipe: bool, layout: Layout) -> float:
    """Σ cell² over a square patch, leaving out the margins, which belong to other pages."""
    top, left = divmod(first, layout.side)
    low, high, total = layout.margin, layout.margin + layout.cells, 0.0
    for row in range(top, top + width) if len(layout.shape) == 2 else range(1):
        cells = block[row * layout.side :]
        if low <= row < high or len(layout.shape) == 1:
            for column in range(max(left, low), min(left + width, high)):
                total += cells[column] ** 2
        if wipe:
            cells[left : left + width] = 0.0
    return total


@kernel
def _pair_sum(tables: Tables, scratch: Array, layout: Layout) -> float:
    """With a = b, the sum over all pairs is the integral of the grid's square."""
    total, batch = 0.0, tables.batches[0]
    for page in tables.pages:
        if page["block"]:
            total += _own_squares(
                tables.cells[pages.corner(page, layout) :], 0, layout.side, False, layout
            )
        node = int(page["head"])
        if node:
            pages.spread_list(tables, page, scratch, 0, 1.0, layout)
        while node:
            count, node = pages.draw_listed(tables.nodes, node, batch, layout)
            for cell in batch["cell"][:count]:
                total += _own_squares(scratch, int(cell), LANES, True, layout)
    return total * stencils.fixed_scale(layout)
