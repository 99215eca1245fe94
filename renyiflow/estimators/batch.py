"""Entropy of a whole set of samples at once."""

import math
import numbers

import numpy as np
from numpy.typing import ArrayLike

from renyiflow import rules
from renyiflow.errors import ParameterError
from renyiflow.estimators.width import choose_sigma, require_sigma
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.gaussian import SLOPE
from renyiflow.numerics.grid import binning
from renyiflow.numerics.grid.layout import for_fixed_kernel
from renyiflow.numerics.grid.store import Grid
from renyiflow.numerics.samples import Array, as_points, as_samples, valid_mask, warn_if_transposed
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import run_by_channel
from renyiflow.numerics.window_sums import sum_one

_MOST_DIRECT = 320  # points; past this the grid is faster


def entropy(x: ArrayLike, alpha: float = 2, sigma: float | None = None) -> float | Array:
    """Rényi's entropy of order α, in nats, from a Gaussian kernel density.

        pⱼ = meanᵢ κ(xⱼ − xᵢ);  H = log(meanⱼ pⱼ^(α − 1)) / (1 − α)

    Args:
        x: Samples shaped (time,), for one number, or (channels, time), for one a channel.
        alpha: The order, from 0 to infinity. 1 is Shannon's.
        sigma: The kernel's deviation, in the samples' units. By default it is chosen from each
            channel's spread and length.
    """
    if not (isinstance(alpha, numbers.Real) and float(alpha) >= 0):
        raise ParameterError(f"alpha must be a number of at least 0, not {alpha!r}")
    width = None if sigma is None else require_sigma(sigma)
    samples = as_samples(x)
    if not samples.size:
        raise ParameterError("there are no samples")
    channels = np.atleast_2d(samples)
    warn_if_transposed(channels)
    entropies = np.empty(len(channels))

    def work(row: int) -> None:
        entropies[row] = _entropy_of(channels[row], float(alpha), width)

    run_by_channel(work, *channels.shape)
    return entropies if samples.ndim == 2 else float(entropies[0])


def information_potential(x: ArrayLike, sigma: float | None = None) -> float | Array:
    """V = mean of κ(xⱼ − xᵢ) over all pairs, so that the quadratic entropy is −log V."""
    entropies = entropy(x, 2, sigma)
    return math.exp(-entropies) if isinstance(entropies, float) else np.exp(-entropies)


def _entropy_of(channel: Array, alpha: float, sigma: float | None) -> float:
    is_ready = channel.dtype == np.float64 and channel.flags.carray
    points = channel[None] if is_ready else as_points(channel)
    axes, count = points.shape
    sigma = sigma or choose_sigma(checked(points, count))
    if sigma is None:
        raise ParameterError("the samples are all the same, so no width suits them: give sigma")
    log_scale = math.log(rules.peak(sigma**2, axes) / count)
    if count <= _MOST_DIRECT:
        padded, sums = np.zeros((axes, count + LANES)), np.empty(count)
        padded[:, :count] = checked(points, count)
        _sum_all_pairs(padded, SLOPE / sigma**2, sums)
    else:
        grid = grid_of(points, sigma)
        if alpha == 2:
            return -math.log(grid.pair_sum() / count) - log_scale
        sums = grid.sums(points)
    return -_log_power_mean(np.log(sums, out=sums), alpha - 1) - log_scale


def grid_of(points: Array, sigma: float) -> Grid:
    grid, (places, weights) = (
        Grid(for_fixed_kernel(len(points), sigma)),
        binning.weighted(points, sigma),
    )
    grid.add(checked(places, points.shape[1]), weights)
    return grid


def log_overlap(points: Array, sigma: float) -> float:
    """The logarithm of the mean kernel value over all pairs, as a share of the kernel's peak."""
    return math.log(grid_of(points, sigma).pair_sum() / points.shape[1] ** 2)


def checked(points: Array, count: int) -> Array:
    if not rules.is_valid(points.min(), points.max()):
        invalid = np.count_nonzero(~valid_mask(points))
        raise ParameterError(
            f"{invalid:,} of {count:,} samples are NaN, infinite or beyond 1e150: leave them out"
        )
    return points


@kernel
def _sum_all_pairs(points: Array, slope: float, sums: Array) -> None:
    for index in range(len(sums)):
        sums[index] = sum_one(points, points[0, index], points[-1, index], range(len(sums)), slope)


def _log_power_mean(logs: Array, power: float) -> float:
    """log(mean(exp(power · logs))) / power, accurate for any power, including near zero."""
    if power == 0:
        return float(logs.mean())
    top = float(logs.max() if power > 0 else logs.min())
    if power > 1e30:
        return top
    logs -= top
    logs *= power
    return top + math.log1p(np.expm1(logs, out=logs).mean()) / power
