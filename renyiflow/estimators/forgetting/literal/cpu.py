"""Runs the literal recursion on the CPU with direct sums, a tile at a time."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from renyiflow.estimators.forgetting.literal import stages
from renyiflow.estimators.forgetting.literal.config import Config, Memory
from renyiflow.estimators.forgetting.literal.stages import COUNT, Tile
from renyiflow.numerics import tiling
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array, axes_of, fits_float32, interleaved
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import TILE_SAMPLES, run_jobs
from renyiflow.rules import Settings

LOAD, PREPARE, SUM, PEAKS, RECUR, REPORT = (1 << bit for bit in range(6))
_EVERY_STAGE = LOAD | PREPARE | SUM | RECUR | REPORT  # SUM finds the peaks too
_FAINT = 1e-20  # a sum below this may lie in tails that float32 cannot hold
_SHORTEST_TILE = 1024  # its scratch fits the first cache
_LONGEST_COPY = 4 * TILE_SAMPLES  # of samples that the kernel cannot read as they lie


class _Scratch(threading.local):
    """Each thread keeps its tiles: fresh memory would cost page faults on every call."""

    def __init__(self) -> None:
        self._tile = functools.lru_cache(4)(self._make)

    def take(self, length: int, history: Array) -> Tile:
        return self._tile(length, history.shape[1:], history.dtype)

    def _make(self, length: int, history_shape: tuple[int, ...], dtype: np.dtype[Any]) -> Tile:
        (axes, span), padded = history_shape, (length // LANES + 1) * LANES
        points, valid = np.zeros((axes, span + padded), dtype), np.zeros(length, np.bool_)
        variances, peaks, values = np.ones((3, padded))
        counts, before = np.zeros(2, np.int64), np.zeros(1)
        return Tile(points, valid, counts, variances, peaks, values, before)


scratch = _Scratch()


@functools.cache
def _kernel_for(is_tracked: bool) -> Callable[..., None]:
    """One kernel runs any of the stages, as a call from Python costs more than a short tile."""

    def run_stages(
        which: int,
        samples: tuple[Array, Array],
        place: tuple[int, int, int, int, int],
        arrays: tuple[Array, ...],
        state: tuple[Array, ...],
        numbers: tuple[Any, ...],
    ) -> None:
        (parts, entropies), (first_row, time, start, first_kept, stride) = samples, place
        (history, variances, potentials, seen, skipped), tile = state, Tile(*arrays)
        (window, variance, faint), settings = numbers[0], Settings(*numbers[1])
        axes, longest = len(tile.points), len(tile.valid)
        for at, row in enumerate(range(first_row, first_row + len(parts))):
            for first in range(0, parts.shape[1] // axes, longest):
                length = min(longest, parts.shape[1] // axes - first)
                if which & LOAD:
                    stages.load(tile, start, parts[at, axes * first : axes * (first + length)])
                if which & PREPARE:
                    stages.gather(tile, start, length, history[row], seen[row])
                    seen[row] += tile.counts[COUNT]
                    skipped[row] += length - tile.counts[COUNT]
                    if is_tracked:
                        stages.track(tile, start, variances[row], settings)
                if which & SUM:
                    stages.sum_windows(tile, window, variance)
                if which & PEAKS and not variance:
                    stages.find_peaks(tile)
                if which & RECUR:
                    tile.before[0] = before = potentials[row]
                    potentials[row] = stages.recur(
                        tile, start, before, window, variance, faint, settings
                    )
                if which & REPORT:
                    lead = first_kept - time - first
                    done, stop = max(-(lead // stride), 0), max(-((lead - length) // stride), 0)
                    out = entropies[row, done:stop]
                    stages.report(tile, length, lead + done * stride, stride, out)

    run_stages.__qualname__ = f"run_stages_{is_tracked}"
    return kernel(run_stages)


class Stages:
    """A config as the kernel takes it: in plain tuples, which Numba unpacks fastest."""

    def __init__(self, config: Config, axes: int, faint: float) -> None:
        self.kernel = _kernel_for(config.is_tracked)
        self.numbers = (
            (config.window, config.fixed_variance, faint),
            tuple(map(float, config.settings(axes))),
        )


class Call:
    """One `update`, with the points in floats of the given type."""

    def __init__(
        self,
        stages: Stages,
        state: Memory,
        samples: Array,
        keep: slice,
        real: np.dtype[Any],
    ) -> None:
        self._stages, self._samples, self._real = stages, samples, real
        self._state = tuple(vars(state).values())
        self._kept = range(samples.shape[1])[keep]
        self.entropies = np.empty((len(samples), len(self._kept)))

    def on(self, rows: slice, times: slice, tile: Tile, start: int) -> Callable[[int], None]:
        """What runs stages on these samples. To run only some, they must fit in one tile."""
        parts = interleaved(self._samples[rows, times], axes_of(self._samples.dtype), self._real)
        samples, stages = (parts, self.entropies), self._stages
        place = rows.start, times.start, start, self._kept.start, self._kept.step
        return lambda which: stages.kernel(
            which, samples, place, tuple(tile), self._state, stages.numbers
        )


class DirectEngine:
    def __init__(self, config: Config, state: Memory) -> None:
        self._state, self._span = state, config.window
        self._stages = Stages(config, state.history.shape[1], _FAINT)
        self._tile_length = min(max(_SHORTEST_TILE, 8 * self._span), TILE_SAMPLES)

    @property
    def skipped(self) -> Array:
        return self._state.skipped

    def export(self) -> Memory:
        return self._state

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        state, span, (channels, length) = self._state, self._span, samples.shape
        if state.history.itemsize == 4 and not fits_float32(samples.dtype):
            state.history = state.history.astype(np.float64)
        call = Call(self._stages, state, samples, keep, state.history.dtype)

        def work(piece: tiling.Piece) -> None:
            if piece.is_alone:
                tile = scratch.take(self._tile_length, state.history)
                for first in range(0, length, _LONGEST_COPY):
                    call.on(piece.rows, slice(first, first + _LONGEST_COPY), tile, span)(
                        _EVERY_STAGE
                    )
                return
            try:
                run = call.on(
                    piece.rows, piece.times, scratch.take(TILE_SAMPLES, state.history), span
                )
                run(LOAD)
                with piece.turn():
                    run(PREPARE)
                run(SUM)
                with piece.turn():
                    run(RECUR)
                run(REPORT)
            finally:
                piece.leave()

        if channels * (length + span) <= TILE_SAMPLES:
            tile = scratch.take(self._tile_length, state.history)
            call.on(slice(0, channels), slice(0, length), tile, span)(_EVERY_STAGE)
        else:
            run_jobs(work, tiling.cut(channels, length, span, turns=2))
        return call.entropies
