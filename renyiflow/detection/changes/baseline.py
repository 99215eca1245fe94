"""Learns from a stretch of normal samples how far the features' means may stray by chance.

Nothing is assumed of how samples are correlated. The Allan variance of each feature is measured at
every octave of averaging time, and carried on past the baseline's length at the slope that it
shows. A window's mean differs from the baseline's by the sum of the octaves above that window.
"""

import numpy as np

from renyiflow.detection.changes import features
from renyiflow.detection.changes.features import (
    FRAME,
    MEAN,
    SCORING,
    SHAPE,
    SPREAD,
    TESTS,
    USUAL,
    by_test,
)
from renyiflow.numerics.samples import Array

WINDOWS = FRAME * np.array([1, 2, 4, 8, 16, 32, 128])  # samples, over which features are averaged
FEWEST = 2 * FRAME  # valid samples in a baseline

# Learning. Arrays have a value for each test.
_RUNS = 256  # into which a baseline is cut, at least, if it has so many samples
_BENDS = 0.02 * 1.5 ** np.arange(18)  # for each deviation. The first is all but straight
_HEAVY = 1.25  # times a Gaussian's tails, from which they are shortened
_FINEST = 1e-6  # of a constant's size, as its deviation
_LEAST_VARIANCE = np.array([0.25, 0.4, 0.4, 3.0])  # of a sample: rare values may have been missed
# The standard errors by which an octave must differ from the one before, to be believed.
_RISE, _FALL = np.array([2.3, 2.3, 2.3, 1.0]), 3.0
# A rise that follows another is believed up to this factor, given so many degrees of freedom.
_MOMENTUM, _WELL_KNOWN = 1.5, 70
# Student's t has the baseline's length for its degrees of freedom, over the correlation time to
# this power, and at least so many.
_CAUTION, _FEWEST_DEGREES = 1.6, 8.0
_BEYOND = 3.5  # times the baseline's extremes
_SWINGS = 5  # between its quartiles, from which a channel goes to and fro

# Limits. Sizes are in scores, which are deviations of the baseline.
_OCTAVES = 64  # of averaging time, from one sample on
_LEAST_DEVIATION = np.array([0.008, 0.025, 0.02, 0.004])  # of any mean, so that trifles are ignored
_DRIFT = np.array([0, 0, 80.0, 0])  # over its length: what a baseline is too short to show
_WANDER = 50.0  # times the effect of correlation, in a baseline that nobody has vouched for
_SKEW = np.array([1.5, 2.0, 0.5, 4.0])  # a mean of few samples has longer tails than a Gaussian
_REST = 2.0  # times its mean, for what the lesser axes add to a sum of squares
_CURVATURE = 0.03  # what a shift leaves in the density after its slope, for its fourth power
# Of the false alarms, for each window. It has several tries in its length, and only the mean's
# tails are well known.
_SHARES = 1 / (len(WINDOWS) * np.array([32, 32, 5, 32]))
_HOLD = 0.8  # of the threshold in deviations, for an event that is open to go on

BASELINE = np.dtype(
    [
        ("scoring", SCORING), ("usual", USUAL),
        ("mean", "f8"), ("deviation", "f8"), ("length", "i8"),  # of the samples. 0 if there is none
        ("repeats", "f8"),  # the share of them that equal the one before
        # For each test and octave, the Allan variance times the averaging time. It is flat for
        # white noise. Then the share of the variance that lies along each test's main axis.
        ("densities", "f4", (len(TESTS), 24)), ("octaves", "i8"),
        ("concentration", "f8", len(TESTS)), ("degrees", "f8"),
        # Changes that count however little else is known: see `_extremes`.
        ("lulls", "f8", len(WINDOWS)), ("leap", "f8"), ("excursion", "f8"),
    ]
)  # fmt: skip


def learn(samples: Array) -> Array:
    """A `BASELINE` for each row. The rows are whole frames, and NaN where a sample is invalid."""
    baselines = np.zeros(len(samples), BASELINE)
    counts = np.isfinite(samples).sum(axis=1)
    rows = np.flatnonzero(counts >= FEWEST)
    if len(rows):
        baselines[rows] = _learn(samples[rows], counts[rows])
    return baselines


def _learn(samples: Array, counts: Array) -> Array:
    baselines, length = np.zeros(len(samples), BASELINE), samples.shape[1]
    baselines["length"], (baselines["scoring"], steps) = counts, _scorings(samples, counts)
    baselines["mean"], baselines["deviation"] = moments(samples)
    baselines["repeats"] = np.sum(samples[:, 1:] == samples[:, :-1], axis=1) / counts
    padded = np.pad(samples, ((0, 0), (FRAME, 0)), constant_values=np.nan)
    baselines["usual"] = features.learn_usual(padded, baselines["scoring"])
    finest = int(np.log2(np.clip(length // _RUNS, 1, FRAME)))
    runs = features.tabulate(padded, baselines["scoring"], baselines["usual"], 1 << finest)
    features.learn_slopes(runs, baselines["usual"])
    densities, degrees = _allan_densities(runs)
    densities *= (length / counts)[:, None, None] / (1 << finest)
    smoothed = _smoothed(densities, degrees).clip(_LEAST_VARIANCE[:, None])
    baselines["octaves"] = octaves = min(finest + len(degrees), BASELINE["densities"].shape[1])
    baselines["densities"][..., :octaves] = smoothed[..., (np.arange(octaves) - finest).clip(0)]
    baselines["concentration"] = _concentrations(runs)
    # The slowest octave's density over the variance is the correlation time.
    variances = (baselines["densities"][..., :octaves] / 2 ** np.arange(1, octaves + 1)).sum(axis=2)
    times = (smoothed[..., -1] / variances).max(axis=1).clip(1)
    baselines["degrees"] = (counts / times**_CAUTION).clip(_FEWEST_DEGREES)
    _extremes(baselines, runs, 1 << finest, times, steps)
    return baselines


def _extremes(baselines: Array, runs: Array, size: int, times: Array, steps: Array) -> None:
    """A slow or beating channel has few independent samples, and so very wide limits.

    Yet it should not fall far quieter than it has ever been, jump far faster, or, if it goes to and
    fro, leave its range far behind.
    """
    usual = baselines["usual"]["means"][:, FRAME:].mean(axis=1)
    sums = np.cumsum(runs[..., features.FIRST_FEATURES[SPREAD]], axis=1)
    baselines["lulls"] = baselines["leap"] = np.inf
    for number, window in enumerate(WINDOWS[size * runs.shape[1] >= 2 * WINDOWS]):
        spreads = usual[:, None] + (sums[:, window // size :] - sums[:, : -window // size]) / window
        is_telling = (times <= window / 4) & (baselines["repeats"] < 0.5)
        baselines["lulls"][is_telling, number] = (usual - spreads.min(axis=1) / _BEYOND)[is_telling]
        if not number:
            baselines["leap"] = _BEYOND * np.maximum(spreads.max(axis=1), steps) - usual
    means = runs[..., features.FIRST_FEATURES[MEAN]] / size
    low, high = np.quantile(means, [0.25, 0.75], axis=1)[..., None]
    sides = (means > high).astype(np.int8) - (means < low)
    latest = np.maximum.accumulate(np.abs(sides) * np.arange(sides.shape[1]), axis=1)
    swings = np.sum(np.abs(np.diff(np.take_along_axis(sides, latest, axis=1))) == 2, axis=1)
    ranges = np.ptp(means, axis=1).clip(2)  # scores of unit variance span at least that
    baselines["excursion"] = np.where(swings >= _SWINGS, _BEYOND * ranges, np.inf)


def moments(samples: Array) -> tuple[Array, Array]:
    """The mean and deviation of the valid samples in each row."""
    values = np.asarray(samples, float)
    is_valid = np.isfinite(values)
    counts = is_valid.sum(axis=-1).clip(1)
    means = values.sum(axis=-1, where=is_valid) / counts
    squares = np.square(values - means[..., None]).sum(axis=-1, where=is_valid)
    return means, np.sqrt(squares / counts)


def _scorings(samples: Array, counts: Array) -> tuple[Array, Array]:
    """Each is bent no more than it takes to bring the baseline's tails near a Gaussian's.

    Also returns the score of each one's least step.
    """
    from scipy import special

    def ranked(ordered: Array, places: Array) -> Array:
        return np.take_along_axis(ordered, places[:, None], axis=1)[:, 0]

    ordered = np.sort(samples, axis=1).astype(float)
    centres, gaps = ranked(ordered, counts // 2), np.diff(ordered)
    steps = np.where(gaps > 0, gaps, np.inf).min(axis=1)
    steps = np.where(steps < np.inf, steps, np.maximum(_FINEST * np.abs(centres), 1e-30))
    sizes = np.sort(np.abs(ordered - centres[:, None]), axis=1)
    beyond = np.maximum(counts // 200, 2)
    body = np.maximum(ranked(sizes, counts * 2 // 3), steps)
    tail = np.maximum(ranked(sizes, counts - beyond), body)
    ratios = np.log1p(np.outer(tail / body, _BENDS)) / np.log1p(_BENDS)
    is_heavy = ratios > -_HEAVY * special.ndtri(beyond / counts / 2)[:, None]
    scorings = np.zeros(len(samples), SCORING)
    scorings["centre"] = centres
    scorings["bend"] = bends = _BENDS[is_heavy[:, :-1].sum(axis=1)] / body
    power = np.nansum(np.log1p(sizes * bends[:, None]) ** 2, axis=1) / counts
    scorings["gain"] = 1 / np.maximum(np.sqrt(power), np.log1p(bends * steps) / 2)
    return scorings, scorings["gain"] * np.log1p(bends * steps)


def _allan_densities(runs: Array) -> tuple[Array, Array]:
    """Shaped (channels, tests, octaves of runs), with each octave's degrees of freedom."""
    densities, degrees, count = [], [], runs.shape[1]
    sums, apart, time = runs, 1, 1
    while 4 * time <= count:
        changes = sums[:, apart:] - sums[:, :-apart]
        squares = np.einsum("crf,crf->cf", changes, changes) / changes.shape[1]
        densities.append(by_test(squares.astype(float)) / (2 * time))
        degrees.append(1.3 * (count / time - 1))
        # Sums that start four times in their length are enough.
        sums, time = sums[:, apart:] + sums[:, :-apart], 2 * time
        sums, apart = (sums[:, ::2], apart) if apart == 4 else (sums, 2 * apart)
    return np.stack(densities, axis=2), np.array(degrees)


def _smoothed(densities: Array, degrees: Array) -> Array:
    """Each octave keeps the value of the one before, as far as its own measurement allows.

    None has less than half of that, which is how a tone falls away between its nulls.
    """
    smoothed, is_rising = densities.copy(), np.zeros(densities.shape[:2], bool)
    for octave in range(1, len(degrees)):
        error, own = np.sqrt(2 / degrees[octave]), densities[..., octave]
        least, most = own * np.exp(-_RISE * error), own * np.exp(_FALL * error * (1 + error))
        before = smoothed[..., octave - 1]
        likely = np.where(
            is_rising & (degrees[octave] > _WELL_KNOWN), np.minimum(own, _MOMENTUM * before), 0
        )
        least, is_rising = np.maximum(least, likely), least > before
        smoothed[..., octave] = np.maximum(before.clip(least, most), before / 2)
    return smoothed


def _concentrations(runs: Array) -> Array:
    parts = np.split(runs, features.FIRST_FEATURES[1:], axis=2)
    spectra = [np.linalg.eigvalsh(part.swapaxes(1, 2) @ part).astype(float) for part in parts]
    return np.transpose([(each[:, -1] + 1e-9) / (each.sum(axis=1) + 1e-9) for each in spectra])


def limits(baselines: Array, elapsed: Array, chance: float, is_given: bool) -> tuple[Array, Array]:
    """The variance of each test's features, and the sums of squares that open and hold an event.

    Args:
        elapsed: For each channel, the samples since its baseline began, up to which these hold.
        chance: Of a false alarm on a channel, for each sample.
        is_given: Whether the user has said that the baseline shows all that is normal.

    Returns:
        Arrays shaped (channels, windows, tests) and (channels, 2, windows, tests).
    """
    from scipy import special

    octaves, last = np.arange(_OCTAVES), baselines["octaves"][:, None, None].clip(3) - 1
    known = baselines["densities"].astype(float).clip(_LEAST_VARIANCE[:, None])
    densities = np.take_along_axis(known, np.minimum(octaves, last), axis=2)
    # White noise has no slope, and a random walk or a trend rises fourfold or more in an octave.
    slopes = np.sqrt(densities[..., -1:] / np.take_along_axis(known, last - 2, axis=2)).clip(1, 4)
    reached = np.log2(np.maximum(elapsed, 2))[:, None, None]
    densities *= slopes ** (np.minimum(octaves, reached) - last).clip(0)
    # The variance of a mean is the sum over the octaves above its length.
    above = np.cumsum((densities / 2.0 ** (octaves + 1))[..., ::-1], axis=2)[..., ::-1]
    variances = above[..., np.log2(WINDOWS).astype(int)].swapaxes(1, 2)
    single, lengths = above[:, None, :, 0], baselines["length"].clip(1)[:, None, None]
    slowest = np.take_along_axis(densities, last, axis=2).swapaxes(1, 2)
    wander = 0 if is_given else _WANDER * np.maximum(slowest - 2 * single, 0)
    variances = (
        variances + (slowest + wander) / lengths + (_DRIFT / lengths) ** 2 + _LEAST_DEVIATION**2
    )

    # What correlation and drift add to the variance of white noise may all lie along one axis.
    white = np.minimum(single * (1 / WINDOWS[:, None] + 1 / lengths), variances)
    main = variances - white * (1 - baselines["concentration"][:, None])
    # The more the samples are correlated, the less can be trusted of the tails.
    degrees = baselines["degrees"][:, None, None, None]
    chances = chance * _SHARES * WINDOWS[:, None] * degrees / lengths[..., None]
    deviations = -special.ndtri(np.minimum(chances, 0.01)) * np.array([1, _HOLD])[:, None, None]
    student = np.sqrt(degrees * np.expm1(deviations**2 / (degrees - 0.5)))
    student = student * (1 + _SKEW * np.sqrt(np.minimum(variances / single, 1)))[:, None]
    squares = (variances - main)[:, None] * _REST + main[:, None] * student**2
    squares[..., SHAPE] += _CURVATURE * squares[..., MEAN] ** 2
    excursions, leaps = (baselines[name][:, None] ** 2 for name in ("excursion", "leap"))
    squares[..., MEAN] = np.minimum(squares[..., MEAN], excursions[..., None])
    squares[..., 0, SPREAD] = np.minimum(squares[..., 0, SPREAD], leaps)
    return variances, squares
