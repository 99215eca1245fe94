"""Turns (channels, time) round, for files and sockets that interleave their channels."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from renyiflow.numerics.threads import run_jobs

_TILE, _TILE_COLUMNS, _PADDING = 1 << 15, 256, 16
_TOGETHER = 8  # tiles that are worth a thread


def row_major(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """`np.ascontiguousarray`, for an array that may be stored by columns.

    Columns that lie a power of two apart share a few cache lines, which makes NumPy's own copy up
    to ten times slower. So they cross in tiles, through a buffer whose rows are padded.
    """
    if array.flags.c_contiguous or array.squeeze().ndim != 2:
        return np.ascontiguousarray(array, dtype)
    if array.ndim > 2:
        return row_major(array.squeeze(), dtype).reshape(array.shape)
    height, width = array.shape
    if min(height, width) < _PADDING or abs(array.strides[1]) <= abs(array.strides[0]):
        return np.ascontiguousarray(array, dtype)
    across = min(width, _TILE_COLUMNS)
    down = min(height, _TILE // across)
    out = np.empty(array.shape, dtype or array.dtype)

    def cross(corners: list[tuple[int, int]]) -> None:
        buffer = np.empty((across, down + _PADDING), out.dtype).T
        for top, left in corners:
            tile = slice(top, top + down), slice(left, left + across)
            rows, columns = out[tile].shape
            buffer[:rows, :columns] = array[tile]
            out[tile] = buffer[:rows, :columns]

    corners = list(itertools.product(range(0, height, down), range(0, width, across)))
    run_jobs(cross, [corners[at : at + _TOGETHER] for at in range(0, len(corners), _TOGETHER)])
    return out
