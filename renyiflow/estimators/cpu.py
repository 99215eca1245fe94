"""Runs the forgetting recursion on the CPU with direct sums, a tile at a time."""

import threading

import numpy as np

from renyiflow.estimators import stages, tiling
from renyiflow.estimators.recipe import Recipe, Scale, State
from renyiflow.estimators.samples import Array, fits_float32, split_axes
from renyiflow.estimators.simd import LANES
from renyiflow.estimators.stages import Tile
from renyiflow.rules import Settings
from renyiflow.threads import run_jobs

_FAINT = 1e-20  # a sum below this may lie in tails that float32 cannot hold


class _Scratch(threading.local):
    """Each thread keeps its tile: fresh memory would cost page faults on every call."""

    tile: Tile | None = None

    def take(self, rows: int, length: int, history: Array) -> Tile:
        _, axes, span = history.shape
        tile = self.tile
        if not (
            tile
            and rows <= len(tile.counts)
            and length <= tile.valid.shape[1]
            and tile.points.shape[1:] == (axes, span + tile.values.shape[1])
            and tile.points.dtype == history.dtype
        ):
            padded = (length // LANES + 1) * LANES
            counts, seen = np.zeros((2, rows), np.int64)
            steps, variances, peaks, weights, values = np.ones((5, rows, padded))
            points = np.zeros((rows, axes, span + padded), history.dtype)
            valid, before = np.zeros((rows, length), np.bool_), np.zeros(rows)
            tile = Tile(
                points, valid, counts, seen, steps, variances, peaks, weights, values, before
            )
            self.tile = tile
        return tile


scratch = _Scratch()


def prepare(
    tile: Tile,
    start: int,
    length: int,
    steps: Array | None,
    recipe: Recipe,
    settings: Settings,
    state: State,
    rows: slice,
) -> None:
    """The serial work before the window sums: drop invalid samples and choose the kernels."""
    if steps is not None:
        tile.steps[: len(steps), :length] = steps
    stages.gather(tile, start, length, state.history[rows], state.seen[rows], state.skipped[rows])
    if recipe.scale is Scale.GUARDED:
        stages.track_guarded(tile, start, state.trackers[rows], steps is not None, settings)
    elif recipe.scale is Scale.LITERAL:
        stages.track_literal(tile, start, state.trackers[rows], settings)


def recur(
    tile: Tile, start: int, faint: float, recipe: Recipe, settings: Settings, potentials: Array
) -> None:
    """The serial work after them."""
    if recipe.scale is Scale.GUARDED:
        stages.recur_guarded(tile, potentials, recipe.gap, recipe.window, settings)
    else:
        variance = recipe.fixed_variance
        stages.recur_literal(tile, start, potentials, recipe.window, variance, faint, settings)


class DirectEngine:
    def __init__(self, recipe: Recipe, state: State) -> None:
        self._recipe, self._state = recipe, state
        self._settings = recipe.settings(state.history.shape[1])

    @property
    def skipped(self) -> Array:
        return self._state.skipped

    def export(self) -> State:
        return self._state

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        if self._state.history.itemsize == 4 and not fits_float32(samples.dtype):
            self._state.history = self._state.history.astype(np.float64)
        entropies = np.empty(samples.shape)

        def work(piece: tiling.Piece) -> None:
            try:
                self._advance_tile(piece, samples, steps, entropies)
            finally:
                piece.leave()

        channels, length = samples.shape
        run_jobs(work, tiling.cut(channels, length, self._state.history.shape[2], turns=2))
        return np.ascontiguousarray(entropies[:, keep])

    def _advance_tile(
        self, piece: tiling.Piece, samples: Array, steps: Array | None, entropies: Array
    ) -> None:
        recipe, settings, state, rows = self._recipe, self._settings, self._state, piece.rows
        samples, span = samples[rows, piece.times], recipe.gap + recipe.window
        steps = None if steps is None else steps[rows, piece.times]
        count, length = samples.shape

        tile = scratch.take(count, length, state.history)
        split_axes(samples, tile.points[:count, :, span : span + length])
        with piece.turn():
            prepare(tile, span, length, steps, recipe, settings, state, rows)
        stages.sum_windows(tile, count, recipe.gap, recipe.window, recipe.fixed_variance)
        with piece.turn():
            recur(tile, span, _FAINT, recipe, settings, state.potentials[rows])
        stages.report(tile, length, entropies[rows], piece.times.start)
