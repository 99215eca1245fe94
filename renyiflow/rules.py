"""The paper's update rules, one sample at a time, and the rules of a frame's statistics.

Every back end compiles these same functions, so they keep to scalar arithmetic on tuples of
floats. A real sample is a point with y = 0. Equation numbers are those of docs/concepts.md.
The default estimator's rules are in numerics/group_rules.py.
"""

import math
from typing import NamedTuple

TAU = 2 * math.pi
LARGEST_SAMPLE = 1e150  # its square still fits in a float64
SMALLEST_VARIANCE = 1e-290  # a kernel this narrow still has a finite peak
UNKNOWN = 1e300  # above every variance of valid samples
STEP_WIDTH = 0.7  # a kernel narrower than so many steps resolves the quantiser, not the signal
DEFAULT_FORGETTING = 0.002


class Settings(NamedTuple):
    """What the rules need to know of an estimator."""

    forgetting: float
    sigma_squared: float  # relative to the tracked variance, if the scale is tracked
    per_axis: float  # 1 for real samples, 1/2 for I/Q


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


def kernel_variance(variance: float, settings: Settings) -> float:
    """The square of the kernel's width, for a signal of this variance."""
    return max(settings.sigma_squared * variance, SMALLEST_VARIANCE)


def recur(potential: float, overlap: float, height: float, settings: Settings) -> float:
    """Eq. 7. `overlap` is the window's mean kernel value as a fraction of the peak, `height`."""
    return (1.0 - settings.forgetting) * potential + settings.forgetting * height * overlap


def unit_gain(variance: float) -> float:
    """What brings a frame to unit variance, or zero if it is constant or invalid."""
    return 1.0 / math.sqrt(variance) if variance > SMALLEST_VARIANCE and variance < UNKNOWN else 0.0


def frame_kernel_variance(least_move_squared: float) -> float:
    """For the entropy of a frame of unit variance: a quarter of a deviation, or 0.7 of a step."""
    return max(0.0625, STEP_WIDTH * STEP_WIDTH * min(least_move_squared, 16.0))
