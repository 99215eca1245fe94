"""Gaussian kernel densities, at given points or on a grid."""

import math

from numpy.typing import ArrayLike

from renyiflow.devices import is_on_gpu, to_host
from renyiflow.errors import ParameterError
from renyiflow.kde import lattice
from renyiflow.kde.inputs import Array, Cloud, as_numbers, library_of
from renyiflow.kde.pairs import squared_distances


def density(points: ArrayLike, at: ArrayLike, bandwidth: ArrayLike | None = None) -> Array:
    """The mean of Gaussians about the points, at other points.

    Args:
        points: Shaped (n, d), for a result shaped (m,), or (batch, n, d), for (batch, m).
        at: Shaped (m, d), or (batch, m, d) if each member of the batch has its own.
        bandwidth: The Gaussians' standard deviation: one number, or one for each axis. None is
            Scott's rule on each axis.
    """
    cloud, where = Cloud.checked(points, bandwidth), as_numbers("at", at)
    xp, (batch, _, axes) = library_of(cloud.points), cloud.points.shape
    if where.ndim < 2 or where.shape[-1] != axes or where.shape[:-2] not in ((), (batch,)):
        raise ParameterError(
            f"at must be shaped (m, {axes}) or ({batch}, m, {axes}), not {where.shape}"
        )
    where = cloud.in_widths(xp.asarray(where) if is_on_gpu(cloud.points) else to_host(where))
    values, peaks = xp.empty(where.shape[:2]), log_peaks(cloud)
    for place, squared in squared_distances(where, cloud.in_widths(cloud.points)):
        values[place] = xp.exp(peaks[place[0], None, None] - squared / 2).mean(axis=2)
    return cloud.as_given(values)


def grid_density(
    points: ArrayLike, bounds: ArrayLike, bandwidth: ArrayLike | None = None, grid: int = 100
) -> Array:
    """`density` on `linspace(low, high, grid)` along each axis, far faster than point by point.

    The result has an axis for each of the points', in their order, after any batch axis. It is not
    normalised on the box. Values that are negligible beside the greatest are zero.
    """
    cloud = Cloud.checked(points, bandwidth)
    _, unit, widths = cloud.in_box(bounds)
    xp, (batch, count, axes) = library_of(unit), unit.shape
    rules = lattice.trapezoid(grid, axes, count)
    if batch * lattice.cells(rules) > lattice.MAX_CELLS:
        raise ParameterError(
            f"{batch:,} grids of {grid}^{axes} cells pass the limit of {lattice.MAX_CELLS:,}"
        )
    values, peaks = xp.empty((batch, lattice.cells(rules[:-1]), grid)), log_peaks(cloud)
    for members in lattice.groups(unit, rules):
        gaussians = lattice.Lattice(unit[members], widths[members], rules)
        scales = xp.exp(gaussians.log_scale + peaks[members]) / count
        for rows in gaussians.rows():
            is_real = rows.values > 2 * count * gaussians.floor
            values[members, rows.span] = rows.values * is_real * scales[:, None, None]
    return cloud.as_given(values.reshape(batch, *[grid] * axes))


def log_peaks(cloud: Cloud) -> Array:
    """log κ(0) for each member of the batch."""
    return -library_of(cloud.widths).log(math.sqrt(math.tau) * cloud.widths).sum(axis=(1, 2))
