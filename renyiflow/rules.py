"""The update rules, one sample at a time: the scale tracker, its guards and the recurrence.

Every back end compiles these same functions, so they keep to scalar arithmetic on tuples of
floats. A real sample is a point with y = 0. Equation numbers are those of docs/concepts.md.
"""

import math
from typing import NamedTuple

TAU = 2 * math.pi
LARGEST_SAMPLE = 1e150  # its square still fits in a float64
SMALLEST_VARIANCE = 1e-290  # a kernel this narrow still has a finite peak
UNKNOWN = 1e300  # stands for no bound, a step not yet seen, and the sample before the first

HOLD_AFTER = 32.0  # identical samples in a row, after which the scale is held
CLIP_SQUARED = 8.0**2  # no sample pulls on the scale from further than 8 deviations
CALM_SQUARED = 1 / 16**2  # a signal that stays within 1/16 of a deviation has a stale scale
SAME_STEP = 1.0001  # a lattice's steps differ by rounding
STEP_SQUARED = 0.7**2  # a kernel narrower than 0.7 steps resolves the quantiser, not the signal


class Settings(NamedTuple):
    """What the rules need to know of an estimator."""

    forgetting: float
    sigma_squared: float  # relative to the tracked variance, if the scale is tracked
    per_axis: float  # 1 for real samples, 1/2 for I/Q
    patience: float  # the tracker's memory in samples
    warm_up: float  # samples that the tracker sees before the recurrence starts
    floor: float  # the bounds of the potential, as multiples of the kernel's peak
    ceiling: float


class Update(NamedTuple):
    """What one or more samples do to the potential: V ← keep · V + add, held within bounds."""

    keep: float
    add: float
    low: float
    high: float


class Tracker(NamedTuple):
    """The running scale of one channel."""

    mean_x: float = 0.0
    mean_y: float = 0.0
    variance: float = 0.0  # of one axis
    age: float = 0.0  # samples since the last restart
    last_x: float = UNKNOWN
    last_y: float = UNKNOWN
    repeats: float = 0.0
    anchor_x: float = 0.0  # where the present calm stretch began
    anchor_y: float = 0.0
    calm: float = 0.0  # how long it has lasted, less a forfeit for each outlier
    clipped: float = 0.0  # samples in a row
    step: float = UNKNOWN  # the smallest change of late
    next_step: float = UNKNOWN  # the smallest since that was last confirmed
    changes: float = 0.0  # how many there have been since then


def is_valid(x: float, y: float) -> bool:
    # NaN fails every comparison.
    return max(x, -x) < LARGEST_SAMPLE and max(y, -y) < LARGEST_SAMPLE


def peak(variance: float, axes: float) -> float:
    """κ(0), for a kernel of this variance on each axis."""
    return 1.0 / (TAU * variance if axes == 2.0 else math.sqrt(TAU * variance))


def suits_float32(variance: float) -> bool:
    """Whether float32 can hold the squared distances that matter to a kernel this wide."""
    return variance > 1e-30 and variance < 1e30


def literal_variance(variance: float, x: float, y: float, settings: Settings) -> float:
    """Eq. 9 as printed: no mean and no guards."""
    power = (x * x + y * y) * settings.per_axis
    return (1.0 - settings.forgetting) * variance + settings.forgetting * power


def weight_at(age: float, settings: Settings) -> float:
    """max(λ, 1/age): a plain average at first, so that no initial value lingers."""
    return settings.forgetting if age * settings.forgetting >= 1.0 else 1.0 / age


def smallest_change(old: Tracker, x: float, y: float) -> float:
    """The smaller of the two axes' moves since the last sample, leaving out those of zero."""
    along_x = max(x - old.last_x, old.last_x - x)
    along_y = max(y - old.last_y, old.last_y - y)
    return min(along_x if along_x > 0.0 else UNKNOWN, along_y if along_y > 0.0 else UNKNOWN)


def track(old: Tracker, x: float, y: float, settings: Settings) -> Tracker:
    """Eq. 9 made safe for radio data: follow the mean, the variance and the quantiser's step."""
    repeated = x == old.last_x and y == old.last_y
    if repeated and (old.repeats >= HOLD_AFTER or old.variance == 0.0):
        return old  # silence says nothing about scale
    repeats = old.repeats + 1.0 if repeated else 0.0

    # A step that a whole period does not confirm is forgotten, so that one sample off the lattice
    # cannot hide the true one. Counting from the last confirmation, not from the start of the
    # stream, lets a tracker that joins late fall into line.
    change = smallest_change(old, x, y)
    step, next_step = old.step, min(old.next_step, change)
    changes = old.changes if repeated else old.changes + 1.0
    if change < SAME_STEP * step and change < LARGEST_SAMPLE:
        step, next_step, changes = change, UNKNOWN, 0.0
    elif changes >= settings.patience:
        step, next_step, changes = next_step, UNKNOWN, 0.0

    # A variance that is far too large or small would take too long to follow: start again.
    # Outliers too rare to raise a variance, given the clipping, do not end a calm stretch.
    from_x, from_y = x - old.anchor_x, y - old.anchor_y
    # The next sample waits for the anchor, so as little as possible stands between the two.
    is_calm = from_x * from_x + from_y * from_y < CALM_SQUARED / settings.per_axis * old.variance
    calm = old.calm + 1.0 if is_calm else max(old.calm - CLIP_SQUARED, 0.0)
    stays = is_calm or old.calm >= CLIP_SQUARED
    anchor_x, anchor_y = old.anchor_x if stays else x, old.anchor_y if stays else y
    if max(calm, old.clipped) >= settings.patience or old.age == 0.0:
        return Tracker(x, y, 0.0, 1.0, x, y, repeats, x, y, 0.0, 0.0, step, next_step, changes)

    age = old.age + 1.0
    weight = weight_at(age, settings)
    off_x, off_y = x - old.mean_x, y - old.mean_y
    power = (off_x * off_x + off_y * off_y) * settings.per_axis
    pull, clipped = weight, 0.0
    if power > CLIP_SQUARED * old.variance and old.variance > 0.0:
        pull = weight * math.sqrt(CLIP_SQUARED * old.variance / power)
        power, clipped = CLIP_SQUARED * old.variance, old.clipped + 1.0
    mean_x, mean_y = old.mean_x + pull * off_x, old.mean_y + pull * off_y
    variance = (1.0 - weight) * (old.variance + weight * power)
    return Tracker(
        mean_x, mean_y, variance, age, x, y, repeats,
        anchor_x, anchor_y, calm, clipped, step, next_step, changes,
    )  # fmt: skip


def known_step(tracker: Tracker) -> float:
    return tracker.step if tracker.step < LARGEST_SAMPLE else 0.0


def kernel_variance(variance: float, step: float, settings: Settings) -> float:
    """The square of the kernel's width, for a signal of this variance and quantiser step."""
    floor = max(STEP_SQUARED * step * step, SMALLEST_VARIANCE)
    return max(settings.sigma_squared * variance, floor)


def recurrence_weight(tracker: Tracker, settings: Settings) -> float:
    """The weight of this sample in eq. 7. It is zero while the scale is too young to trust."""
    age = tracker.age - settings.warm_up
    return weight_at(age, settings) if age > 0.0 else 0.0


def guarded_variance(tracker: Tracker, given_step: float, settings: Settings) -> float:
    """`kernel_variance`, or any ordinary number while the sample has no weight.

    Where the given step is NaN or negative, the tracker's own is used.
    """
    step = given_step if given_step >= 0.0 else known_step(tracker)
    is_used = tracker.age > settings.warm_up
    return kernel_variance(tracker.variance, step, settings) if is_used else 1.0


def update(overlap: float, height: float, weight: float, settings: Settings) -> Update:
    """Eq. 7. `overlap` is the window's mean kernel value as a fraction of the peak, `height`.

    The ceiling drops what was measured with a far narrower kernel, before a rise in level. The
    floor refuses more entropy than a signal of the tracked variance can have.
    """
    high = min(settings.ceiling * height, UNKNOWN)
    return Update(1.0 - weight, weight * height * overlap, settings.floor * height, high)


def no_update() -> Update:
    return Update(1.0, 0.0, 0.0, UNKNOWN)


def apply(change: Update, potential: float) -> float:
    return min(max(change.keep * potential + change.add, change.low), change.high)


def then(first: Update, second: Update) -> Update:
    """Two updates as one, which lets a GPU take the recurrence in parallel."""
    keep, add = first.keep * second.keep, second.keep * first.add + second.add
    return Update(keep, add, apply(second, first.low), apply(second, first.high))


def gain(tracker: Tracker, settings: Settings) -> float:
    """What brings the centred signal to unit power, or zero while it has never varied.

    Below half a step, a deviation says more of the quantiser than of the signal.
    """
    variance = max(tracker.variance, 0.25 * known_step(tracker) * known_step(tracker))
    return (
        math.sqrt(settings.per_axis / max(variance, SMALLEST_VARIANCE)) if variance > 0.0 else 0.0
    )


def scaled_step(tracker: Tracker, gain: float) -> float:
    """The quantiser's step after that gain. The bound only keeps it within a float32."""
    return min(known_step(tracker) * gain, 1e30)


def unit_gain(variance: float) -> float:
    """What brings a frame to unit variance, or zero if it is constant or invalid."""
    return 1.0 / math.sqrt(variance) if variance > SMALLEST_VARIANCE and variance < UNKNOWN else 0.0


def frame_kernel_variance(least_move_squared: float) -> float:
    """For the entropy of a frame of unit variance: a quarter of a deviation, or 0.7 of a step."""
    return max(0.0625, STEP_SQUARED * min(least_move_squared, 16.0))
