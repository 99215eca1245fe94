"""The default estimator's rules, a group of 32 valid samples at a time.

The CPU and the GPU both compile these functions. A `Lanes` value holds a number for each sample of
the group, and a real sample is a point with y = 0. Whatever is learned from a group applies from
the next one on, so a reading never depends on later samples.

Every rule works in ratios, so that float32 serves at any scale. The usual path has few branches,
because a GPU cannot overlap the work on the two sides of one.
"""

import math
from typing import NamedTuple

from renyiflow.numerics import lanes
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.lanes import Lanes, Shares
from renyiflow.rules import STEP_WIDTH

Running = float  # a total to which little is added at a time. In float32 it is compensated

SAMPLES = 32.0  # in a group
HALF_LOG_TAU = math.log(2 * math.pi) / 2

# An impulse pulls on the scale from no further than the greater of these. At 3 deviations, impulses
# in up to 1/9 of the samples cannot run the variance up.
CLIP_DEVIATIONS, CLIP_SUSTAINED = 3.0, 16.0
CALM = 1 / 32  # of the variance: a group with less power suggests that the scale is stale
LEAST_KEPT = 1e-3  # of the variance, by one group. Far less would be float32's rounding
OFF_LATTICE = 0.05  # steps, by which rounding may move a change
ROUNDING = 1.0003  # allows for the error in kernel values, so that identical samples stay so
HELD_REPEATS = 24.0  # in a group, from which the signal is taken to be sampled and held
HELD_LAG = 16.0  # the nearest lag for such a signal, whose copies say nothing of its density


class Settings(NamedTuple):
    axes: float  # of one dimension: 1 for real samples, 2 for I/Q
    all_axes: float
    sigma: float  # in deviations
    forgetting: float  # λ
    keep: float  # 1 − λ
    group_weight: float  # 1 − keep^32, a group's share of the scale
    pair_weight: float  # 1 − keep^64: a pair fades twice as fast, as both its samples age
    patience: float  # calm groups, after which the scale starts again
    oldest: float  # the age at which the history is full
    floor: float  # the least overlap: half that of a Gaussian of the tracked variance
    slack: float  # how far the reading's overlap may stray from the exact one, as a share
    doubt: float  # twice the noise in a measured concentration
    smallest: float  # the range that the samples' type can work in
    largest: float


class Scale(NamedTuple):
    """The running mean, deviation and quantiser step of one dimension."""

    mean_x: Running = 0.0
    mean_y: Running = 0.0
    deviation: Running = 0.0  # of one axis. It is zero until the signal has varied
    groups: Running = 0.0  # the total of their weights, with the newest as 1
    age: float = 0.0  # groups in the history since the last restart
    calm: float = 0.0  # calm groups since the last loud one
    step: float = 0.0  # zero unless the samples have shown a lattice
    repeats: float = 0.0  # in the last group
    last_x: float = math.nan
    last_y: float = math.nan


class Overlap(NamedTuple):
    """The mean kernel value over pairs of samples, as a share of the kernel's peak."""

    exact: Running = 0.0  # with the weights of the definition
    squared: Running = 0.0  # the mean of its square, likewise
    groups: Running = 0.0  # the total of those weights
    smooth: Running = 0.0  # with half that forgetting, and so less noise. It is what is read
    samples: float = 0.0  # the total of its weights


class Moves(NamedTuple):
    """What the changes from one sample to the next say of a group."""

    repeats: float
    usual: float  # the smallest change but for one stray, if any sample repeats on an axis
    step: float


class Readings(NamedTuple):
    entropies: Shares
    overlap: Overlap


@inlined
def _moves_on_lattice(
    along_x: Lanes, along_y: Lanes, repeats: float, has_zeros: bool, step: float, settings: Settings
) -> Moves:
    """Of a group that may be quantised."""
    tiny, none = settings.smallest, settings.largest
    changes = lanes.minimum(
        lanes.where(along_x > tiny, along_x, none), lanes.where(along_y > tiny, along_y, none)
    )
    first = lanes.least(changes)
    if repeats == SAMPLES - 1.0:
        return Moves(repeats, first, step)
    is_shared = lanes.count(changes > first) < SAMPLES - 1.0
    usual = first if is_shared else lanes.least(lanes.where(changes > first, changes, none))
    steps_x, steps_y = along_x * (1.0 / usual), along_y * (1.0 / usual)
    strays = lanes.maximum(
        lanes.magnitude(steps_x - lanes.rint(steps_x)),
        lanes.magnitude(steps_y - lanes.rint(steps_y)),
    )
    has_more = lanes.count((lanes.maximum(steps_x, steps_y) > 1.5) & (strays < OFF_LATTICE)) > 0.0
    is_lattice = has_zeros and lanes.count(strays > OFF_LATTICE) < 2.0
    if is_lattice and (has_more or STEP_WIDTH * usual < step):
        return Moves(repeats, usual, usual)
    return Moves(repeats, usual, 0.0 if usual < STEP_WIDTH * step else step)


@inlined
def moves_of(along_x: Lanes, along_y: Lanes, step: float, settings: Settings) -> Moves:
    """Follow the quantiser's step, given the sizes of the changes on each axis.

    Quantised noise shows changes of no steps, one step and more. A square wave or a carrier of few
    phases does not, and keeps its narrow kernel. One change in a group may be off the lattice,
    because a Scaler's gain moves between its groups, so the step survives a Scaler.
    """
    moved_x, moved_y = along_x > settings.smallest, along_y > settings.smallest
    repeats = SAMPLES - lanes.count(moved_x | moved_y)
    has_zeros = repeats > 0.0 or (settings.axes == 2.0 and lanes.count(moved_x & moved_y) < SAMPLES)
    if repeats == SAMPLES or (step == 0.0 and not has_zeros):
        return Moves(repeats, 0.0, step)
    return _moves_on_lattice(along_x, along_y, repeats, has_zeros, step, settings)


@inlined
def _fresh(old: Scale, x: Lanes, y: Lanes) -> Scale:
    """About a centre that outliers do not move."""
    centre_x, centre_y = lanes.sustained(x), lanes.sustained(y)
    return Scale(centre_x, centre_y, 0.0, 0.0, 0.0, 0.0, old.step, 0.0, old.last_x, old.last_y)


@inlined
def track(old: Scale, x: Lanes, y: Lanes, is_kept: bool, settings: Settings) -> Scale:
    """Take in a whole group. `is_kept` says whether it stays in the history."""
    along_x = lanes.magnitude(x - lanes.delayed(x, old.last_x))
    along_y = lanes.magnitude(y - lanes.delayed(y, old.last_y)) if settings.axes == 2.0 else y
    moves = moves_of(along_x, along_y, old.step, settings)
    is_silent = moves.repeats == SAMPLES  # which says nothing about scale
    # A variance that is far too large would take too long to fade.
    if not is_silent and (old.groups == 0.0 or old.calm >= settings.patience):
        old = _fresh(old, x, y)
    ageing = 1.0 if is_kept or old.age == 0.0 else 0.0
    age = min(old.age + ageing, settings.oldest) if old.groups > 0.0 or not is_silent else 0.0

    off_x = lanes.centred(x, old.mean_x)
    off_y = lanes.centred(y, old.mean_y) if settings.axes == 2.0 else y
    sustained = lanes.sustained(lanes.maximum(lanes.magnitude(off_x), lanes.magnitude(off_y)))
    reach = max(CLIP_DEVIATIONS * old.deviation, CLIP_SUSTAINED * sustained)
    reach = min(max(max(reach, moves.usual), settings.smallest), settings.largest)
    # From here on, the unit is `reach`.
    per_reach = 1.0 / reach
    off_x = lanes.minimum(lanes.maximum(off_x * per_reach, -1.0), 1.0)
    if settings.axes == 2.0:
        off_y = lanes.minimum(lanes.maximum(off_y * per_reach, -1.0), 1.0)
    power = lanes.total(off_x * off_x + off_y * off_y) * (1.0 / (SAMPLES * settings.axes))
    share = 0.0 if is_silent else 1.0
    groups = old.groups + share * (1.0 - old.groups * settings.group_weight)
    weight, deviation = share / max(groups, 1.0), old.deviation * per_reach
    shift_x = lanes.total(off_x) * (weight * (1.0 / SAMPLES))
    shift_y = lanes.total(off_y) * (weight * (1.0 / SAMPLES)) if settings.axes == 2.0 else 0.0
    variance = deviation * deviation
    growth = weight * (power - variance) - (shift_x * shift_x + shift_y * shift_y) / settings.axes
    growth = max(growth, LEAST_KEPT * max(variance, weight * power) - variance)
    widening = growth / max(deviation + math.sqrt(variance + growth), settings.smallest)
    calm = old.calm + (share if power < CALM * variance else 0.0)
    calm = calm if is_silent or power < variance else 0.0
    return Scale(
        old.mean_x + reach * shift_x, old.mean_y + reach * shift_y,
        old.deviation + reach * widening, groups, age, calm,
        moves.step, moves.repeats, lanes.last(x), lanes.last(y),
    )  # fmt: skip


@inlined
def scaler_gain(scale: Scale, settings: Settings) -> float:
    """What brings the centred signal to unit power, or zero while it has never varied.

    Below half a step, a deviation says more of the quantiser than of the signal.
    """
    deviation = max(max(scale.deviation, 0.5 * scale.step), settings.smallest)
    return 1.0 / (math.sqrt(settings.axes) * deviation) if scale.deviation > 0.0 else 0.0


@inlined
def kernel_width(scale: Scale, given_step: float, settings: Settings) -> float:
    """Zero while there is no scale. Where the given step is NaN, the tracked one is used."""
    step = given_step if given_step >= 0.0 else scale.step
    width = max(max(settings.sigma * scale.deviation, STEP_WIDTH * step), settings.smallest)
    return min(width, settings.largest) if scale.deviation > 0.0 else 0.0


@inlined
def nearest_lag(scale: Scale) -> float:
    return HELD_LAG if scale.repeats >= HELD_REPEATS else 0.0


@inlined
def is_sampled(group: int, thinning: int, slots: int) -> bool:
    """Whether a thinned history keeps this group. No period can stay in step with the choice.

    A stream that is younger than the memory is thinned only as far as its length calls for.
    """
    low = group % 65521
    draw = (low * low % 65521 * 40503 + group // 65521) % 65521
    return draw * thinning < 65521 or draw * (2 * group // slots) < 65521


@inlined
def _per_two_axes(value: float, axes: float) -> float:
    return value if axes == 2.0 else value * value if axes == 1.0 else math.pow(value, 2.0 / axes)


@inlined
def _gain(concentration: float, growth: float, axes: float) -> float:
    """The share by which a Gaussian cluster's overlap rises as the kernel's variance grows."""
    rise = growth * (1.0 - concentration) / (1.0 + concentration * growth)
    return rise if axes == 2.0 else rise / (1.0 + math.sqrt(1.0 + rise))


@inlined
def rewiden(old: Overlap, was: float, now: float, settings: Settings) -> Overlap:
    """What the pairs summed with one kernel width would have come to with another.

    The pairs that count are taken to be one Gaussian cluster. Its concentration, σ²/(σ² + 2s²),
    shows in the mean square. A cluster far wider than the kernel keeps its entropy, and one far
    narrower keeps its overlap.
    """
    exact = max(old.exact, settings.floor)
    seen = 2.0 - _per_two_axes(exact / max(old.squared, 0.01 * exact), settings.all_axes)
    least = _per_two_axes(exact, settings.all_axes)  # if every pair is in the cluster
    concentration = min(max(seen - settings.doubt * (1.0 - seen), least) * ROUNDING, 1.0)
    change = min(max((now - was) / max(was, settings.smallest), -0.999), 1e9 if was > 0.0 else 0.0)
    growth = change * (2.0 + change)
    gain = _gain(concentration, growth, settings.axes)
    squared_gain = _gain(concentration / (2.0 - concentration), growth, settings.axes)
    return Overlap(
        old.exact + old.exact * gain, old.squared + old.squared * squared_gain, old.groups,
        old.smooth + old.smooth * gain, old.samples,
    )  # fmt: skip


@inlined
def log_volume(width: float, settings: Settings) -> float:
    """−log κ(0), for one dimension."""
    return settings.axes * (math.log(width) + HALF_LOG_TAU)


@inlined
def recur(
    old: Overlap, means: Shares, squares: Shares, ones: Shares, volume: float, settings: Settings
) -> Readings:
    """Take each sample's mean kernel value and mean square, over its lags.

    `ones` is `faded_sums` of ones, and `volume` the `log_volume` of all dimensions.
    """
    # The exact overlap alone would be noisier than it need be. So the smooth one is read, and is
    # pulled along whenever it falls further behind than noise would take it.
    reach = 1.0 + settings.slack
    smooth = old.smooth + (min(max(old.smooth, old.exact / reach), old.exact * reach) - old.smooth)
    samples = ones * (1.0 - old.samples * settings.forgetting) + old.samples
    changes = lanes.faded_sums(means - smooth, settings.keep) / samples
    entropies = volume - lanes.log(lanes.maximum(changes + smooth, settings.floor))
    groups = old.groups + (1.0 - old.groups * settings.pair_weight)
    exact = old.exact + (lanes.total(means) * (1.0 / SAMPLES) - old.exact) / groups
    squared = old.squared + (lanes.total(squares) * (1.0 / SAMPLES) - old.squared) / groups
    overlap = Overlap(exact, squared, groups, smooth + lanes.last(changes), lanes.last(samples))
    return Readings(entropies, overlap)
