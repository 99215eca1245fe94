"""Works out what a user's function did to a chunk's rows, so that their description stays true.

A function says nothing of itself, but its output shows which rows it picked and what gain it gave.
"""

import numpy as np

from renyiflow.devices import to_host
from renyiflow.flowgraphs.stream import Rows, Stream
from renyiflow.numerics.samples import Array, Samples

_PROBED_VALUES, _FEWEST_COLUMNS = 1 << 12, 16  # that are looked at
_TOLERANCE = 1e-3  # of a row's size, which allows for float16


def traced(stream: Stream, before: Samples, after: Samples) -> Stream:
    """The description of `after`, which a function made from `before`. Both are as long."""
    if after is before or not (stream.tells_rows_apart or stream.floors):
        return stream
    if (rows := _viewed_rows(before, after)) is not None:
        return stream.select(rows)
    every = max(before.shape[1] // max(_PROBED_VALUES // len(before), _FEWEST_COLUMNS), 1)
    ours, theirs = (_finite(to_host(each[:, ::every])) for each in (before, after))
    is_same_count = len(ours) == len(theirs)
    # Values come first, because a single column, or carriers, all have the same profile.
    if ours.size and (rows := _matched_rows(_as_reals(ours), _as_reals(theirs))) is not None:
        return stream.select(rows)
    if is_same_count and (gains := _gains(ours, theirs)) is not None:
        return _with_gains(stream, gains)
    if (rows := _matched_rows(_profiles(ours)[0], _profiles(theirs)[0], _TOLERANCE)) is not None:
        return _with_gains(stream.select(rows), _gains(ours[rows], theirs))
    return _with_gains(stream, None) if is_same_count else stream.mixed(len(after))


def _with_gains(stream: Stream, gains: Rows | None) -> Stream:
    if not stream.floors:
        return stream
    if gains is None:
        return stream.replace(floors=None)
    if np.isnan(gains).all():  # silence shows no gain, so earlier floors must go on serving
        return stream.replace(floors=())
    return stream.amplified(np.where(np.isnan(gains), np.nanmedian(gains), gains) ** 2)


def _viewed_rows(before: Samples, after: Samples) -> Rows | None:
    """The rows that a slice took, read from the addresses."""
    if not (isinstance(before, np.ndarray) and isinstance(after, np.ndarray)):
        return None
    if len(before) < 2 or not before.size or not before.strides[0]:
        return None
    if (after.dtype, after.strides[1]) != (before.dtype, before.strides[1]):
        return None
    offsets = after.ctypes.data - before.ctypes.data + after.strides[0] * np.arange(len(after))
    rows, remainders = np.divmod(offsets, before.strides[0])
    is_inside = rows.min(initial=0) >= 0 and rows.max(initial=0) < len(before)
    return rows if is_inside and not remainders.any() else None


def _finite(values: Array) -> Array:
    wide = values.astype(np.result_type(values.dtype, float))
    return np.where(np.abs(wide) < 1e100, wide, 0)


def _profiles(values: Array) -> tuple[Array, Rows]:
    """Each row's magnitudes at unit size, which no gain or phase changes; and that size."""
    magnitudes = np.abs(values)
    sizes = np.linalg.norm(magnitudes, axis=1)
    return magnitudes / np.where(sizes > 0, sizes, 1)[:, None], sizes


def _gains(before: Array, after: Array) -> Rows | None:
    """Row by row, if nothing but a gain, a phase or an offset lies between. NaN for silence."""
    for is_centred in False, True:
        origins = (each[:, :1] * is_centred for each in (before, after))
        (ours, was), (theirs, now) = (
            _profiles(each - origin) for each, origin in zip((before, after), origins, strict=True)
        )
        if np.linalg.norm(ours - theirs, axis=1).max() < _TOLERANCE:
            return np.asarray(now / np.where(was > 0, was, np.nan))
    return None


def _as_reals(values: Array) -> Array:
    return np.hstack([values.real, values.imag])


def _matched_rows(ours: Array, theirs: Array, tolerance: float = 0.0) -> Rows | None:
    """The row of ours that each of theirs equals, if there is exactly one."""
    # Rows are found by one number each, so that thousands of channels are quick to search.
    direction = np.cos(np.arange(ours.shape[1]) ** 2.0)
    keys, sought = ours @ direction, theirs @ direction
    order = np.argsort(keys)
    near = np.clip(np.searchsorted(keys[order], sought)[:, None] + np.arange(-2, 2), 0, None)
    candidates = order[np.minimum(near, len(order) - 1)]
    are_alike = np.linalg.norm(ours[candidates] - theirs[:, None], axis=2) <= tolerance
    rows = candidates[np.arange(len(theirs)), are_alike.argmax(axis=1)]
    is_unique = are_alike.any(axis=1).all() and (candidates == rows[:, None])[are_alike].all()
    return rows if is_unique else None
