"""The tests of a whole band, for signals that fill it and so stand out from no part of it."""

import math
from collections.abc import Iterator

import numpy as np

from renyiflow.detection.band.noise_floor import NoiseFloor
from renyiflow.detection.band.plan import Plan
from renyiflow.numerics.samples import Array

WANDER = 1.7  # the factor, of 2.3 dB, by which noise may rise without being a signal
_KURTOSIS_DRIFT = 0.25  # what such wander adds to the samples' kurtosis, which is 2 for noise
_SHARE = 16  # each test has one in so many of the false alarms


def find_rises(levels: Array, floor: NoiseFloor, plan: Plan) -> Iterator[tuple[range, float]]:
    """The frames and score of each rise. `levels` are each frame's, over the usual one."""
    spread = 1.6 / math.sqrt(np.sum(floor.is_clear) + 1)
    for frames in _runs(levels / WANDER, spread, (1, 8, 32), plan):
        yield frames, (levels[frames].mean() - 1) * math.sqrt(len(frames)) / spread


def find_pulses(kurtosis: Array, floor: NoiseFloor, plan: Plan) -> Iterator[tuple[range, float]]:
    """Likewise for sparse pulses. They add little power and no colour, but raise the kurtosis."""
    # Coloured noise has fewer independent samples.
    spread = 2 * math.sqrt(np.mean(floor.shape**2) / np.mean(floor.shape) ** 2 / plan.hop)
    # Noise that is impulsive at all is far more so at times.
    usual = 2 + _KURTOSIS_DRIFT + 4 * max(floor.kurtosis - 2, 0)
    # One frame's is skewed, and high at any step in level, so no frame may count for much.
    ratios = np.minimum(kurtosis, usual + 4 * spread) / usual
    for frames in _runs(ratios, 1.3 * spread / usual, (8, 32), plan):
        yield frames, (kurtosis[frames].mean() - 2) * math.sqrt(len(frames)) / spread


def _runs(ratios: Array, spread: float, lengths: tuple[int, ...], plan: Plan) -> Iterator[range]:
    """The runs above 1 with a mean, over any of these lengths, that noise would not give."""
    from scipy import ndimage, special

    if ratios.max() <= 1:
        return
    is_sure = np.zeros(len(ratios), bool)
    for length in lengths:
        deviations = -special.ndtri(min(plan.false_alarms * plan.hop * length / _SHARE, 0.01))
        means = ndimage.uniform_filter1d(ratios, length, mode="constant")
        is_sure |= means > math.exp(deviations * spread / math.sqrt(length))
    if not is_sure.any():
        return
    (high,) = np.nonzero(ratios > 1)
    # A frame or two below 1 do not end a run.
    for run in np.split(high, np.flatnonzero(np.diff(high) > 3) + 1):
        frames = range(int(run[0]), int(run[-1]) + 1)
        if len(frames) >= lengths[0] / 2 and is_sure[frames.start : frames.stop].any():
            yield frames
