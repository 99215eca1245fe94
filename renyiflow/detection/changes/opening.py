"""Finds the channels whose first baseline, which nobody vouched for, may have held a change."""

import numpy as np

from renyiflow.detection.changes.baseline import moments
from renyiflow.numerics.samples import Array

TRUSTED = 256  # samples at the very start, against which the rest of such a baseline is tested
START_UP = 672  # samples, within which a change for good is only the sensor starting
FEWEST = 2944  # samples in all, to show what recurs
_BLOCK = 64  # samples
_EDGES = 6  # the steps that one change can make: three at each of its ends
_SHARPER = 4.0
_SLIGHT = 0.1  # of the usual deviation, below which a block counts as constant


def suspects(samples: Array, opening: int) -> Array:
    """The rows that stepped within the opening, in mean or level, as they did at no other time.

    What recurs, such as a heartbeat, and what wanders, makes many steps of a like size.
    """
    blocks = samples[:, : samples.shape[1] // _BLOCK * _BLOCK].reshape(len(samples), -1, _BLOCK)
    (means, deviations), is_whole = moments(blocks), np.isfinite(blocks).mean(axis=2) > 0.5
    levels = np.log(deviations + _SLIGHT * deviations.mean(axis=1, keepdims=True) + 1e-300)
    both = np.array([means, levels])
    is_known = is_whole[:, 2:] & is_whole[:, :-2]
    steps = np.abs(both[..., 2:] - both[..., :-2]) * is_known  # across the block that an end is in
    usual = np.sort(steps, axis=2)[..., -1 - _EDGES]
    is_sharp = (steps[..., : opening // _BLOCK].max(axis=2) > _SHARPER * usual).any(axis=0)
    return np.flatnonzero(is_sharp & (is_whole.sum(axis=1) * _BLOCK >= min(FEWEST, blocks[0].size)))
