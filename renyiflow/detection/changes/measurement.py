"""Places the ends of a change to the sample, and says what changed."""

import math
from typing import NamedTuple

import numpy as np

from renyiflow.detection.changes import features
from renyiflow.detection.changes.baseline import moments
from renyiflow.detection.changes.features import FRAME, MEAN, SHAPE, SPECTRUM, SPREAD, TEST_OF
from renyiflow.numerics.samples import Array

_PLAIN = 4.0  # deviations of its test, from which a change is described by its mean or spread
_WIDER = 1.12  # the least ratio of deviations that is described as such
_MOST_DIVERGENCE = 50.0  # nats, for densities that do not overlap


class Finding(NamedTuple):
    """How a stretch of samples differs from the baseline."""

    test: int  # the one that describes it best
    score: float  # in deviations of that test
    divergence: float  # Cauchy–Schwarz, in nats
    mean: float
    deviation: float
    usual_mean: float
    usual_deviation: float
    is_jump: bool = False  # the usual mean is that of the samples just before

    @property
    def sharpest_test(self) -> int:
        """The one whose features show its ends best."""
        return SPREAD if self.is_jump else self.test

    @property
    def is_quieter(self) -> bool:
        return self.deviation * _WIDER < self.usual_deviation


def _deviations(samples: Array, baseline: np.void) -> Array:
    """Of each sample but for the first frame, which they are compared with."""
    padded = np.pad(samples, (-len(samples) % FRAME, 0), constant_values=np.nan)[None]
    found = features.tabulate(padded, baseline["scoring"][None], baseline["usual"][None], 1)
    return found[0, len(padded[0]) - len(samples) :]


def likeliest_length(samples: Array, baseline: np.void, test: int, from_end: bool) -> int:
    """Of the changed stretch at one end of the samples, after a first frame that is context."""
    deviations = _deviations(samples, baseline)
    found = deviations[:, test == TEST_OF]
    if (
        test == SPREAD
        and baseline["repeats"] < 0.5
        and 2 * baseline["degrees"] > baseline["length"]
    ):
        # Distances from earlier samples blur the end. On white noise, squares serve and do not.
        found = deviations[:, TEST_OF == MEAN]
        found = np.where(found, np.square(found), 1) - 1
    sums = np.cumsum(found[::-1] if from_end else found, axis=0, dtype=float)
    return 1 + int(np.argmax(np.square(sums).sum(axis=1) / np.arange(1, len(sums) + 1)))


def describe(samples: Array, baseline: np.void, variances: Array) -> Finding:
    """Of all but a first frame. `variances` are those of each test over so many samples."""
    valid = max(np.isfinite(samples[FRAME:]).sum(), 1)
    changes = _deviations(samples, baseline).sum(axis=0, dtype=float) / valid
    scores = np.sqrt(features.by_test(changes**2) / variances)
    mean, deviation = map(float, moments(samples[FRAME:]))
    before, unrest = map(float, moments(samples[:FRAME]))
    # On a channel that wanders, a jump is better told from where it was than from its baseline.
    has_wandered = abs(before - baseline["mean"]) > 2 * baseline["deviation"]
    is_jump = abs(mean - before) > _PLAIN * max(deviation, unrest)
    is_jump &= bool(np.isfinite(samples[:FRAME]).all() and (scores[MEAN] < _PLAIN or has_wandered))
    # A new mean or spread changes the rest too, and is the plainer thing to say. But samples can
    # also lie further from their neighbours because they vary faster.
    growth = deviation / max(float(baseline["deviation"]), 1e-300)
    is_wider = growth > _WIDER if changes[TEST_OF == SPREAD] > 0 else growth < 1 / _WIDER
    # And so they do from the samples before a large step.
    is_step = abs(mean - baseline["mean"]) > _PLAIN * max(deviation, baseline["deviation"])
    test = SPREAD if is_wider and scores[SPREAD] > scores[MEAN] and not is_step else MEAN
    scores[SPECTRUM] = max(scores[SPECTRUM], scores[SPREAD] * (not is_wider))
    if scores[test] < _PLAIN or (test == MEAN and abs(mean - baseline["mean"]) < deviation / 8):
        test = int(np.argmax(scores))
    usual = baseline["usual"]["means"][TEST_OF == SHAPE].astype(float)
    now = usual + changes[TEST_OF == SHAPE]
    now += baseline["usual"]["slopes"][: len(now)] * changes[TEST_OF == MEAN]
    overlap = (now @ usual) ** 2 / max((now @ now) * (usual @ usual), 1e-300)
    divergence = max(-math.log(max(overlap, math.exp(-_MOST_DIVERGENCE))), 0.0)
    usual_mean = before if is_jump else float(baseline["mean"])
    return Finding(
        MEAN if is_jump else test, float(scores[test]), divergence, mean, deviation,
        usual_mean, float(baseline["deviation"]), is_jump,
    )  # fmt: skip
