"""The kernel of the adaptive filter: eq. 7 on its errors, the gradient, and a step down it.

With Δ the difference between a sample and one in its window, u the inputs under the taps, and
κ = exp(−|Δe|²/2σ²), one recursion carries three means over the window:

    V of κ, the potential;  G of κ Δe conj(Δu), which is σ² ∂V/∂w;  P of κ |Δu|², the curvature

Errors in the window are worked out afresh with the present weights. Only differences enter, so no
offset in either signal can disturb the weights. Arrays have a row for each axis; weights are
stored oldest tap first, and padded to whole vectors.
"""

import math
from typing import NamedTuple

import numpy as np

from renyiflow import rules
from renyiflow.estimators import simd
from renyiflow.estimators.bells import first_lanes, precise_bell
from renyiflow.estimators.compiler import inlined, kernel
from renyiflow.estimators.samples import Array
from renyiflow.estimators.simd import LANES, fma
from renyiflow.estimators.stages import load_tracker, save_tracker
from renyiflow.rules import SMALLEST_VARIANCE, Settings

# A channel's totals. Each median is followed by the run of samples that have all been on one side.
POTENTIAL, POWER, ERROR_MEDIAN, _, INPUT_MEDIAN, _, LOUDEST, AGE, TAINTED, TOTALS = range(10)

_MEDIAN_STEP = 1.03
_LEVERAGE = 4.0  # times the median |Δu|², past which a pair's inputs count as outliers
_LOUDEST_KEEP = 1 - 1e-5
_FADED = 0.5  # of the loudest median, below which an input has faded and not merely wavered
_NOISE_MARGIN = 10.0  # a faded input slows learning once its echo is within 10 dB of the error
# σ² over the median |Δe|², by axes. σ is then two deviations of a Gaussian error: wide enough to
# lose little to least squares, and still blind to impulses.
_WIDTHS = (math.nan, 4.4, 1.45)


class Tuning(NamedTuple):
    taps: int
    window: int
    learning_rate: float
    forgetting: float
    fixed_variance: float  # of the kernel, or zero to follow the errors


class Signals(NamedTuple):
    """A stretch of one channel after its history, padded by LANES. Invalid samples are zero."""

    inputs: Array
    desired: Array
    usable: Array  # 1 where the desired sample is valid; cleared where an input under a tap is not
    has_input: Array  # for the new samples only


class Memory(NamedTuple):
    """What one channel has learnt."""

    weights: Array
    gradient: Array
    totals: Array
    trackers: Array  # of the input, and of the error before its offset is removed


@inlined
def kernel_variance(totals: Array, axes: int, tuning: Tuning) -> float:
    return tuning.fixed_variance or max(_WIDTHS[axes] * totals[ERROR_MEDIAN], SMALLEST_VARIANCE)


@inlined
def _follow_median(totals: Array, which: int, value: float, tuning: Tuning) -> None:
    """Step by a fixed ratio towards the value, so that an outlier counts for no more than any."""
    if not SMALLEST_VARIANCE < value < np.inf:
        return  # silence says nothing about scale
    side = 1.0 if value > totals[which] else -1.0
    run = totals[which + 1] + side if totals[which + 1] * side > 0 else side
    # A longer run than one outlier can cause, as it passes the taps and the window, is a new level.
    if not totals[which] or abs(run) > 2 * tuning.taps + tuning.window + 16:
        totals[which], run = value, 0.0
    totals[which] *= _MEDIAN_STEP if side > 0 else 1 / _MEDIAN_STEP
    totals[which + 1] = run


@inlined
def _follow_mean(fields: Array, value: complex, settings: Settings) -> None:
    if rules.is_valid(value.real, value.imag):
        save_tracker(rules.track(load_tracker(fields), value.real, value.imag, settings), fields)


@inlined
def _at(values: Array, index: int) -> complex:
    return complex(values[0, index], values[1, index] if len(values) == 2 else 0.0)


@inlined
def _filter(inputs: Array, first: int, weights: Array) -> complex:
    real = imag = simd.splat(0.0)
    for tap in range(0, weights.shape[1], LANES):
        w, u = simd.load(weights[0], tap), simd.load(inputs[0], first + tap)
        real = fma(w, u, real)
        if len(inputs) == 2:
            w_imag, u_imag = simd.load(weights[1], tap), simd.load(inputs[1], first + tap)
            real, imag = real - w_imag * u_imag, fma(w, u_imag, fma(w_imag, u, imag))
    return complex(simd.total(real), simd.total(imag))


@inlined
def _differences(
    signals: Signals, at: int, other: int, weights: Array, taps: int
) -> tuple[simd.Vector, simd.Vector, simd.Vector]:
    """The two parts of Δe, and |Δu|², between the sample `at` and the sixteen from `other`."""
    inputs, desired = signals.inputs, signals.desired
    real = desired[0, at] - simd.load(desired[0], other)
    imag = spread = simd.splat(0.0)
    if len(inputs) == 2:
        imag = desired[1, at] - simd.load(desired[1], other)
    for tap in range(taps):
        back, w = taps - 1 - tap, _at(weights, tap)
        u = inputs[0, at - back] - simd.load(inputs[0], other - back)
        real, spread = fma(u, -w.real, real), fma(u, u, spread)
        if len(inputs) == 2:
            u_imag = inputs[1, at - back] - simd.load(inputs[1], other - back)
            real, spread = fma(u_imag, w.imag, real), fma(u_imag, u_imag, spread)
            imag = fma(u, -w.imag, fma(u_imag, -w.real, imag))
    return real, imag, spread


@inlined
def _weigh_window(signals: Signals, at: int, memory: Memory, pulls: Array, tuning: Tuning) -> None:
    """Move V and P on, and leave κ Δe in `pulls` for each sample of the window."""
    totals, window = memory.totals, tuning.window
    potential = power = simd.splat(0.0)
    for lag in range(0, window, LANES):
        other = at - window + lag
        real, imag, spread = _differences(signals, at, other, memory.weights, tuning.taps)
        squared = fma(real, real, imag * imag)
        if lag == 0 and signals.usable[other]:
            _follow_median(totals, ERROR_MEDIAN, simd.lane(squared, 0), tuning)
            _follow_median(totals, INPUT_MEDIAN, simd.lane(spread, 0), tuning)
        bell = precise_bell(squared * (1 / kernel_variance(totals, len(pulls), tuning)))
        bell = bell * simd.load(signals.usable, other) * first_lanes(window - lag)
        # An impulse under a small tap leaves a small error, yet would pull hard on that tap.
        limit = max(_LEVERAGE * totals[INPUT_MEDIAN], SMALLEST_VARIANCE)
        trust = limit / simd.maximum(spread, limit)
        bell = bell * trust * trust
        finite_spread = 0.0 - simd.maximum(0.0 - spread, -rules.UNKNOWN)
        potential, power = potential + bell, fma(bell, finite_spread, power)
        simd.store(pulls[0], lag, bell * real)
        if len(pulls) == 2:
            simd.store(pulls[1], lag, bell * imag)
    totals[POTENTIAL] += tuning.forgetting * (simd.total(potential) / window - totals[POTENTIAL])
    totals[POWER] += tuning.forgetting * (simd.total(power) / window - totals[POWER])


@inlined
def _step_size(memory: Memory, tuning: Tuning) -> float:
    """The learning rate over the input's power, as in NLMS, with floors that need no units."""
    totals, weights, squares = memory.totals, memory.weights, simd.splat(0.0)
    for axis in range(len(weights)):
        for tap in range(0, weights.shape[1], LANES):
            squares = fma(simd.load(weights[axis], tap), simd.load(weights[axis], tap), squares)
    # When the input fades and the noise does not, its own power would magnify that noise. Only a
    # level at which the weights explained something is remembered, so that none can stall a start.
    noise_at_input = (
        tuning.taps * totals[ERROR_MEDIAN] / max(simd.total(squares), SMALLEST_VARIANCE)
    )
    totals[LOUDEST] *= _LOUDEST_KEEP
    if totals[INPUT_MEDIAN] > noise_at_input:
        totals[LOUDEST] = max(totals[LOUDEST], totals[INPUT_MEDIAN])
    floor = min(_FADED * totals[LOUDEST], _NOISE_MARGIN * noise_at_input)
    return float(
        tuning.learning_rate / max(totals[POWER], totals[INPUT_MEDIAN], floor, SMALLEST_VARIANCE)
    )


@inlined
def _descend(inputs: Array, at: int, memory: Memory, pulls: Array, tuning: Tuning) -> complex:
    """Move G on, and the weights along it. Returns the change in their sum."""
    weights, gradient, window = memory.weights, memory.gradient, tuning.window
    totals, keep = memory.totals, 1 - tuning.forgetting
    # G starts again in silence, where it would fade into slow denormals, and when P holds more than
    # any pair can now give, as the memory of a far louder input would stall it.
    if not SMALLEST_VARIANCE < totals[POWER] < 2 * _LEVERAGE * totals[INPUT_MEDIAN]:
        totals[POWER] = keep = 0.0
    size, moved = _step_size(memory, tuning), 0j
    for tap in range(0, tuning.taps, LANES):
        first = at - tuning.taps + 1 + tap
        real = imag = simd.splat(0.0)
        for lag in range(window):
            pull, other = _at(pulls, lag), first - window + lag
            u = simd.load(inputs[0], first) - simd.load(inputs[0], other)
            real = fma(u, pull.real, real)
            if len(inputs) == 2:
                u_imag = simd.load(inputs[1], first) - simd.load(inputs[1], other)
                real = fma(u_imag, pull.imag, real)
                imag = fma(u, pull.imag, fma(u_imag, -pull.real, imag))
        gains = first_lanes(tuning.taps - tap) * (tuning.forgetting / window)
        for axis in range(len(inputs)):
            mean = fma(imag if axis else real, gains, simd.load(gradient[axis], tap) * keep)
            simd.store(gradient[axis], tap, mean)
            simd.store(weights[axis], tap, fma(mean, size, simd.load(weights[axis], tap)))
            moved += simd.total(mean) * size * (1j if axis else 1 + 0j)
    return moved


@kernel
def adapt(
    signals: Signals, memory: Memory, pulls: Array, out: Array, tuning: Tuning, settings: Settings
) -> None:
    """Predict each new desired sample into `out`, shaped (time, axes), and then learn from it."""
    totals, of_input, of_error = memory.totals, memory.trackers[0], memory.trackers[1]
    for index in range(len(out)):
        at = tuning.taps + tuning.window - 1 + index
        totals[AGE] += 1
        if signals.has_input[index]:
            totals[TAINTED] = max(totals[TAINTED] - 1, 0.0)
            _follow_mean(of_input, _at(signals.inputs, at), settings)
        else:
            totals[TAINTED] = tuning.taps
        filtered = _filter(signals.inputs, at - tuning.taps + 1, memory.weights)
        out[index, -1] = filtered.imag + of_error[1]
        out[index, 0] = np.nan if totals[TAINTED] else filtered.real + of_error[0]
        if totals[TAINTED] or totals[AGE] < tuning.taps:
            signals.usable[at] = 0.0
        if signals.usable[at]:
            _follow_mean(of_error, _at(signals.desired, at) - filtered, settings)
            _weigh_window(signals, at, memory, pulls, tuning)
            moved = _descend(signals.inputs, at, memory, pulls, tuning)
            # New weights pass the input's mean differently, and the offset takes that up at once.
            shift = moved * complex(of_input[0], of_input[1])
            of_error[0] -= shift.real
            of_error[1] -= shift.imag
