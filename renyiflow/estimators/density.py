"""The recursive density: where the signal has recently been."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.errors import ParameterError, require_positive
from renyiflow.estimators.width import require_sigma
from renyiflow.numerics.grid.layout import for_fixed_kernel
from renyiflow.numerics.grid.store import Grid
from renyiflow.numerics.samples import (
    Array,
    as_points,
    as_samples,
    axes_of,
    check_same_stream,
    valid_mask,
)
from renyiflow.numerics.threads import TILE_SAMPLES, run_by_channel
from renyiflow.rules import DEFAULT_FORGETTING, peak

_MOST_GROWTH = 100.0  # in nats, of the weights between one rescaling and the next
_FORGOTTEN = 1e-12  # a page with less than this share of the weight is let go


class RunningDensity:
    """A Gaussian kernel density of about the last 1/λ samples, for each channel.

        f ← (1 − λ) f + λ κ(· − x), from f = κ(· − x₁)

    Taking a sample costs the same whatever λ is and however many points are read.
    NaN and infinite samples are skipped.

    Args:
        sigma: The kernel's deviation, in the samples' units.
        forgetting: λ.
    """

    def __init__(self, sigma: float, forgetting: float = DEFAULT_FORGETTING) -> None:
        self._sigma = require_sigma(sigma)
        self._forgetting = require_positive("forgetting", forgetting, 1e-15, 0.5)
        # Old samples are not faded one by one: each new one weighs more than the last instead.
        self._growth = -math.log1p(-self._forgetting)
        self._period = int(_MOST_GROWTH / self._growth)
        self._begin(0, 0)

    def _begin(self, channels: int, axes: int) -> None:
        self._shape = channels, axes
        self._grids = [Grid(for_fixed_kernel(axes, self._sigma)) for _ in range(channels)]
        self._seen, self._skipped = np.zeros((2, channels or 1), np.int64)

    @property
    def skipped(self) -> Array:
        """How many invalid samples each channel has had."""
        return np.array(self._skipped)

    def update(self, x: ArrayLike) -> None:
        """Take samples shaped (time,) or (channels, time)."""
        rows = np.atleast_2d(as_samples(x))
        if not rows.size:
            return
        if not self._grids:
            self._begin(len(rows), axes_of(rows.dtype))
        check_same_stream(rows, self._shape)

        def work(row: int) -> None:
            for start in range(0, rows.shape[1], TILE_SAMPLES):
                points = as_points(rows[row, start : start + TILE_SAMPLES])
                valid = valid_mask(points)
                self._skipped[row] += len(valid) - np.count_nonzero(valid)
                self._take(row, points.compress(valid, axis=1))

        run_by_channel(work, *rows.shape)

    def _take(self, row: int, points: Array) -> None:
        while points.size:
            seen, grid = int(self._seen[row]), self._grids[row]
            phase = seen % self._period
            if seen and not phase:
                fading = math.exp(-self._growth * self._period)
                grid.make_room(fading, _FORGOTTEN / fading)
            count = min(points.shape[1], self._period - phase)
            weights = self._forgetting * np.exp(self._growth * np.arange(phase, phase + count))
            weights[0] = weights[0] if seen else 1.0
            grid.add(np.ascontiguousarray(points[:, :count]), weights)
            self._seen[row] += count
            points = points[:, count:]

    def at(self, points: ArrayLike) -> Array:
        """The density at real points, or complex ones for I/Q, shaped (channels, *points.shape).

        It is zero on a channel that has had no valid sample.
        """
        where = as_points(as_samples(np.ravel(points)))
        if not valid_mask(where).all():
            raise ParameterError("the points at which to read a density must be finite")
        densities = np.zeros((len(self._seen), where.shape[1]))
        if self._grids and len(where) != self._shape[1]:
            raise ParameterError("the points must be complex if the samples are, and only then")
        for density, grid, seen in zip(densities, self._grids, self._seen, strict=False):
            total = math.exp(self._growth * ((seen - 1) % self._period))
            density[:] = grid.sums(where) * (peak(self._sigma**2, len(where)) / total)
        return densities.reshape(len(densities), *np.shape(points))

    def parameters(self) -> dict[str, Any]:
        """The settings that decide the output."""
        return {"sigma": self._sigma, "forgetting": self._forgetting}

    def state(self) -> dict[str, Any]:
        """A copy of all that is remembered, as plain arrays."""
        counts = {"seen": self._seen.copy(), "skipped": self._skipped.copy()}
        return {"axes": self._shape[1], "grids": [grid.state() for grid in self._grids]} | counts

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the `state()` of an estimator with the same parameters."""
        self._begin(len(state["grids"]), state["axes"])
        self._seen[:], self._skipped[:] = state["seen"], state["skipped"]
        for grid, saved in zip(self._grids, state["grids"], strict=True):
            grid.restore(saved)
