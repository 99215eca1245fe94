"""Rényi's quadratic entropy of a kernel density, and its gradient, with no grid."""

import math

from numpy.typing import ArrayLike

from renyiflow.devices import is_on_gpu
from renyiflow.errors import ParameterError
from renyiflow.kde import truncated
from renyiflow.kde.densities import log_peaks
from renyiflow.kde.inputs import Array, Cloud, library_of
from renyiflow.kde.pairs import squared_distances

MAX_TERMS, MAX_TERMS_IN_A_BOX = 1 << 42, 1 << 32  # n² · d, of one point set


def quadratic_entropy_and_gradient(
    points: ArrayLike, bandwidth: ArrayLike | None = None, *, bounds: ArrayLike | None = None
) -> tuple[Array, Array]:
    """−log ∫ p², in nats, for the kernel density p, and its gradient. Memory is O(n · d).

    This is `renyiflow.entropy` with sigma = √2 · bandwidth, in any number of dimensions.

    Args:
        points: Shaped (batch, n, d), for results shaped (batch,) and (batch, n, d); or (n, d).
            float32 points are faster on the CPU, and give the entropy to about 1e-4. A gradient
            whose pulls are all faint, or nearly cancel, can be off by 1% of itself.
        bandwidth: As for `density`. The gradient holds it fixed, even if it came from the points.
        bounds: A box to normalise p on, as for `entropy_and_gradient`. This is far slower.
    """
    cloud = Cloud.checked(points, bandwidth)
    _, count, axes = cloud.points.shape
    limit = MAX_TERMS if bounds is None else MAX_TERMS_IN_A_BOX
    if count**2 * axes > limit:
        raise ParameterError(f"n² · d is {count:,}² · {axes:,}, past the limit of {limit:,}")
    entropies, gradients = _everywhere(cloud) if bounds is None else _in_box(cloud, bounds)
    return cloud.as_given(entropies), cloud.as_given(gradients)


def _everywhere(cloud: Cloud) -> tuple[Array, Array]:
    _, count, axes = cloud.points.shape
    scaled = cloud.in_widths(cloud.points) / math.sqrt(2)
    if is_on_gpu(scaled):
        totals, pulls = _pair_sums_by_batches(scaled)
    else:
        from renyiflow.kde.forces import pair_sums  # which loads Numba

        totals, pulls = pair_sums(scaled, is_precise=not cloud.is_float32)
    log_heights = log_peaks(cloud) - axes * math.log(2) / 2
    entropies = -library_of(scaled).log(totals / count**2) - log_heights
    return entropies, pulls * (-math.sqrt(2) / totals[:, None, None] / cloud.widths)


def _pair_sums_by_batches(points: Array) -> tuple[Array, Array]:
    """`forces.pair_sums` in array operations."""
    xp = library_of(points)
    sums, pulls = xp.empty(points.shape[:2]), xp.empty(points.shape)
    for place, squared in squared_distances(points, points):
        gaussians = xp.exp(-0.5 * squared)
        sums[place] = gaussians.sum(axis=2)
        pulls[place] = gaussians @ points[place[0]] - sums[place][..., None] * points[place]
    return sums.sum(axis=1), pulls


def _in_box(cloud: Cloud, bounds: ArrayLike) -> tuple[Array, Array]:
    box, unit, widths = cloud.in_box(bounds)
    entropies, gradients = truncated.on_unit_cube(unit, widths)
    return entropies + box.log_volume, gradients / library_of(unit).asarray(box.sides)
