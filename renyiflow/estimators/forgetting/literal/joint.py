"""The literal recursion on vector samples, each dimension with a kernel width of its own.

A product of many peaks can pass the range of a float. So heights are logarithms here, the rules
see the potential as a fraction of the present peak, and the state holds log V.
"""

import math
from typing import Any

import numpy as np

from renyiflow import rules
from renyiflow.estimators.forgetting.literal.config import Config, Memory
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import called, copy, inlined, kernel
from renyiflow.numerics.gaussian_forms import first_lanes, quick_gaussian
from renyiflow.numerics.samples import Array, as_parts
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import TILE_SAMPLES, run_by_rows
from renyiflow.rules import Settings

_MOST_LOG = 690.0  # exp of this, or of its negative, is an ordinary float


class JointEngine:
    def __init__(self, config: Config, state: Memory) -> None:
        self._state, (_, self._axes, _) = state, state.shape
        settings = tuple(map(float, config.settings(self._axes)))
        self._numbers = config.is_tracked, config.window, settings

    @property
    def skipped(self) -> Array:
        return self._state.skipped

    def export(self) -> Memory:
        return self._state

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        (channels, _, length), (_, all_axes, span) = samples.shape, self._state.history.shape
        entropies, longest = np.empty((channels, length)), min(length, TILE_SAMPLES)
        state = tuple(vars(self._state).values())

        def work(rows: slice) -> None:
            scratch = np.zeros((all_axes, span + longest + LANES)), np.empty(all_axes)
            for start in range(0, length, longest):
                times = slice(start, start + longest)
                tile = as_parts(samples[rows, :, times], self._axes), entropies[rows, times]
                _recur(tile, rows.start, state, scratch, self._numbers)

        run_by_rows(work, channels, length)
        return np.ascontiguousarray(entropies[:, keep])


@inlined
def sum_vector(points: Array, at: int, others: range, inverse_widths: Array) -> float:
    """The kernel of one of (axes, time) points summed over others, as a fraction of its peak."""
    total = simd.splat(0.0)
    for other in range(others.start, others.stop, LANES):
        squared = simd.splat(0.0)
        for axis in range(len(points)):
            along = (points[axis, at] - simd.load(points[axis], other)) * inverse_widths[axis]
            squared = simd.fma(along, along, squared)
        gaussian = simd.convert(quick_gaussian(squared), np.float64)
        total = simd.fma(gaussian, first_lanes(others.stop - other), total)
    return float(simd.total(total))


@inlined
def _place(vector: Array, points: Array, at: int) -> bool:
    """Store a (dimensions, axes) sample. Returns whether it is valid."""
    is_valid, axes = True, vector.shape[1]
    for dimension in range(len(vector)):
        is_valid &= rules.is_valid(vector[dimension, 0], vector[dimension, -1])
    for axis in range(len(points) * is_valid):
        points[axis, at] = vector[axis // axes, axis % axes]
    return is_valid


@called
def _track_all(
    points: Array,
    at: int,
    variances: Array,
    inverse_widths: Array,
    is_tracked: bool,
    settings: Settings,
) -> float:
    """Choose each dimension's width. Returns the logarithm of the kernel's peak."""
    axes, log_height = len(points) // len(variances), 0.0
    for dimension in range(len(variances)):
        first, variance = dimension * axes, rules.kernel_variance(variances[dimension], settings)
        if is_tracked:
            x, y = points[first, at], points[first + 1, at] if axes == 2 else 0.0
            variances[dimension] = rules.literal_variance(variances[dimension], x, y, settings)
        inverse_widths[first : first + axes] = 1 / math.sqrt(variance)
        log_height += math.log(rules.peak(variance, axes))
    return log_height


@kernel
def _recur(
    samples: tuple[Array, Array],
    first_row: int,
    state: tuple[Array, ...],
    scratch: tuple[Array, Array],
    numbers: tuple[Any, ...],
) -> None:
    """Eq. 7, on (channels, dimensions, time, axes). A skipped sample repeats the last reading."""
    (parts, out), (points, inverse_widths) = samples, scratch
    history, variances, logs, seen, skipped = state
    is_tracked, window, given = numbers
    settings = Settings(*given)
    for number, row in enumerate(range(first_row, first_row + len(parts))):
        at = window
        for axis in range(len(points)):
            copy(history[row, axis], points[axis])
        for index in range(out.shape[1]):
            if _place(parts[number, :, index], points, at):
                log_height = _track_all(
                    points, at, variances[row], inverse_widths, is_tracked, settings
                )
                filled = min(seen[row], window)
                if filled > 0:
                    overlap = (
                        sum_vector(points, at, range(at - filled, at), inverse_widths) / filled
                    )
                    before = math.exp(min(max(logs[row] - log_height, -_MOST_LOG), _MOST_LOG))
                    after = rules.recur(before, overlap, 1.0, settings)
                    logs[row] = math.log(max(after, math.exp(-_MOST_LOG))) + log_height
                at, seen[row] = at + 1, seen[row] + 1
            else:
                skipped[row] += 1
            out[number, index] = 0.0 - logs[row]
        for axis in range(len(points)):
            copy(points[axis, at - window : at], history[row, axis])
