"""The forgetting recursion on vector samples, each dimension with a kernel width of its own.

A product of many peaks can pass the range of a float. So heights are logarithms here, the rules
see the potential as a fraction of the present peak, and the state holds log V.
"""

import math
from typing import Any

import numpy as np

from renyiflow import rules
from renyiflow.estimators.forgetting.config import Config, Scale, State
from renyiflow.estimators.forgetting.stages import load_tracker, save_tracker
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import called, copy, inlined, kernel
from renyiflow.numerics.gaussian_forms import first_lanes, quick_gaussian
from renyiflow.numerics.samples import Array, as_parts
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import TILE_SAMPLES, run_by_rows
from renyiflow.rules import Settings

_MOST_LOG = 690.0  # exp of this, or of its negative, is an ordinary float
_NO_STEPS = np.empty((0, 0, 0, 1))


class JointEngine:
    def __init__(self, config: Config, state: State) -> None:
        self._state, (_, self._axes, dimensions) = state, state.shape
        settings = tuple(map(float, config.settings(self._axes, dimensions)))
        self._numbers = (config.scale.value, config.gap, config.window), settings

    @property
    def skipped(self) -> Array:
        return self._state.skipped

    def export(self) -> State:
        return self._state

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        (channels, _, length), (_, all_axes, span) = samples.shape, self._state.history.shape
        entropies, longest = np.empty((channels, length)), min(length, TILE_SAMPLES)
        state = tuple(vars(self._state).values())

        def work(rows: slice) -> None:
            scratch = np.zeros((all_axes, span + longest + LANES)), np.empty(all_axes)
            for start in range(0, length, longest):
                times = slice(start, start + longest)
                known = _NO_STEPS if steps is None else as_parts(steps[rows, :, times], 1)
                tile = as_parts(samples[rows, :, times], self._axes), known, entropies[rows, times]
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
def _track(
    fields: Array, x: float, y: float, step: float, scale: int, settings: Settings
) -> tuple[float, float, float]:
    """Move one dimension's scale on. Returns its age, its weight and its kernel's variance."""
    if scale == Scale.GUARDED.value:
        tracker = rules.track(load_tracker(fields), x, y, settings)
        save_tracker(tracker, fields)
        weight = rules.recurrence_weight(tracker, settings)
        return tracker.age, weight, rules.guarded_variance(tracker, step, settings)
    variance = settings.sigma_squared
    if scale == Scale.LITERAL.value:
        variance = rules.kernel_variance(fields[0], 0.0, settings)
        fields[0] = rules.literal_variance(fields[0], x, y, settings)
    return 0.0, settings.forgetting, variance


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
    steps: Array,
    trackers: Array,
    inverse_widths: Array,
    scale: int,
    settings: Settings,
) -> tuple[float, float]:
    """Returns the sample's weight, and the logarithm of its kernel's peak."""
    axes, youngest, weight, log_height = len(points) // len(trackers), np.inf, 0.0, 0.0
    for dimension in range(len(trackers)):
        first, step = dimension * axes, steps[dimension] if len(steps) else np.nan
        x, y = points[first, at], points[first + 1, at] if axes == 2 else 0.0
        age, own_weight, variance = _track(trackers[dimension], x, y, step, scale, settings)
        if age < youngest:  # when any dimension starts again, so does the estimate
            youngest, weight = age, own_weight
        inverse_widths[first : first + axes] = 1 / math.sqrt(variance)
        log_height += math.log(rules.peak(variance, axes))
    return weight, log_height


@kernel
def _recur(
    samples: tuple[Array, Array, Array],
    first_row: int,
    state: tuple[Array, ...],
    scratch: tuple[Array, Array],
    numbers: tuple[Any, ...],
) -> None:
    """Eq. 7, on (channels, dimensions, time, axes). A skipped sample repeats the last reading."""
    (parts, steps, out), (points, inverse_widths) = samples, scratch
    history, trackers, logs, seen, skipped = state
    (scale, gap, window), settings = numbers[0], Settings(*numbers[1])
    for number, row in enumerate(range(first_row, first_row + len(parts))):
        at = gap + window
        for axis in range(len(points)):
            copy(history[row, axis], points[axis])
        for index in range(out.shape[1]):
            if _place(parts[number, :, index], points, at):
                known = steps[number, :, index, 0] if len(steps) else inverse_widths[:0]
                weight, log_height = _track_all(
                    points, at, known, trackers[row], inverse_widths, scale, settings
                )
                filled = min(seen[row] - gap, window)
                if weight and filled > 0:
                    others = range(at - gap - filled, at - gap)
                    overlap = sum_vector(points, at, others, inverse_widths) / filled
                    before = math.exp(min(max(logs[row] - log_height, -_MOST_LOG), _MOST_LOG))
                    after = rules.apply(rules.update(overlap, 1.0, weight, settings), before)
                    logs[row] = math.log(max(after, math.exp(-_MOST_LOG))) + log_height
                at, seen[row] = at + 1, seen[row] + 1
            else:
                skipped[row] += 1
            out[number, index] = 0.0 - logs[row]
        for axis in range(len(points)):
            copy(points[axis, at - gap - window : at], history[row, axis])
