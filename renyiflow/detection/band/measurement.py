"""A signal's frequency, band and power, from the energy that was found in each of its bins."""

import math
from typing import NamedTuple

import numpy as np

from renyiflow.detection.band.plan import Plan
from renyiflow.detection.band.tracks import Track
from renyiflow.numerics.samples import Array

_OCCUPIED = 0.99  # of the power lies within the band, as in ITU-R SM.328
_SMEAR = 3.0  # bins, that the window gives the occupied band of a tone
_NARROWEST = 4.0  # bins
_LEAST_POWER = 1e-30  # digital silence reads as −300 dB


class Signal(NamedTuple):
    """Times are indices of samples, frequencies are in cycles a sample, and powers are in dB."""

    start: int
    stop: int
    frequency: float
    low: float  # the edges of the band that holds 99% of its power
    high: float
    power: float  # its mean from start to stop, less the noise
    noise: float  # in its band
    trigger: str  # "level", or "shape" for pulses that were found by their kurtosis
    change: float  # in that statistic
    score: float  # the same, in deviations of the noise
    key: tuple[int, int]  # the same in its onset and its final report
    is_onset: bool = False  # it goes on, and will be reported again
    is_lasting: bool = False  # it goes on, and is now the floor
    is_cut_short: bool = False  # the samples ended before it was known to be over

    @property
    def snr(self) -> float:
        return self.power - self.noise


def measure(track: Track, plan: Plan, shape: Array) -> Signal:
    """`shape` is that of the noise floor."""
    bins, first, energy = plan.bins, track.low, track.energy
    if len(energy) == bins and not track.is_whole_band and min(energy[0], energy[-1]) > 0:
        # It may lie across the band's ends, which meet.
        first = round(
            np.angle(energy @ np.exp(2j * np.pi * np.arange(bins) / bins)) / (2 * np.pi) * bins
        )
        first = first % bins - bins // 2
        energy = np.roll(energy, -first)
    total = max(track.total, _LEAST_POWER)
    running = np.maximum.accumulate(np.append(0, energy.cumsum()))
    shares = np.array([1 - _OCCUPIED, 1 + _OCCUPIED]) / 2 * total
    low, high = np.interp(shares, running, first - 0.5 + np.arange(len(running)))
    half = math.sqrt(max((high - low) ** 2 - _SMEAR**2, _NARROWEST**2)) / 2
    low, high = (low + high) / 2 - half, (low + high) / 2 + half
    # Squared, so that a carrier outweighs its sidebands. A flat signal still gives its middle.
    weights = np.maximum(energy / total, 0) ** 2
    centre = first + weights @ np.arange(len(energy)) / max(weights.sum(), _LEAST_POWER)
    inside = np.arange(round(low), max(round(high), round(low) + 1)) % bins
    noise = max(track.noise * float(shape[inside].mean()) * (high - low) / bins, _LEAST_POWER)
    # Frames that could not be used add nothing to the energy, and so do not count as time.
    seen = min(track.stop - track.start, (track.length + 1) * plan.hop)
    power = max(total * plan.hop / bins / seen, _LEAST_POWER)
    frequency, low, high = (float(each / bins - 0.5) for each in (centre, low, high))
    change = track.change if track.trigger == "shape" else _decibels(1 + power / noise)
    key = track.key or (track.start, round(centre))
    return Signal(
        track.start, track.stop, frequency, low, high, _decibels(power), _decibels(noise),
        track.trigger, change, track.score, key,
    )  # fmt: skip


def _decibels(power: float) -> float:
    return 10 * math.log10(power)
