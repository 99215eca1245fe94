"""The forgetting recursion on vector samples, each dimension with a kernel width of its own.

A product of many peaks can pass the range of a float. So heights are logarithms here, the rules
see the potential as a fraction of the present peak, and the state holds log V.
"""

import math

import numpy as np

from renyiflow import rules
from renyiflow.estimators import simd
from renyiflow.estimators.bells import first_lanes, quick_bell
from renyiflow.estimators.compiler import inlined, kernel
from renyiflow.estimators.recipe import Recipe, Scale, State
from renyiflow.estimators.samples import Array, as_points, valid_mask
from renyiflow.estimators.simd import LANES
from renyiflow.estimators.stages import load_tracker, save_tracker
from renyiflow.rules import Settings
from renyiflow.threads import TILE_SAMPLES, run_by_channel

_MOST_LOG = 690.0  # exp of this, or of its negative, is an ordinary float


class JointEngine:
    def __init__(self, recipe: Recipe, state: State) -> None:
        self._recipe, self._state = recipe, state
        self._settings = recipe.settings(*state.shape[1:])

    @property
    def skipped(self) -> Array:
        return self._state.skipped

    def export(self) -> State:
        return self._state

    def advance(self, samples: Array, steps: Array | None, keep: slice) -> Array:
        channels, _, length = samples.shape
        entropies = np.empty((channels, length))
        known = np.broadcast_to(np.nan, samples.shape) if steps is None else steps

        def work(row: int) -> None:
            for start in range(0, length, TILE_SAMPLES):
                times = slice(start, start + TILE_SAMPLES)
                entropies[row, times] = self._advance_tile(
                    row, as_points(samples[row, :, times]), known[row, :, times]
                )

        run_by_channel(work, channels, length)
        return np.ascontiguousarray(entropies[:, keep])

    def _advance_tile(self, row: int, fresh: Array, steps: Array) -> Array:
        recipe, state, valid = self._recipe, self._state, valid_mask(fresh)
        count, history = np.count_nonzero(valid), state.history[row]
        points = np.hstack([history, fresh[:, valid], np.zeros((len(fresh), LANES))])
        logs = np.full(count + 1, state.potentials[row])
        _recur(
            np.ascontiguousarray(points),
            np.ascontiguousarray(steps[:, valid], np.float64),
            state.trackers[row],
            np.empty(len(fresh)),
            logs,
            state.seen[row],
            (recipe.scale.value, recipe.gap, recipe.window),
            self._settings,
        )
        history[:] = points[:, count:-LANES]
        state.potentials[row] = logs[-1]
        state.seen[row] += count
        state.skipped[row] += len(valid) - count
        # A skipped sample repeats the reading before it.
        return np.asarray(0.0 - logs[valid.cumsum()])


@inlined
def sum_vector(points: Array, at: int, others: range, inverse_widths: Array) -> float:
    """The kernel of one of (axes, time) points summed over others, as a fraction of its peak."""
    total = simd.splat(0.0)
    for other in range(others.start, others.stop, LANES):
        squared = simd.splat(0.0)
        for axis in range(len(points)):
            along = (points[axis, at] - simd.load(points[axis], other)) * inverse_widths[axis]
            squared = simd.fma(along, along, squared)
        bell = simd.convert(quick_bell(squared), np.float64)
        total = simd.fma(bell, first_lanes(others.stop - other), total)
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


@kernel
def _recur(
    points: Array,
    steps: Array,
    trackers: Array,
    inverse_widths: Array,
    logs: Array,
    seen: int,
    recipe: tuple[int, int, int],
    settings: Settings,
) -> None:
    """Eq. 7. `logs` begins with log V as it stands, and is given the value after each sample."""
    scale, gap, window = recipe
    axes = len(points) // len(trackers)
    for index in range(len(logs) - 1):
        at, youngest, weight, log_height = gap + window + index, np.inf, 0.0, 0.0
        for dimension in range(len(trackers)):
            first = dimension * axes
            x, y = points[first, at], points[first + 1, at] if axes == 2 else 0.0
            step = steps[dimension, index]
            age, own_weight, variance = _track(trackers[dimension], x, y, step, scale, settings)
            if age < youngest:  # when any dimension starts again, so does the estimate
                youngest, weight = age, own_weight
            inverse_widths[first : first + axes] = 1 / math.sqrt(variance)
            log_height += math.log(rules.peak(variance, axes))
        logs[index + 1], filled = logs[index], min(seen + index - gap, window)
        if weight and filled > 0:
            others = range(at - gap - filled, at - gap)
            overlap = sum_vector(points, at, others, inverse_widths) / filled
            before = math.exp(min(max(logs[index] - log_height, -_MOST_LOG), _MOST_LOG))
            after = rules.apply(rules.update(overlap, 1.0, weight, settings), before)
            logs[index + 1] = math.log(max(after, math.exp(-_MOST_LOG))) + log_height
