"""The noise in each bin: a shape across frequency, times a level that may change in every frame.

A first floor is what stays in each bin for most of the first window, with steady signals cut out of
it. From then on it is the mean of the cells in which nothing was found.
"""

import dataclasses
import functools
import math
from typing import Self

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES

SILENCE = 1e-30  # the power that stands for none, within float32's range
_MEMORY = 4096.0  # frames
_SEGMENT = 16  # frames, whose mean is within about 1 dB
_IDLE = 0.08  # of a first window, at least, is taken to be free of bursts
_SILENCES = 3  # in a first window, from which they are the floor and no fault
_COARSE = 2.5  # times the quantiser's floor
_FALL = 0.55  # a floor that has sunk this far, which is more than it wanders, is learned afresh
_STRONG = 4.0  # and one that has sunk by this factor in a part of the band had a signal in it
_SUB_BAND = 2 * LANES  # bins
_LIKE_NOISE = 1.45  # times the tercile of the sub-bands, which noise passes once in a thousand
_FEWEST_SUB_BANDS = 4  # in the passband, for a frame's level to be measured
_PASSBAND = 3e-4  # of the highest floor. A filter's stopband holds leakage, not noise
_DEEPEST = 1e-5  # likewise, below which nothing is looked for
# A steady hump is a signal if it is narrower than a share of the band, and stands so high. A
# receiver's ripple is wide, and reaches about 3 dB either way.
_HUMPS = (1 / 64, 10.0), (1 / 16, 5.0), (3 / 16, 5.0), (0.45, 5.0)
_GENTLE = 5.5  # the most that coloured noise falls in an octave from the centre. Brown falls by 4
_CONSTANT = 1.3  # kurtosis. A constant envelope has 1, and Gaussian noise 2
_SKIRT = 1.1  # from bin to bin, which is steeper than a floor
_DC_BINS = 2  # a DC spike's reach on either side
_SPUR_DRIFT = 8.0  # the factor by which that, or a spur too weak to report, may rise


@dataclasses.dataclass
class NoiseFloor:
    shape: Array  # of each bin, with a mean of about 1
    counts: Array  # the frames that each has been learned from
    is_clear: Array  # of known signals
    level: float  # the usual one
    frames: float  # that the level has been learned from
    kurtosis: float = 2.0  # of the samples, which is more if the noise is impulsive
    quantiser: float = 0.0  # the power of half a step on each axis, as the stream last gave it

    @classmethod
    def opening(cls, powers: Array, frames: Array, centre: int, quantiser: float) -> Self:
        """From one window's frames and their records. `centre` is the bin of the receiver's own."""
        is_constant, bins = frames["is_constant"], powers.shape[1]
        returns = np.count_nonzero(np.diff(is_constant.view(np.int8)) > 0)
        if is_constant.mean() <= 0.5 and returns < _SILENCES:
            return cls._of(powers[~is_constant], frames[~is_constant], centre, quantiser)
        if np.median(frames["power"][is_constant]) > 0:
            return cls._of(powers, frames, centre, quantiser)
        return cls(np.ones(bins), np.full(bins, _MEMORY), np.ones(bins, bool), SILENCE, _MEMORY)

    @classmethod
    def _of(cls, powers: Array, frames: Array, centre: int, quantiser: float) -> Self:
        from scipy import ndimage

        # A strong burst spreads over the band, and may push the noise down through gain control.
        totals = ndimage.maximum_filter1d(frames["power"], _SEGMENT)
        is_idle = totals <= 2 * np.quantile(totals, _IDLE)
        opening, powers = powers[:_SEGMENT], powers[is_idle]
        quiet = _quiet_spectrum(powers)
        quiet = np.maximum(quiet, max(_top(quiet) * _DEEPEST, SILENCE))
        kurtosis = float(np.median(frames["kurtosis"][is_idle]))
        shape = _without_signals(quiet, len(powers) / 3, centre, quantiser, kurtosis)
        counts = np.full(len(shape), len(powers) / 2)
        floor = cls(shape / _top(shape), counts, shape > quiet / 4, _top(shape), 0)
        floor.level = max(float(np.median(floor.levels(powers))), SILENCE)
        # If the stream opens in louder noise, the gain has fallen since. That noise is no signal.
        levels = floor.levels(opening)
        if (
            np.median(frames["power"][:_SEGMENT] / levels.clip(SILENCE))
            < 2 * np.median(frames["power"][is_idle]) / floor.level
        ):
            floor.level = max(floor.level, float(np.median(levels)))
        floor.frames = float(len(powers))
        floor.kurtosis, floor.quantiser = kurtosis, quantiser
        return floor

    def held_a_signal(self, later: "NoiseFloor") -> bool:
        """Whether much of the band has fallen since. If all of it has, the gain is lower."""
        falls = self.level * self.shape / (later.level * later.shape)
        return bool(np.quantile(falls, 0.1) < 1 / _FALL and np.quantile(falls, 2 / 3) > _STRONG)

    def is_too_high_for(self, frames: Array) -> bool:
        return bool(np.mean(frames["power"] < _FALL * self.level * self.shape.mean()) > _IDLE)

    @property
    def usual(self) -> float:
        """The level that signals are measured against."""
        return max(self.level, self.quantiser)

    @property
    def total(self) -> float:
        """Its power over all bins."""
        return self.usual * float(self.shape.sum())

    @property
    def is_coarse(self) -> bool:
        """Whether the noise barely moves the quantiser, so that a frame is a few flickers."""
        return self.level <= max(_COARSE * self.quantiser, SILENCE)

    @property
    def can_measure_levels(self) -> bool:
        return bool(np.sum(self._passband()) >= _FEWEST_SUB_BANDS * _SUB_BAND)

    def _passband(self) -> Array:
        return self.shape > _PASSBAND

    def levels(self, powers: Array) -> Array:
        """The noise's level in each frame, from the parts of the band that look like noise."""
        if not self.can_measure_levels:
            return np.full(len(powers), self.level)
        is_used = self._passband() & self.is_clear
        is_used = is_used if is_used.sum() >= _FEWEST_SUB_BANDS * _SUB_BAND else self._passband()
        counts = is_used.reshape(-1, _SUB_BAND).sum(axis=1)
        bands = np.flatnonzero(counts >= min(int(counts.max()), _SUB_BAND // 2))
        weights = is_used / (self.shape * counts.repeat(_SUB_BAND).clip(1))
        means, levels = np.empty((len(powers), len(bands))), np.empty(len(powers))
        _sum_sub_bands(powers, weights.astype(np.float32), bands * _SUB_BAND, means)
        _mean_of_noise(means, np.empty(len(bands)), levels)
        return levels

    @property
    def smooth(self) -> Array:
        """The shape without its spurs."""
        return _median_of(self.shape.tobytes())

    def allowed(self) -> Array:
        """The shape that frames are tested against, which leaves room for its spurs to drift."""
        chance, smooth = 1 + 3 / np.sqrt(self.counts.clip(1)), self.smooth
        return self.shape + (_SPUR_DRIFT - 1) * np.maximum(self.shape - chance * smooth, 0)

    def learn_shape(self, sums: Array, counts: Array) -> None:
        """From the sum and the number of each bin's cells of noise, over their frames' level."""
        means = np.divide(sums, counts, out=self.shape.copy(), where=counts > 0)
        is_known = counts >= 2 * _SEGMENT
        self.counts[is_known & (means < _FALL**2 * self.shape)] = 0
        self.counts = np.minimum(self.counts + counts, _MEMORY)
        self.shape += (means - self.shape) * counts / np.maximum(self.counts, counts.clip(1))
        np.maximum(self.shape, _DEEPEST, out=self.shape)

    def learn_level(self, levels: Array, kurtosis: Array) -> None:
        if len(levels) >= _SEGMENT:
            level = max(float(np.median(levels)), SILENCE)
            frames = len(levels) + self.frames * (level > _FALL * self.level)
            self.frames = min(frames, _MEMORY)
            weight = min(len(levels) / self.frames, 1)
            self.level = (1 - weight) * self.level + weight * level
            self.kurtosis += weight * (float(np.median(kurtosis)) - self.kurtosis)


@kernel
def _sum_sub_bands(powers: Array, weights: Array, firsts: Array, means: Array) -> None:
    for frame in range(len(powers)):
        row = powers[frame]
        for band, at in enumerate(firsts):
            low = simd.load(row, at) * simd.load(weights, at)
            high = simd.load(row, at + LANES) * simd.load(weights, at + LANES)
            means[frame, band] = simd.total(low + high)


@kernel
def _mean_of_noise(means: Array, sums: Array, levels: Array) -> None:
    """Of the sub-bands near the lower tercile, as judged over five frames."""
    frames, bands = means.shape
    for frame in range(frames):
        for band in range(bands):
            sums[band] = 0
        for other in range(max(frame - 2, 0), min(frame + 3, frames)):
            for band in range(bands):
                sums[band] += means[other, band]
        tercile = 0.0
        for candidate in sums[:: max(bands // 32, 1)]:
            below = 0
            for band in range(bands):
                below += sums[band] < candidate
            tercile = max(tercile, candidate) if below <= bands // 3 else tercile
        total, count = 0.0, 0
        for band in range(bands):
            is_noise = sums[band] <= _LIKE_NOISE * tercile
            total, count = total + means[frame, band] * is_noise, count + is_noise
        levels[frame] = total / max(count, 1)


@functools.lru_cache(32)
def _median_of(shape: bytes) -> Array:
    """It is asked for by every signal that ends, and changes once a window."""
    from scipy import ndimage

    return np.asarray(ndimage.median_filter(np.frombuffer(shape), 4 * _DC_BINS + 3, mode="wrap"))


def _top(spectrum: Array) -> float:
    """The level of the passband: the greatest that a twelfth of the bins reach."""
    return float(np.quantile(spectrum, 11 / 12))


def _quiet_spectrum(powers: Array) -> Array:
    """The lower quartile in time of each bin, whatever the gain does."""
    from scipy import special

    size = max(min(_SEGMENT, len(powers) // 4), len(powers) // 16, 1)
    segments = powers[: len(powers) // size * size].reshape(-1, size, powers.shape[1]).mean(axis=1)
    segments = np.maximum(segments.astype(float), SILENCE)
    usual = np.median(segments, axis=0)
    is_passed = usual > _PASSBAND * _top(usual)
    gains = np.median(segments[:, is_passed] / usual[is_passed], axis=1)
    rank = len(segments) // 4
    quartile = np.partition(segments / gains[:, None], rank, axis=0)[rank]
    return quartile * size / special.gammaincinv(size, (rank + 1) / (len(segments) + 1))  # type: ignore[no-any-return]


def _without_signals(
    quiet: Array, frames: float, centre: int, quantiser: float, kurtosis: float
) -> Array:
    """With a straight line, in dB, under each steady signal. `frames` is what it is worth."""
    from scipy import ndimage

    bins, shape = len(quiet), quiet.copy()
    offsets = (np.arange(bins) - centre + bins // 2) % bins - bins // 2
    around = np.roll(quiet, -centre)
    is_flicker = _falls_gently(around)
    # The receiver's offset is set aside, so that it makes no hump of what lies under it.
    _bridge(shape, (np.abs(offsets) <= _DC_BINS) & (is_flicker or _is_spike(around)))
    spike = np.maximum(quiet - shape, 0)
    smooth = ndimage.median_filter(shape, 9 if frames > _SEGMENT else 21, mode="wrap")
    # A bin that differs from its neighbours by no more than chance is known better from them.
    shape = np.where(shape > smooth * math.exp(3 / math.sqrt(frames)), shape, smooth)
    for share, height in _HUMPS:
        width = max(round(share * bins), 12)
        base = ndimage.grey_opening(smooth, width, mode="wrap")
        base *= np.median(smooth / base).clip(1, 1.3)  # an opening follows the noise's troughs
        tested = shape if share == _HUMPS[0][0] else smooth
        labels, _ = ndimage.label(tested > math.sqrt(2) * base)
        is_signal = np.zeros(bins, bool)
        for (hump,) in ndimage.find_objects(labels):
            is_high = np.max(tested[hump] / base[hump]) >= height
            is_own = is_flicker and hump.start <= centre < hump.stop
            # Noise has no constant envelope, as a hump must if it is nearly all that there is.
            may_be_noise = kurtosis > _CONSTANT or smooth[hump].sum() < 0.7 * quiet.sum()
            if (
                is_high
                and not is_own
                and not (may_be_noise and _is_passband(smooth, base, hump, quantiser))
            ):
                is_signal[_with_skirts(shape, hump)] = True
        if is_signal.any() and not is_signal.all():
            _bridge(smooth, is_signal)
            shape[is_signal] = smooth[is_signal]
    # Where a constant envelope is most of the power, the kurtosis says how much noise there is
    # (the M2M4 estimator), though the signal may leave no bin free.
    most = quiet.mean() * (1 - math.sqrt(max(2 - kurtosis, 0)))
    if kurtosis < _CONSTANT and shape.mean() > 2 * most:
        shape = np.minimum(shape, max(most, _top(quiet) * _DEEPEST))
    return shape + spike  # type: ignore[no-any-return]


def _with_skirts(spectrum: Array, hump: slice) -> slice:
    """A bin more on either side, and further for as long as the spectrum falls."""
    low, high = max(hump.start - 1, 0), min(hump.stop, len(spectrum) - 1)
    while low > 1 and spectrum[low - 1] > _SKIRT * spectrum[low - 2]:
        low -= 1
    while high < len(spectrum) - 2 and spectrum[high + 1] > _SKIRT * spectrum[high + 2]:
        high += 1
    return slice(low, high + 1)


def _bridge(spectrum: Array, is_cut: Array) -> None:
    cut, kept = np.flatnonzero(is_cut), np.flatnonzero(~is_cut)
    spectrum[cut] = np.exp(np.interp(cut, kept, np.log(spectrum[kept]), period=len(spectrum)))


def _falls_gently(around: Array) -> bool:
    """Whether what stands about bin 0 is flicker noise, which has no edges as a signal has."""
    octaves = 3 << np.arange(int(math.log2(len(around) / 6)))
    sides = np.array(
        [[np.median(around[way * np.arange(k, 2 * k)]) for k in octaves] for way in (1, -1)]
    )
    falls = sides[:, :-1] / sides[:, 1:]
    return bool((falls < _GENTLE).all() and (sides[:, 0] > 3 * sides.min(axis=1)).all())


def _is_spike(around: Array) -> bool:
    """Whether bin 0 holds a constant, as the window spreads one: evenly, and over one bin only."""
    beside = float(np.median([*around[3:6], *around[-5:-2]]))
    is_even = max(around[1], around[-1]) < 2 * (min(around[1], around[-1]) + beside)
    return bool(
        around[0] > 2 * beside
        and is_even
        and max(around[2], around[-2]) < around[0] / 20 + 4 * beside
    )


def _is_passband(smooth: Array, base: Array, hump: slice, quantiser: float) -> bool:
    """Whether a hump is noise that a low-pass filter has let through, as after resampling.

    It is centred, and what lies beside it is too low to be a receiver's noise.
    """
    top = smooth[hump].max()
    (inside,) = np.nonzero(smooth > top / 10)
    inside = inside[(hump.start <= inside) & (inside < hump.stop)]
    width, middle = inside[-1] - inside[0] + 1, (inside[0] + inside[-1]) / 2
    is_centred = abs(middle - len(smooth) / 2) < 0.1 * width + 1 and width >= 12
    return bool(is_centred and base[hump].min() < max(_PASSBAND * top, 2 * quantiser))
