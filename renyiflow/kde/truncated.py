"""The quadratic entropy of a kernel density on the unit cube, in closed form.

Two Gaussians multiply to a third, about their midpoint and √2 narrower, whose mass in a box is a
product of error functions. With V = Σᵢⱼ ∫ kᵢ kⱼ and Z = Σᵢ ∫ kᵢ,  H = 2 log Z − log V.
Sums are kept as logarithms, as products over many axes leave the range of a float.
"""

import importlib
import math
from typing import NamedTuple

from renyiflow.devices import is_on_gpu
from renyiflow.kde.inputs import Array, library_of
from renyiflow.kde.pairs import places

_THIN = 1e-5  # deviations. Across an interval this short, a Gaussian is its value at the middle


class LogSums(NamedTuple):
    """A sum for each point."""

    logs: Array  # (batch, n)
    slopes: Array  # (batch, n, d): the gradient of each logarithm by its own point

    def gradient(self, log_total: Array) -> Array:
        """That of the logarithm of a total which these are part of."""
        return library_of(self.logs).exp(self.logs - log_total[:, None])[..., None] * self.slopes


def on_unit_cube(points: Array, widths: Array) -> tuple[Array, Array]:
    """The entropies, which are never above zero, and their gradients."""
    own, shared = masses(points, widths), overlaps(points, points, widths)
    log_z, log_v = log_sum(own.logs), log_sum(shared.logs)
    return 2 * log_z - log_v, 2 * (own.gradient(log_z) - shared.gradient(log_v))


def log_sum(logs: Array) -> Array:
    """log Σ exp along the last axis."""
    xp, top = library_of(logs), logs.max(axis=-1)
    return top + xp.log(xp.exp(logs - top[..., None]).sum(axis=-1))


def masses(centres: Array, widths: Array) -> LogSums:
    """∫ kᵢ, for Gaussians whose own axes are the last of `centres`."""
    xp = library_of(centres)
    special = importlib.import_module(
        "cupyx.scipy.special" if is_on_gpu(centres) else "scipy.special"
    )
    # Mirrored into the lower tail, where log Φ keeps its digits.
    middle, half = -abs(centres - 0.5) / widths, 0.5 / widths
    is_thin = half * (1 - middle) < _THIN
    upper, lower = special.log_ndtr(middle + half), special.log_ndtr(middle - half)
    thick = upper + xp.log(xp.maximum(-xp.expm1(lower - upper), 1e-300))
    logs = xp.where(is_thin, _log_bell(middle) + xp.log(2 * half), thick)
    edges = xp.exp(xp.minimum(_log_bell(middle + half) - logs, 300.0)) * xp.expm1(2 * middle * half)
    return LogSums(logs.sum(axis=-1), xp.sign(centres - 0.5) * edges / widths)


def overlaps(points: Array, others: Array, widths: Array) -> LogSums:
    """Σⱼ ∫ kᵢ kⱼ for each of `points`, over `others`, which the slopes hold still."""
    xp = library_of(points)
    sums = LogSums(xp.empty(points.shape[:2]), xp.empty(points.shape))
    for place in places(points, others.shape[1] * others.shape[2]):
        ours, theirs = points[place][:, :, None], others[place[0], None]
        joint = math.sqrt(2) * widths[place[0], None]
        apart, inside = (ours - theirs) / joint, masses((ours + theirs) / 2, joint / 2)
        logs = inside.logs + _log_bell(apart).sum(axis=3) - xp.log(joint).sum(axis=3)
        sums.logs[place] = total = log_sum(logs)
        shares = xp.exp(logs - total[..., None])[:, :, None]
        sums.slopes[place] = (shares @ (inside.slopes / 2 - apart / joint))[:, :, 0]
    return sums


def _log_bell(deviations: Array) -> Array:
    return -0.5 * (deviations * deviations + math.log(math.tau))
