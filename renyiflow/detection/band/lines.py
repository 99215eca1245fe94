"""Finds what is on throughout a window: carriers, stations and the like."""

from collections.abc import Iterator

import numpy as np

from renyiflow.numerics.samples import Array

_SEGMENT, _FEWEST_SEGMENTS = 16, 4  # frames. A line stands out in every such stretch
_STEADY = 2.0  # times the floor, which the least of several segments of noise never reaches
_DIP = 1 / 8  # of its usual power, to which a line never falls for four frames


def find_lines(
    powers: Array, levels: Array, shape: Array, allowed: Array
) -> Iterator[tuple[slice, Array]]:
    """The bins of each, and its usual power in them.

    The noise is `shape` times each frame's level, and may rise to `allowed` times that.
    """
    from scipy import ndimage

    count = len(powers) // _SEGMENT
    if count < _FEWEST_SEGMENTS:
        return
    segments = (
        np.einsum("sfb->sb", powers[: count * _SEGMENT].reshape(count, _SEGMENT, -1)) / _SEGMENT
    )
    levels = levels[: count * _SEGMENT].reshape(count, -1).mean(axis=1)
    is_high = (segments / levels[:, None].astype(np.float32)).min(axis=0) > _STEADY * allowed
    if not is_high.any():
        return
    for (bins,) in ndimage.find_objects(ndimage.label(ndimage.binary_dilation(is_high))[0]):
        noise = np.outer(levels, shape[bins])
        excess = segments[:, bins] - noise
        least = np.convolve(powers[:, bins].sum(axis=1), np.full(4, 1 / 4), "valid").min()
        if least - noise.min(axis=0).sum() >= _DIP * np.median(excess.sum(axis=1)):
            yield bins, np.median(excess, axis=0).clip(0)
