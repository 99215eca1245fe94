"""What a sum of cells must pass, for a constant false-alarm rate (CFAR)."""

import functools
import math

import numpy as np

from renyiflow.numerics.samples import Array

SIZES = 1, 4, 16, 64  # frames or bins in a tile. Each test sums two tiles by two
_LARGEST_TILE = 1024  # cells. The floor itself is not known better than such a sum
_FLOOR_ERROR = 0.4  # of the floor, that its learning and a frame's level do not account for
_SPUR = 4.0  # times a bin's noise. A receiver's own spurs come and go below this
_CHANCE_SHAPES = 6  # that share the false alarms. Those two margins hold the others far higher


def _independent(count: int, correlations: tuple[float, ...]) -> float:
    """What so many neighbours are worth, whose powers are correlated like this."""
    overlap = sum(max(count - apart, 0) * each for apart, each in enumerate(correlations, 1))
    return count**2 / (count + 2 * overlap)


@functools.lru_cache(64)
def thresholds(false_alarms: float, bins: int, learned: int) -> Array:
    """The mean that each shape of test must pass, by its tile's frames and bins.

    A floor that was learned from so many frames is a gamma variable as the sum is, so their ratio
    has Fisher's distribution.
    """
    from scipy import special

    shapes = [(a, b) for a in SIZES for b in SIZES if a * b <= _LARGEST_TILE and 8 * b <= bins]
    means = np.full((len(SIZES), len(SIZES)), np.inf)
    for frames, width in shapes:
        chance = min(false_alarms * frames * width / 2 / _CHANCE_SHAPES, 1e-3)
        across = _independent(2 * width, (4 / 9, 1 / 36))
        tested = across * _independent(2 * frames, (1 / 18,))
        # Unequal eigenvalues make the far tail heavier than a gamma's of the same variance.
        ratio = 1 / special.fdtri(2 * across * learned, 2 * tested**0.97, chance)
        excess = max(math.hypot(ratio - 1, _FLOOR_ERROR), _SPUR / (2 * width))
        means[SIZES.index(frames), SIZES.index(width)] = 1 + excess
    return means
