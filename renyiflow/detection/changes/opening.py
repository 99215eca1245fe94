"""Finds the channels whose first baseline, which nobody vouched for, may have held a change."""

import warnings

import numpy as np

from renyiflow.numerics.samples import Array

TRUSTED = 256  # samples at the very start, against which the rest of such a baseline is tested
FEWEST_LATER = 896  # samples, to show what is usual
_BLOCK = 64  # samples
_WIDER = 4.0
_SLIGHT = 0.1  # of the later deviation, below which a block counts as constant


def suspects(opening: Array, later: Array) -> Array:
    """The rows whose mean or spread moved much further and faster in the opening than it has since.

    What recurs, such as a heartbeat, and what wanders, is in the later samples too.
    """
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of blocks of NaN
        floor = _SLIGHT * np.nanstd(later, axis=1, keepdims=True, dtype=float) + 1e-300
        is_wider = _movements(opening, floor) > _WIDER * _movements(later, floor)
    return np.flatnonzero(is_wider.all(axis=0).any(axis=0))


def _movements(samples: Array, floor: Array) -> Array:
    """The range and the greatest step, of each row's blocks, in mean and in level."""
    blocks = samples[:, : samples.shape[1] // _BLOCK * _BLOCK].reshape(len(samples), -1, _BLOCK)
    levels = np.log(blocks.std(axis=2, dtype=float) + floor)
    moments = np.array([blocks.mean(axis=2, dtype=float), levels])
    steps = np.abs(moments[..., 2:] - moments[..., :-2])  # across the block that a change falls in
    ranges = np.nanmax(moments, axis=2) - np.nanmin(moments, axis=2)
    return np.array([ranges, np.nanmax(steps, axis=2)])
