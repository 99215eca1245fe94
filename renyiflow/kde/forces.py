"""The Gaussian kernel summed over all pairs of points, and the pull of that sum on each point.

Points are in units of the kernel's width. They are laid out as (groups, axes · LANES): sixteen
points to a group, axis after axis, so that a vector holds one coordinate of sixteen points.
"""

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.gaussian_forms import precise_gaussian, quick_gaussian
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import TILE_SAMPLES, get_threads, run_jobs

_TILE = 16  # groups. A tile and its pulls fit the first cache, and its sums suit float32
_FLOAT32_REACH = 256.0  # widths from the origin, within which float32 holds distances to 3e-5
_FAR = {np.float32: 1e6, np.float64: 1e120}  # where the points that fill the last group stand


def pair_sums(points: Array, is_precise: bool) -> tuple[Array, Array]:
    """Σᵢⱼ κᵢⱼ, and Σⱼ κᵢⱼ (xⱼ − xᵢ) for each i, of (batch, n, d) points, where κ(0) = 1."""
    batch, count, axes = points.shape
    dtype = np.float64 if is_precise or np.abs(points).max() > _FLOAT32_REACH else np.float32
    groups = -(-count // LANES)
    padded = np.full((batch, groups * LANES, axes), _FAR[dtype], dtype)
    padded[:, :count] = points
    packed = padded.reshape(batch, groups, LANES, axes).swapaxes(2, 3).reshape(batch, groups, -1)
    packed = np.ascontiguousarray(packed)

    # A pair is visited once and pulls on both its points, so threads that share a point set each
    # need pulls of their own. They take its tiles in turn, as the later ones have less to do.
    shares = min(-(-get_threads() // batch), -(-groups // _TILE))
    totals, pulls = np.zeros((shares, batch)), np.zeros((shares, *packed.shape))
    together = max(1, 16 * TILE_SAMPLES // count**2)

    def work(job: tuple[int, int]) -> None:
        share, first_member = job
        scratch = np.empty((_TILE + 1, axes * LANES), dtype)
        for member in range(first_member, min(first_member + together, batch)):
            for first in range(share * _TILE, groups, shares * _TILE):
                totals[share, member] += _sum_band(
                    packed[member], count, first, pulls[share, member], scratch
                )

    run_jobs(work, [(share, at) for at in range(0, batch, together) for share in range(shares)])
    unpacked = pulls.sum(axis=0).reshape(batch, groups, axes, LANES).swapaxes(2, 3)
    return totals.sum(axis=0), unpacked.reshape(batch, -1, axes)[:, :count]


@kernel
def _sum_band(points: Array, count: int, first: int, pulls: Array, scratch: Array) -> float:
    """Pair the tile that begins at group `first` with itself and with every later one."""
    total, own = 0.0, scratch[_TILE]
    for start in range(first, len(points), _TILE):
        tile = points[start : start + _TILE]
        share = 0.5 if start == first else 1.0  # within a tile, each pair comes up both ways round
        scratch[: len(tile)] = 0
        for index in range(first * LANES, min((first + _TILE) * LANES, count)):
            group, lane = divmod(index, LANES)
            total += 2 * share * _sum_tile(points[group, lane:], tile, own, scratch)
            for at in range(0, len(own), LANES):
                pulls[group, at + lane] -= share * simd.total(simd.load(own, at))
        for group in range(len(tile)):
            for at in range(len(own)):
                pulls[start + group, at] += share * scratch[group, at]
    return total


@inlined
def _sum_tile(point: Array, tile: Array, own: Array, theirs: Array) -> float:
    """One point's sum over a tile. Its pulls are added to `theirs`, and left by lane in `own`."""
    zero = total = simd.convert(simd.splat(0.0), tile)
    own[:] = 0
    for group in range(len(tile)):
        others, squared = tile[group], zero
        for at in range(0, len(own), LANES):
            along = point[at] - simd.load(others, at)
            squared = simd.fma(along, along, squared)
        if tile.itemsize == 8:
            gaussian = simd.convert(precise_gaussian(squared), tile)
        else:
            gaussian = simd.convert(quick_gaussian(squared), tile)
        total = total + gaussian
        for at in range(0, len(own), LANES):
            along = point[at] - simd.load(others, at)
            simd.store(own, at, simd.fma(along, gaussian, simd.load(own, at)))
            simd.store(theirs[group], at, simd.fma(along, gaussian, simd.load(theirs[group], at)))
    return np.float64(simd.total(total))
