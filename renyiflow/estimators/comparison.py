"""Divergence and mutual information of whole sets of samples."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.errors import ParameterError
from renyiflow.estimators.batch import checked, grid_of, log_overlap
from renyiflow.estimators.forgetting.kernels import ROOT_SLOPE, kernel_values
from renyiflow.estimators.width import (
    DIVERGENCE_SIGMAS,
    FINEST,
    INFORMATION_SIGMAS,
    choose_sigma,
    require_sigma,
)
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.gaussian import GAUSSIAN_SCALE
from renyiflow.numerics.grid import binning
from renyiflow.numerics.samples import Array, as_points, as_samples, warn_if_transposed
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import run_by_channel

_FAR = 12.0  # nats, past which the grid has cut off too much of the kernel's tails
_NEAREST = 1024  # points of each set, whose pairs then hold nearly all of the overlap
_MOST_PAIRS, _FEWEST_LAGS = 1 << 25, 32  # that are summed in more than two dimensions


def divergence(x: ArrayLike, y: ArrayLike, sigma: float | None = None) -> float | Array:
    """The Cauchy–Schwarz divergence between two sets of samples, in nats.

        D = log(V_xx · V_yy / V_xy²),  where V_xy is the mean of κ(xᵢ − yⱼ) over all pairs

    It is symmetric, and zero only if the two kernel densities are the same. For Gaussians of unit
    variance that lie m apart, it is m² / (2 + σ²).

    Args:
        x, y: Shaped (time,), or (channels, time) for a result for each channel. Their lengths may
            differ, and one channel is compared with all of the other's.
        sigma: The kernel's deviation, in the samples' units. By default it is 0.25 of their own,
            or 0.6 for I/Q.
    """
    return _by_channel(_divergence_of, x, y, sigma)


def mutual_information(x: ArrayLike, y: ArrayLike, sigma: float | None = None) -> float | Array:
    """The Cauchy–Schwarz mutual information of paired samples, in nats.

    It is the `divergence` of their joint density from the product of its marginals.

    Args:
        x, y: Of one length, and shaped as for `divergence`. Either may be real or I/Q.
        sigma: The kernels' deviation, in the samples' units. By default each has its own: 0.5 of
            its deviation, or 0.8 for I/Q.
    """
    return _by_channel(_information_of, x, y, sigma)


def _by_channel(
    measure: Callable[[Array, Array, float | None], float],
    x: ArrayLike,
    y: ArrayLike,
    sigma: float | None,
) -> float | Array:
    width = None if sigma is None else require_sigma(sigma)
    pair = as_samples(x), as_samples(y)
    if not (pair[0].size and pair[1].size):
        raise ParameterError("there are no samples")
    first, second = map(np.atleast_2d, pair)
    warn_if_transposed(first)
    if len(first) != len(second) and 1 not in (len(first), len(second)):
        raise ParameterError(f"x has {len(first):,} channels, and y has {len(second):,}")
    results = np.empty(max(len(first), len(second)))

    def work(row: int) -> None:
        one, two = (as_points(each[row % len(each)]) for each in (first, second))
        one, two = checked(one, one.shape[1]), checked(two, two.shape[1])
        results[row] = max(measure(one, two, width), 0.0)

    run_by_channel(work, len(results), first.shape[1] + second.shape[1])
    return results if max(each.ndim for each in pair) > 1 else float(results[0])


def _divergence_of(x: Array, y: Array, sigma: float | None) -> float:
    if len(x) != len(y):
        raise ParameterError("x and y must be both real or both I/Q")
    if sigma is None:
        share = DIVERGENCE_SIGMAS[len(x)]
        widths = [each for points in (x, y) if (each := choose_sigma(points, share=share))]
        apart = float(np.linalg.norm(x[:, 0] - y[:, 0]))  # if both are constant
        least = FINEST * abs(x).max() or 1e-100
        sigma = (
            math.hypot(*widths) / math.sqrt(len(widths)) if widths else max(share * apart, least)
        )
    places, weights = binning.weighted(y, sigma)
    own = log_overlap(x, sigma) + log_overlap(y, sigma)
    cross = grid_of(x, sigma).sums(places) @ weights / (x.shape[1] * y.shape[1])
    if cross > math.exp((own - _FAR) / 2):
        return own - 2 * math.log(cross)
    return own - 2 * _log_far_overlap(x / sigma, y / sigma)


def _log_far_overlap(x: Array, y: Array) -> float:
    """Between sets that barely meet, from those of their points that come nearest to the other."""
    from scipy import spatial, special

    def nearest(points: Array, others: Array) -> tuple[Array, Array]:
        # Rounded, so that a crowd of points in one place counts as one.
        _, where, counts = np.unique(
            np.rint(16 * points), axis=1, return_inverse=True, return_counts=True
        )
        means = np.array([np.bincount(where.ravel(), axis) for axis in points]) / counts
        chosen = np.argsort(spatial.KDTree(others.T).query(means.T, eps=0.01)[0])[:_NEAREST]
        return means[:, chosen].T, counts[chosen] / points.shape[1]

    (ours, our_shares), (theirs, their_shares) = nearest(x, y), nearest(y, x)
    squares = spatial.distance.cdist(ours, theirs, "sqeuclidean")
    return float(special.logsumexp(-squares / 2, b=np.outer(our_shares, their_shares)))


def _information_of(x: Array, y: Array, sigma: float | None) -> float:
    if (count := x.shape[1]) != y.shape[1]:
        raise ParameterError(f"x has {count:,} samples, and y has {y.shape[1]:,}")
    axes = max(len(x), len(y))

    def in_widths(points: Array) -> Array:
        # Beside I/Q, a real signal counts as I/Q with all its variance on one axis.
        share = INFORMATION_SIGMAS[axes] * math.sqrt(len(points) / axes)
        centre = np.median(points[:, :: count // 64 + 1], axis=1)  # so an offset costs nothing
        return (points - centre[:, None]) / (sigma or choose_sigma(points, share=share) or 1.0)  # type: ignore[no-any-return]

    x, y = in_widths(x), in_widths(y)
    first, second = (grid_of(each, 1.0).sums(each) / count for each in (x, y))
    both = np.vstack([x, y])
    joint = log_overlap(both, 1.0) if len(both) == 2 else _log_overlap_by_lags(both)
    return joint + math.log(first.mean() * second.mean() / (first @ second / count) ** 2)


def _log_overlap_by_lags(points: Array) -> float:
    """No grid has so many axes. Up to 8,192 points all pairs are summed, and then a fair sample."""
    count = points.shape[1]
    lags = min(max(_MOST_PAIRS // count, _FEWEST_LAGS), count // 2)
    shuffled = points.take(np.random.default_rng(0).permutation(count), axis=1)
    sums, padded = np.zeros(lags), np.pad(shuffled, ((0, 0), (0, lags + LANES)), "wrap")
    ours = np.pad(shuffled, ((0, 0), (0, LANES)), constant_values=np.inf)
    _sum_lags(ours, padded, np.full(len(points), ROOT_SLOPE), sums)
    # A lag stands for its opposite too, unless it is its own.
    weights = np.where(2 * np.arange(1, lags + 1) == count, 1, 2)
    others = sums @ weights / count / max(weights.sum(), 1)
    return math.log((1 + (count - 1) * others) / count)


@kernel
def _sum_lags(points: Array, others: Array, gains: Array, sums: Array) -> None:
    for first in range(0, points.shape[1] - LANES, 64 * LANES):
        for lag in range(len(sums)):
            total = simd.splat(np.float32(0))
            for at in range(first, min(first + 64 * LANES, points.shape[1] - LANES), LANES):
                total = total + kernel_values(points, at, others, at + lag + 1, gains, len(points))
            sums[lag] += simd.total(total) * GAUSSIAN_SCALE
