"""What is measured of each sample: 32 features, whose means describe a stretch of a channel.

Samples first become scores, which have unit variance and light tails on the baseline. The features
of a score are its Gaussian kernel at 14 places, whose mean is a density; its distances from the 16
scores before it, whose mean is a variogram; the mean of those distances; and the score itself.
"""

import numpy as np

from renyiflow.numerics import lanes, simd
from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.lanes import GROUP, Lanes
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES
from renyiflow.rules import LARGEST_SAMPLE

FRAME = LANES  # samples between tests, and the longest lag
FEATURES = GROUP
SHAPE, SPREAD, MEAN, SPECTRUM = range(4)  # the tests, each of which has a run of the features
TESTS = "shape", "level", "offset", "spectrum"  # as events name them
FIRST_FEATURES = np.array([0, LANES - 2, LANES - 1, LANES])
TEST_OF = np.searchsorted(FIRST_FEATURES, np.arange(FEATURES), "right") - 1

# A score is gain · log(1 + bend · |x − centre|), with the sign of x − centre.
SCORING = np.dtype([("centre", "f8"), ("bend", "f8"), ("gain", "f8")])

# The features' means on the baseline, and how far each kernel's moves with the score's.
USUAL = np.dtype([("means", "f4", FEATURES), ("slopes", "f4", LANES)])

_EDGE, _STEPS = 3.25, 16  # the outermost kernel's score, and rows of the table for each unit
_PLACES = np.linspace(-_EDGE, _EDGE, LANES - 2)
_WIDTH = 0.35  # two such kernels overlap as one of half a deviation does
_SCORES = np.arange(-_EDGE * _STEPS, _EDGE * _STEPS + 1) / _STEPS
_HEIGHTS = np.exp(-0.5 * ((_SCORES[:, None] - _PLACES) / _WIDTH) ** 2)
_KERNELS = np.pad(_HEIGHTS, ((0, 1), (0, 2))).astype(np.float32).ravel()  # the last row is for NaN
_NOWHERE = np.float32(len(_SCORES))
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
_FARTHEST = 1e30  # bends from the centre, which float32 can hold


@inlined
def score(samples: Array, scoring: np.void, scores: Array, rows: Array) -> None:
    """Of whole frames. Invalid samples score NaN. `rows` are each one's place in the table."""
    for at in range(0, len(samples), LANES):
        values = simd.load(samples, at)
        offsets = (values - scoring["centre"]) * scoring["bend"]
        sizes = simd.convert(simd.minimum(simd.magnitude(offsets), _FARTHEST), np.float32)
        sizes = lanes.log(sizes + 1.0) * scoring["gain"]
        is_valid = simd.magnitude(values) < LARGEST_SAMPLE
        found = simd.where(is_valid, simd.where(offsets < 0.0, -sizes, sizes), np.nan)
        simd.store(scores, at, found)
        places = simd.rint((simd.minimum(simd.maximum(found, -_EDGE), _EDGE) + _EDGE) * _STEPS)
        simd.store(rows, at, simd.truncate(simd.where(is_valid, places, _NOWHERE) * LANES))


@inlined
def deviations(scores: Array, rows: Array, first: int, count: int, usual: np.void) -> Lanes:
    """The sum over some samples of their features less the usual ones. NaN adds nothing.

    `usual` has the variogram as it is measured. The result has it less its mean, which is `SPREAD`,
    and has the density less what a change of mean explains. So each test sees one kind of change.
    """
    kernels = distances = simd.splat(np.float32(0))
    usual_distances = simd.load(usual["means"], LANES)
    for at in range(first, first + count):
        kernels = kernels + simd.load(_KERNELS, rows[at])
        apart = simd.magnitude(simd.load(scores, at - LANES) - scores[at])
        distances = distances + simd.where(apart > -1.0, apart - usual_distances, 0.0)
    some = simd.load(scores, first + count - LANES)
    numbers = simd.load(_LANE_NUMBERS, 0)
    is_counted = (simd.magnitude(some) > -1.0) & (numbers > LANES - count - 0.5)
    total, valid = simd.total(simd.where(is_counted, some, 0.0)), simd.count(is_counted)
    spread = simd.total(distances) * np.float32(1 / LANES)
    kernels = simd.where(numbers > LANES - 1.5, simd.splat(total), kernels)
    kernels = kernels - simd.load(usual["means"], 0) * valid
    kernels = kernels - simd.load(usual["slopes"], 0) * simd.lane(kernels, LANES - 1)
    kernels = simd.where(simd.magnitude(numbers - (LANES - 2)) < 0.5, simd.splat(spread), kernels)
    return lanes.joined(kernels, distances - spread)


@kernel
def _tabulate(
    samples: Array, scorings: Array, usual: Array, scratch: tuple[Array, Array], out: Array
) -> None:
    scores, rows = scratch
    size = (samples.shape[1] - FRAME) // out.shape[1]
    for channel in range(len(samples)):
        score(samples[channel], scorings[channel], scores, rows)
        for number in range(out.shape[1]):
            found = deviations(scores, rows, FRAME + number * size, size, usual[channel])
            simd.store(out[channel, number], 0, found)


def tabulate(samples: Array, scorings: Array, usual: Array, size: int) -> Array:
    """The `deviations` of each run of `size` samples, shaped (channels, runs, features).

    `samples` are whole frames, of which the first is only what the next is compared with.
    """
    channels, length = samples.shape
    out = np.empty((channels, (length - FRAME) // size, FEATURES), np.float32)
    samples, scorings, usual = map(np.ascontiguousarray, (samples, scorings, usual))
    _tabulate(samples, scorings, usual, scratch_for(length), out)
    return out


def scratch_for(length: int) -> tuple[Array, Array]:
    return np.empty(length, np.float32), np.empty(length, np.int32)


def learn_usual(samples: Array, scorings: Array) -> Array:
    """The features' means over the valid samples, with no slopes yet."""
    given, totals = np.zeros(len(samples), USUAL), []
    for given["means"] in 0, 1:
        sums = tabulate(samples, scorings, given, FRAME).sum(axis=1, dtype=float)
        sums[:, LANES:] += sums[:, FIRST_FEATURES[SPREAD], None]
        totals.append(sums)
    # Each valid term is less by one in the second sum, which counts them.
    given["means"] = totals[0] / np.rint(totals[0] - totals[1]).clip(1)
    return given


def learn_slopes(runs: Array, usual: Array) -> None:
    """By regression on what `tabulate` gave without them, which is corrected to match."""
    kernels, scores = runs[..., : len(_PLACES)], runs[..., FIRST_FEATURES[MEAN], None]
    slopes = np.einsum("crk,crk->ck", kernels, scores) / (np.square(scores).sum(axis=1) + 1e-9)
    usual["slopes"][:, : len(_PLACES)] = slopes
    kernels -= scores * slopes[:, None]


def by_test(squares: Array) -> Array:
    """The sums over each test's features, which are the last axis."""
    return np.add.reduceat(squares, FIRST_FEATURES, axis=-1)
