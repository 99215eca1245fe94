"""Choosing a kernel's width from the data."""

import math

import numpy as np

from renyiflow.errors import require_positive
from renyiflow.numerics.samples import Array
from renyiflow.rules import STEP_WIDTH

# In deviations, by the axes of a sample. A divergence's kernel blurs both sides alike, so it can be
# wide, and is then steadier.
DIVERGENCE_SIGMAS, INFORMATION_SIGMAS = {1: 0.25, 2: 0.6}, {1: 0.5, 2: 0.8}
FINEST = 1e-6  # of a constant's size, as its kernel's width

_SMALLEST, _LARGEST = 1e-100, 1e100
_ENOUGH = 1 << 14  # points, to judge a spread
_MOST_SAMPLES = 1 << 22  # The width for more is too narrow for a few points to stand in
_MEDIAN_TO_DEVIATION = 1.4826  # for Gaussian data


def require_sigma(sigma: object) -> float:
    return require_positive("sigma", sigma, _SMALLEST, _LARGEST)


def balanced_width(axes: int, count: float) -> float:
    """In deviations, the width at which two biases cancel for Gaussian data.

    In d dimensions, smoothing raises the quadratic entropy by d·σ²/4, and the κ(0) self-terms
    lower it by (√2/σ)^d / n.
    """
    return float((4 * 2 ** (axes / 2) / (axes * count)) ** (1 / (axes + 2)))


def choose_sigma(
    points: Array, step: float = math.nan, weights: Array | None = None, share: float | None = None
) -> float | None:
    """The `balanced_width` for (axes, n) points, or None if they are all the same.

    It never goes below 0.7 of a quantiser's step, which is found unless it is given.
    `weights` say how many samples each point stands for, and leave the median where it is.
    `share` asks for another fraction of the deviation.
    """
    axes, count = points.shape
    few = points
    if count > _ENOUGH:
        # Drawn at random because a stride could fall in step with a periodic signal.
        few = points[:, np.random.default_rng(0).integers(count, size=_ENOUGH)]
        # Where most are one value, the rest are too few in a draw.
        few = points if (few[:, 1:] == few[:, :-1]).all(axis=0).mean() > 0.45 else few
    spreads = [_spread(axis, weights) for axis in few if axis.min() < axis.max()]
    if not spreads:
        return None
    deviations, steps = np.transpose(spreads)
    # The narrower axis decides: it is the one that smoothing would blur.
    samples = count if weights is None else min(weights.sum(), _MOST_SAMPLES)
    sigma = deviations.min() * (share or balanced_width(axes, samples))
    step = step if step >= 0 else steps.min()
    return float(np.clip(max(sigma, STEP_WIDTH * step), _SMALLEST, _LARGEST))


def _spread(values: Array, weights: Array | None) -> tuple[float, float]:
    """A deviation that outliers do not move, and the gap between values that a quantiser leaves."""
    ordered = np.sort(values)
    offsets, gaps = np.abs(ordered - ordered[len(ordered) // 2]), np.diff(ordered)
    robust = _MEDIAN_TO_DEVIATION * _lower_median(offsets[offsets > 0])
    gaps = gaps[gaps > 0]
    # Values that seldom repeat lie as far apart as they are few, which says nothing of a quantiser.
    do_repeat, least = 2 * len(gaps) < np.count_nonzero(offsets), gaps.min()
    is_lattice = np.all(np.abs((gaps[:64] + least / 2) % least - least / 2) < least / 100)
    step = _lower_median(gaps) if do_repeat else least * is_lattice
    mean = np.average(values, weights=weights)
    return min(robust, math.sqrt(np.average((values - mean) ** 2, weights=weights))), step


def _lower_median(values: Array) -> float:
    middle = (len(values) - 1) // 2
    return float(np.partition(values, middle)[middle])
