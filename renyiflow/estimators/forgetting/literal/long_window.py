"""Runs the literal recursion on grids, so that a long window costs no more than a short one."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from renyiflow.estimators.forgetting.literal import cpu
from renyiflow.estimators.forgetting.literal.config import Config, Memory
from renyiflow.estimators.forgetting.literal.stages import COUNT, SEEN, Tile
from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.grid import pages, stencils, store
from renyiflow.numerics.grid.layout import (
    OCTAVE_CELL,
    OCTAVE_START,
    Layout,
    for_fixed_kernel,
    for_octave,
)
from renyiflow.numerics.grid.stencils import BATCH
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import HAS_LOOKUP
from renyiflow.numerics.threads import TILE_SAMPLES, run_by_channel

# By the number of axes, the window past which the grid is faster. AVX-512 helps direct sums most.
LONGEST_DIRECT = {1: 400, 2: 2000 if HAS_LOOKUP else 700}
_FAINT = 1e-3  # a sum below this may lie in tails that the grid does not reach


@dataclasses.dataclass
class _Level:
    """A grid that holds the valid samples from `held[0]` up to `held[1]`.

    A tracked kernel has one for each octave of width. Only the one in use is kept up; another
    catches up when it is next needed, which costs at most a fresh build for every half window.
    """

    grid: store.Grid
    held: Array


class _Channel:
    """The recent valid samples, in a buffer that slides only when it is full."""

    def __init__(self, history: Array, window: int) -> None:
        axes, span = history.shape
        self.keep = span + window // 2
        self.stretch = min(TILE_SAMPLES, 4 * window)
        self.points = np.full((axes, self.keep + window // 2 + self.stretch), np.inf)
        self.points[:, self.keep - span : self.keep] = history
        self.end = self.keep
        self.levels: dict[int, _Level] = {}  # by octave, the most recently used last

    def make_room(self) -> None:
        if self.end + self.stretch > self.points.shape[1]:
            self.points[..., : self.keep] = self.points[..., self.end - self.keep : self.end]
            self.end = self.keep

    def keep_level(self, octave: int, level: _Level) -> None:
        self.levels[octave] = level
        while sum(each.grid.nbytes for each in self.levels.values()) > store.MAX_GRID_BYTES:
            del self.levels[next(iter(self.levels))]


class LongWindowEngine:
    def __init__(self, config: Config, state: Memory) -> None:
        self._config, self._axes = config, state.history.shape[1]
        self._settings = config.settings(self._axes)
        self._stages = cpu.Stages(config, self._axes, _FAINT)
        self._channels = [_Channel(history, config.window) for history in state.history]
        self._state = dataclasses.replace(
            state, history=np.empty((len(state.history), self._axes, 0))
        )

    @property
    def skipped(self) -> Array:
        return self._state.skipped

    def export(self) -> Memory:
        span = self._config.window
        history = np.array([each.points[:, each.end - span : each.end] for each in self._channels])
        return dataclasses.replace(self._state, history=history)

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        call = cpu.Call(self._stages, self._state, samples, keep, np.dtype(np.float64))

        def work(row: int) -> None:
            channel, rows = self._channels[row], slice(row, row + 1)
            for first in range(0, samples.shape[1], channel.stretch):
                channel.make_room()
                tile = cpu.scratch.take(channel.stretch, self._state.history)
                tile = Tile(channel.points, *tile[1:])
                run = call.on(rows, slice(first, first + channel.stretch), tile, channel.end)
                run(cpu.LOAD | cpu.PREPARE)
                self._sum_windows(channel, tile)
                run(cpu.PEAKS | cpu.RECUR | cpu.REPORT)
                channel.end += int(tile.counts[COUNT])

        run_by_channel(work, *samples.shape)
        return call.entropies

    def _sum_windows(self, channel: _Channel, tile: Tile) -> None:
        window, is_fixed = self._config.window, not self._config.is_tracked
        seen, count = tile.counts.item(SEEN), tile.counts.item(COUNT)

        def is_stale(level: _Level, index: int) -> bool:
            oldest, _ = _window_of(seen + int(index), window)
            return bool(oldest - level.held.item(0) > window // 2)

        for octave, indices in self._by_octave(tile):
            level = channel.levels.pop(octave, None)
            while len(indices):
                if level is None or is_stale(level, indices[0]):
                    oldest, _ = _window_of(seen + indices[0], window)
                    level = _Level(store.Grid(self._layout(octave)), np.array([oldest, oldest]))
                grid, place = level.grid, (channel.end, window, is_fixed)
                done = _slide(tuple(tile), grid.packed, level.held, indices, place)
                indices = indices[done:]
                if len(indices) and not is_stale(level, indices[0]):
                    grid.make_room()
            if level:
                channel.keep_level(octave, level)
        channel.levels = {
            o: level for o, level in channel.levels.items() if not is_stale(level, count)
        }

    def _layout(self, octave: int) -> Layout:
        if not self._config.is_tracked:
            return for_fixed_kernel(
                self._axes, self._settings.sigma_squared**0.5, self._config.window
            )
        return for_octave(self._axes, octave, self._config.window)

    def _by_octave(self, tile: Tile) -> Iterator[tuple[int, Array]]:
        """The tile's samples, grouped by the grid that serves their kernel."""
        count = tile.counts.item(COUNT)
        if not self._config.is_tracked:
            yield 0, np.arange(count)
            return
        indices = np.arange(count)
        while len(indices):
            served = np.empty_like(indices)
            octave, taken = _take_octave(tile.variances, indices, served)
            yield octave, served[:taken]
            indices = indices[: len(indices) - taken]


@kernel
def _take_octave(variances: Array, waiting: Array, served: Array) -> tuple[int, int]:
    """Move to `served` the samples that share the first one's octave. Returns it, and how many."""
    unit, taken = (OCTAVE_START * OCTAVE_CELL) ** -2, 0
    octave = (math.frexp(variances[waiting[0]] * unit)[1] - 1) // 2
    low = math.ldexp(1.0, 2 * octave)
    for at, index in enumerate(waiting):
        if not at or low <= variances[index] * unit < 4 * low:
            served[taken] = index
            taken += 1
        else:
            waiting[at - taken] = index
    return octave, taken


@inlined
def _window_of(sample: int, window: int) -> tuple[int, int]:
    """The valid samples, counted from the stream's first, that this one is compared with."""
    return max(sample - window, 0), sample


@kernel
def _slide(
    arrays: tuple[Array, ...],
    grid: store.Packed,
    held: Array,
    indices: Array,
    place: tuple[int, int, bool],
) -> int:
    """Move the grid to each sample's window and read its sum. Stops if it is full or stale."""
    tile, (tables, layout) = Tile(*arrays), store.unpack(grid)
    start, window, is_fixed = place
    points, seen, variances = tile.points, tile.counts[SEEN], tile.variances
    xs, ys, sums = points[0, start:], points[-1, start:], tile.values
    leaving, entering, reading = tables.batches[0], tables.batches[1], tables.batches[2]
    to_cells, origin, stop = layout.cells_per_unit**2, start - seen, start + tile.counts[COUNT]
    next_out, next_in = BATCH, BATCH  # in those two batches, which are yet to be planned
    for first in range(0, len(indices), BATCH):
        upcoming = indices[first : first + BATCH]
        if not is_fixed:
            for step in range(BATCH):
                index = upcoming[min(step, len(upcoming) - 1)]
                reading["x"]["value"][step], reading["y"]["value"][step] = xs[index], ys[index]
                reading["variance"][step] = variances[index] * to_cells
            stencils.locate(reading, layout)
            stencils.draw_to_read(reading, len(upcoming), layout)
            pages.find_cells(tables, reading, len(upcoming), layout)

        for step, index in enumerate(upcoming):
            oldest, end = _window_of(seen + index, window)
            if oldest - held[0] > window // 2:
                return first + step
            while held[0] < oldest or held[1] < end:
                if held[0] < min(oldest, held[1]):
                    if next_out == BATCH:
                        pages.plan(tables, leaving, points, origin + held[0], stop, layout)
                        next_out = 0
                    if not pages.place(tables, leaving, next_out, -1.0, layout):
                        return first + step
                    held[0] += 1
                    next_out += 1
                if held[1] < min(end, held[0] + window):
                    if next_in == BATCH:
                        pages.plan(tables, entering, points, origin + held[1], stop, layout)
                        next_in = 0
                    if not pages.place(tables, entering, next_in, 1.0, layout):
                        return first + step
                    held[1] += 1
                    next_in += 1
            if not is_fixed:
                sums[index] = pages.read(tables, reading, step, reading["variance"][step], layout)
                continue
            # With a fixed kernel, this sample is the next to enter, by the same stencil.
            if next_in == BATCH:
                pages.plan(tables, entering, points, start + index, stop, layout)
                next_in = 0
            sums[index] = pages.read(tables, entering, next_in, 2 * layout.spread, layout)
    return len(indices)
