"""The samples that a stream is compared with, in the form that the kernels read."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.errors import ParameterError
from renyiflow.estimators.batch import log_overlap
from renyiflow.estimators.width import DIVERGENCE_SIGMAS, FINEST, choose_sigma
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import (
    Array,
    as_points,
    as_samples,
    axes_of,
    valid_mask,
    warn_if_transposed,
)

SIZES = {1: 1024, 2: 4096}  # the points that stand for a reference, by its axes


class Reference:
    """A row for each channel, or one for them all.

    Attributes:
        points: Shaped (rows, axes, size + 32), in order of their first axis, so that evenly spaced
            ones are a stratified sample. The last 32 repeat the first.
        widths: Of each row's kernel.
        logs: The logarithm of each row's mean kernel value, as a share of the peak.
    """

    def __init__(self, samples: ArrayLike, sigma: float | None) -> None:
        rows = np.atleast_2d(as_samples(samples))
        warn_if_transposed(rows)
        self.axes = axes_of(rows.dtype)
        size, share = SIZES[self.axes], sigma or DIVERGENCE_SIGMAS[self.axes]
        self.points = np.empty((len(rows), self.axes, size + GROUP))
        self.widths, self.logs = np.empty((2, len(rows)))
        for number, row in enumerate(rows):
            points = as_points(np.sort(row))
            points = points[:, valid_mask(points)]
            if not points.size:
                raise ParameterError(f"channel {number} of the reference has no valid sample")
            width = choose_sigma(points, share=share) or max(FINEST * np.abs(points).max(), 1e-30)
            points = points[:, (2 * np.arange(size) + 1) * points.shape[1] // (2 * size)]
            self.points[number] = np.hstack([points, points[:, :GROUP]])
            self.widths[number] = width
            self.logs[number] = log_overlap(np.ascontiguousarray(points), width)
        self._narrow: Array | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.points.data).hexdigest()[:12]

    def of(self, rows: slice, real: np.dtype[np.floating]) -> tuple[Array, Array, Array]:
        """Some channels' points, of this type, with their widths and logarithms."""
        rows = rows if len(self.points) > 1 else slice(None)
        if real == np.float32 and self._narrow is None:
            most = np.finfo(real).max
            self._narrow = self.points.clip(-most, most).astype(real)
        points = self.points if self._narrow is None or real != np.float32 else self._narrow
        return points[rows], self.widths[rows], self.logs[rows]
