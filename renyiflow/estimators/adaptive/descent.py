"""The kernel of the adaptive filter: eq. 7 on its errors, the gradient, and a step down it.

With Δ the difference between a sample and one in its window, u the inputs under the taps, and
κ = exp(−|Δe|²/2σ²), one recursion carries three means over the window:

    V of κ, the potential;  G of κ Δe conj(Δu), which is σ² ∂V/∂w;  S of the same over P

The weights move along S. Errors in the window are worked out afresh with the lead, which is where
S will have carried the weights once it has faded (Nesterov's look-ahead). The lead therefore takes
each term of S whole, and the weights are its running mean.

That makes the filter stable as NLMS is. P is at least the mean |Δu|² of the very pairs that it
divides, and no pair pulls by more than its Δe, so the lead cannot overshoot on any input.

Only differences enter, so no offset in either signal can disturb the weights. Arrays have a row for
each axis; weights are stored oldest tap first, and padded to whole vectors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import called, copy, inlined, kernel
from renyiflow.numerics.gaussian_forms import first_lanes, precise_gaussian
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES, fma
from renyiflow.rules import SMALLEST_VARIANCE, is_valid

# A channel's totals. Each median is followed by the run of samples that have all been on one side.
POTENTIAL, LOUDEST, AGE, TAINTED, LESSONS = range(5)
INPUT_MEDIAN, DESIRED_MEDIAN, ERROR_MEDIAN, KERNEL_MEDIAN, TOTALS = range(5, 14, 2)
MEAN, COUNT, RUN, SPREAD, DRIFT, WANDER, CENTRE_FIELDS = range(7)

_MEDIAN_STEP = 1.03
_MEAN_MEMORY = 1 << 15  # samples. The error may be the wanted signal, which a quick mean would eat
_DRIFT_MEMORY, _WANDERS = 500, 3.0  # samples, and the wanders that a mean must stand out by
_WIDEST = 1e4  # median differences. A wider spread came from an outlier at the start
_REACH = 4.0  # spreads, past which a sample pulls no harder on a mean
_NEW_LEVEL, _MOST_EVIDENCE = 1024.0, 16.0  # reaches: summed over a run, and from one sample
_ONSET = 400.0  # times the input's level so far
_NOISE_FIT = 2.0  # times the learning rate: the most of the error that fitting noise can predict
_TAIL = 0.5  # of σ: the pull of an error beyond the kernel
_TEACHES = 0.1  # of the input's level, below which a pair says little about the weights
_BURST = 16.0  # times the median |Δd|², past which the desired signal has answered a loud input
_BURST_RISE, _BURST_FALL = 1.5, 0.985
_LOUDEST_KEEP = 1 - 1e-5
_FADED = 0.5  # of the loudest level, below which an input has faded and not merely wavered
_NOISE_MARGIN = 10.0  # a faded input slows learning once its echo is within 10 dB of the error
# σ² over the median |Δe|², by axes. σ is then two deviations of a Gaussian error: wide enough to
# lose little to least squares, and still blind to impulses.
_WIDTHS = (math.nan, 4.4, 1.45)


class Config(NamedTuple):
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
    lead: Array
    gradient: Array
    totals: Array
    centres: Array  # (2, axes, fields): of the input, and of the error before its offset is removed
    first_weights: Array


class Pair(NamedTuple):
    """The squared differences between two samples."""

    inputs: float
    desired: float
    error: float


@inlined
def kernel_variance(totals: Array, axes: int, config: Config) -> float:
    return config.fixed_variance or max(_WIDTHS[axes] * totals[KERNEL_MEDIAN], SMALLEST_VARIANCE)


@inlined
def _patience(config: Config) -> int:
    """More samples than one outlier can touch, as it passes the taps and the window."""
    return 2 * config.taps + config.window + 16


@inlined
def _extend(run: float, side: float) -> float:
    return run + side if run * side > 0 else side


@inlined
def _follow_median(totals: Array, which: int, value: float, config: Config) -> None:
    """Step by a fixed ratio towards the value, so that an outlier counts for no more than any."""
    if not SMALLEST_VARIANCE < value < np.inf:
        return  # silence says nothing about scale
    side = 1.0 if value > totals[which] else -1.0
    run = _extend(totals[which + 1], side)
    if not totals[which] or abs(run) > _patience(config):  # a new level
        totals[which], run = value, 0.0
    totals[which] *= _MEDIAN_STEP if side > 0 else 1 / _MEDIAN_STEP
    totals[which + 1] = run


@inlined
def _follow_mean(centre: Array, value: complex, median: float) -> None:
    """Huber's mean of each axis, for a signal whose |Δ|² has this median.

    Later samples weigh more, so that a poor start soon fades.
    """
    widest = _WIDEST * math.sqrt(median) if median else np.inf
    for axis in range(len(centre)):
        fields, part = centre[axis], value.imag if axis else value.real
        miss = part - fields[MEAN]
        if not math.isfinite(miss):
            continue
        if miss and fields[COUNT]:  # the spread settles where a fifth of the misses pass it
            step = min(1 + 4 / fields[COUNT], 1.01)
            spread = min(fields[SPREAD] or abs(miss), widest)
            fields[SPREAD] = max(spread * step**4 if abs(miss) > spread else spread / step, 1e-150)
        reach = _REACH * fields[SPREAD]
        evidence = min(max(miss / reach, -_MOST_EVIDENCE), _MOST_EVIDENCE) if reach else 0.0
        fields[RUN] = _extend(fields[RUN], evidence if abs(miss) > reach else 0.0)
        if not fields[COUNT] or abs(fields[RUN]) > _NEW_LEVEL:
            fields[MEAN], fields[COUNT], fields[RUN] = part, 1.0, 0.0
            fields[DRIFT] = fields[WANDER] = 0.0
        else:
            fields[COUNT] = min(fields[COUNT] + 0.5, _MEAN_MEMORY)
            miss = min(max(miss, -reach), reach)
            fields[MEAN] += miss / fields[COUNT]
            fields[DRIFT] += (miss - fields[DRIFT]) / _DRIFT_MEMORY
            fields[WANDER] += (abs(fields[DRIFT]) - fields[WANDER]) / fields[COUNT]


@inlined
def offset_of(fields: Array) -> float:
    """The error's mean, if that is steady. One that wanders about zero belongs to the signal."""
    doubt = min(_WANDERS * fields[WANDER] / max(abs(fields[MEAN]), 1e-150), 1e9)
    return float(fields[MEAN] / (1 + doubt**4))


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
def _pull(error: simd.Vector, gaussian: simd.Vector, tail: float) -> simd.Vector:
    """κ Δe, with a small constant tail.

    The errors of a sparse input look like impulses, and the kernel alone would never see them.
    Their tails add up along the input, where those of true impulses cancel.
    """
    clipped = 0.0 - simd.maximum(0.0 - simd.maximum(error, -tail), -tail)
    return fma(gaussian, error - clipped, clipped)


@inlined
def _survey(signals: Signals, at: int, window: int) -> tuple[float, bool]:
    """How many samples of the window are usable, and whether any differs in its desired value."""
    count = change = simd.splat(0.0)
    for lag in range(0, window, LANES):
        other = at - window + lag
        usable = simd.load(signals.usable, other) * first_lanes(window - lag)
        count = count + usable
        for axis in range(len(signals.desired)):
            apart = signals.desired[axis, at] - simd.load(signals.desired[axis], other)
            change = fma(apart * usable, apart, change)
    return simd.total(count), simd.total(change) > 0


@inlined
def _weigh_window(
    signals: Signals, at: int, count: float, memory: Memory, pulls: Array, config: Config
) -> tuple[float, Pair]:
    """Move V on, and leave each pair's share of the mean pull in `pulls`.

    Returns the mean |Δu|², and one pair. Its lag goes round, so that no period can hide from it.
    """
    totals, window = memory.totals, config.window
    variance = kernel_variance(totals, len(pulls), config)
    tail = 0.0 if config.fixed_variance else _TAIL * math.sqrt(variance)
    chosen = int(totals[AGE]) % window
    while not signals.usable[at - window + chosen]:
        chosen = (chosen + 1) % window
    potential = power = simd.splat(0.0)
    inputs = error = 0.0
    for lag in range(0, window, LANES):
        other = at - window + lag
        real, imag, spread = _differences(signals, at, other, memory.lead, config.taps)
        squared = fma(real, real, imag * imag)
        if lag <= chosen < lag + LANES:
            inputs, error = simd.lane(spread, chosen - lag), simd.lane(squared, chosen - lag)
        share = simd.load(signals.usable, other) * first_lanes(window - lag) * (1 / count)
        gaussian = precise_gaussian(squared * (1 / variance))
        potential, power = fma(share, gaussian, potential), fma(share, spread, power)
        simd.store(pulls[0], lag, share * _pull(real, gaussian, tail))
        if len(pulls) == 2:
            simd.store(pulls[1], lag, share * _pull(imag, gaussian, tail))
    totals[POTENTIAL] += config.forgetting * (simd.total(potential) - totals[POTENTIAL])
    apart = _at(signals.desired, at) - _at(signals.desired, at - window + chosen)
    return simd.total(power), Pair(inputs, apart.real**2 + apart.imag**2, error)


@inlined
def _noise_at_input(memory: Memory, config: Config) -> float:
    """The input level at which the prediction would be as large as the error."""
    weights, squares = memory.weights, simd.splat(0.0)
    for axis in range(len(weights)):
        for tap in range(0, weights.shape[1], LANES):
            squares = fma(simd.load(weights[axis], tap), simd.load(weights[axis], tap), squares)
    gain = max(simd.total(squares), SMALLEST_VARIANCE)
    return float(config.taps * memory.totals[ERROR_MEDIAN] / gain)


@inlined
def _unlearn_hiss(inputs: Array, at: int, memory: Memory, config: Config) -> None:
    """Go back to the first weights as the input first grows loud, if they have only fitted noise.

    Such weights are as large as the input was faint, and would magnify the burst by as much.
    """
    totals, change = memory.totals, _at(inputs, at) - _at(inputs, at - 1)
    level = max(totals[INPUT_MEDIAN], totals[LOUDEST])
    is_onset = config.taps * (change.real**2 + change.imag**2) > _ONSET * level
    if is_onset and level < _NOISE_FIT * config.learning_rate * _noise_at_input(memory, config):
        for axis in range(len(inputs)):
            copy(memory.first_weights[axis], memory.lead[axis])
            for tap, first in enumerate(memory.first_weights[axis]):
                step = (first - memory.weights[axis, tap]) * (1j if axis else 1 + 0j)
                _shift_offset(memory, step)
                memory.weights[axis, tap] = first


@inlined
def _shift_offset(memory: Memory, step: complex) -> None:
    """New weights pass the input's mean differently, and the offset takes that up at once."""
    shift, of_error = step * _at(memory.centres[0], MEAN), memory.centres[1]
    for axis in range(len(of_error)):
        of_error[axis, MEAN] -= shift.imag if axis else shift.real


@inlined
def _input_level(power: float, pair: Pair, memory: Memory, config: Config) -> float:
    """The least that P may be, lest a faded input magnify the noise. It needs no units."""
    totals, noise_at_input = memory.totals, _noise_at_input(memory, config)
    # So that outliers cannot stall learning, a level is remembered only if the weights explained
    # something at it, or if it comes in bursts that the desired signal answers.
    totals[LOUDEST] *= _LOUDEST_KEEP
    if totals[INPUT_MEDIAN] > noise_at_input:
        totals[LOUDEST] = max(totals[LOUDEST], totals[INPUT_MEDIAN])
    if power > max(totals[LOUDEST], _BURST * totals[INPUT_MEDIAN]):
        if pair.desired > _BURST * totals[DESIRED_MEDIAN]:
            totals[LOUDEST] = max(totals[LOUDEST], totals[INPUT_MEDIAN]) * _BURST_RISE
        else:
            totals[LOUDEST] *= _BURST_FALL
    floor = min(_FADED * totals[LOUDEST], _NOISE_MARGIN * noise_at_input)
    return float(max(totals[INPUT_MEDIAN], floor, SMALLEST_VARIANCE))


@inlined
def _step_size(power: float, pair: Pair, memory: Memory, config: Config) -> float:
    """Move the scales on, and return the learning rate over P."""
    totals = memory.totals
    _follow_median(totals, INPUT_MEDIAN, power, config)
    _follow_median(totals, DESIRED_MEDIAN, pair.desired, config)
    _follow_median(totals, ERROR_MEDIAN, pair.error, config)
    level = _input_level(power, pair, memory, config)
    if pair.inputs > _TEACHES * level:  # or the kernel would shrink to the noise between bursts
        _follow_median(totals, KERNEL_MEDIAN, pair.error, config)
        totals[LESSONS] += 1
    # The first error may be an outlier, and its kernel would let others in.
    is_settled = totals[LESSONS] > _patience(config) + 1
    return config.learning_rate / max(power, level) if is_settled else 0.0


@inlined
def _recur(values: Array, tap: int, term: simd.Vector, keep: float = 1.0) -> simd.Vector:
    moved = fma(simd.load(values, tap), keep, term)
    simd.store(values, tap, moved)
    return moved


@inlined
def _descend(
    inputs: Array, at: int, size: float, keep: float, memory: Memory, pulls: Array, config: Config
) -> complex:
    """Move G, the lead and the weights on. Returns the change in the weights' sum."""
    weights, window, moved = memory.weights, config.window, 0j
    for tap in range(0, config.taps, LANES):
        first = at - config.taps + 1 + tap
        real = imag = simd.splat(0.0)
        for lag in range(window):
            pull, other = _at(pulls, lag), first - window + lag
            u = simd.load(inputs[0], first) - simd.load(inputs[0], other)
            real = fma(u, pull.real, real)
            if len(inputs) == 2:
                u_imag = simd.load(inputs[1], first) - simd.load(inputs[1], other)
                real = fma(u_imag, pull.imag, real)
                imag = fma(u, pull.imag, fma(u_imag, -pull.real, imag))
        for axis in range(len(inputs)):
            term = (imag if axis else real) * first_lanes(config.taps - tap)
            _recur(memory.gradient[axis], tap, term * config.forgetting, keep)
            lead = _recur(memory.lead[axis], tap, term * size)
            step = (lead - simd.load(weights[axis], tap)) * config.forgetting
            _recur(weights[axis], tap, step)
            moved += simd.total(step) * (1j if axis else 1 + 0j)
    return moved


@inlined
def _learn(signals: Signals, at: int, memory: Memory, pulls: Array, config: Config) -> complex:
    """Learn from one usable sample. Returns the change in the weights' sum."""
    count, has_changed = _survey(signals, at, config.window)
    if not has_changed:
        return 0j  # a silent desired signal is best predicted by erasing the weights
    power, pair = _weigh_window(signals, at, count, memory, pulls, config)
    size = _step_size(power, pair, memory, config)
    keep = 1 - config.forgetting if power else 0.0  # in silence, G would fade into slow denormals
    return _descend(signals.inputs, at, size, keep, memory, pulls, config)


@called
def _adapt(signals: Signals, memory: Memory, pulls: Array, out: Array, config: Config) -> None:
    """Predict each new desired sample into `out`, shaped (time, axes), and then learn from it."""
    totals, of_input, of_error = memory.totals, memory.centres[0], memory.centres[1]
    for index in range(len(out)):
        at = config.taps + config.window - 1 + index
        totals[AGE] += 1
        if signals.has_input[index]:
            totals[TAINTED] = max(totals[TAINTED] - 1, 0.0)
            _unlearn_hiss(signals.inputs, at, memory, config)
            _follow_mean(of_input, _at(signals.inputs, at), totals[INPUT_MEDIAN] / config.taps)
        else:
            totals[TAINTED] = config.taps
        filtered = _filter(signals.inputs, at - config.taps + 1, memory.weights)
        prediction = filtered + complex(
            offset_of(of_error[0]), offset_of(of_error[-1]) * (len(of_error) - 1)
        )
        out[index, -1] = prediction.imag
        out[index, 0] = np.nan if totals[TAINTED] else prediction.real
        if totals[TAINTED] or totals[AGE] < config.taps:
            signals.usable[at] = 0.0
        if signals.usable[at]:
            _follow_mean(of_error, _at(signals.desired, at) - filtered, totals[ERROR_MEDIAN])
            _shift_offset(memory, _learn(signals, at, memory, pulls, config))


@inlined
def _place(sample: Array, points: Array, at: int) -> bool:
    """Store a sample, or zero if it is invalid. Returns whether it is valid."""
    is_used = is_valid(sample[0], sample[-1])
    for axis in range(len(points)):
        points[axis, at] = sample[axis] if is_used else 0.0
    return is_used


@kernel
def adapt(
    samples: tuple[Array, Array, Array],
    first_row: int,
    state: tuple[Array, ...],
    scratch: tuple[Array, Array, Array, Array],
    numbers: tuple[Any, ...],
) -> None:
    """Run several channels' filters. Inputs, desired and output are (channels, time, axes)."""
    (inputs, desired, out), (rows, has_input, pulls, first) = samples, scratch
    histories, weights, leads, gradients, totals, centres, skipped = state
    (_, length, axes), span = out.shape, histories.shape[2]
    signals = Signals(rows[:axes], rows[axes:-1], rows[-1], has_input)
    for at, row in enumerate(range(first_row, first_row + len(out))):
        for line in range(len(rows)):
            copy(histories[row, line], rows[line])
        for index in range(length):
            has_input[index] = _place(inputs[at, index], signals.inputs, span + index)
            has_desired = _place(desired[at, index], signals.desired, span + index)
            signals.usable[span + index] = has_desired
            skipped[row] += not (has_input[index] and has_desired)
        memory = Memory(weights[row], leads[row], gradients[row], totals[row], centres[row], first)
        _adapt(signals, memory, pulls, out[at], Config(*numbers))
        for line in range(len(rows)):
            copy(rows[line, length : length + span], histories[row, line])
