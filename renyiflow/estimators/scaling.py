"""Brings each channel to zero mean and unit variance, with the entropy estimator's own tracker."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from renyiflow import rules
from renyiflow.errors import CheckpointError, require_positive
from renyiflow.estimators.compiler import kernel
from renyiflow.estimators.recipe import DEFAULT_FORGETTING, Recipe, Scale
from renyiflow.estimators.samples import Array, as_samples, axes_of, check_same_stream, fits_float32
from renyiflow.estimators.stages import load_tracker, save_tracker
from renyiflow.estimators.threads import run_by_rows
from renyiflow.rules import Settings


@kernel
def _scale_in_place(samples: Array, steps: Array, trackers: Array, settings: Settings) -> None:
    """`samples` is (channels, time, axes)."""
    is_iq = samples.shape[2] == 2
    for row in range(len(samples)):
        tracker = load_tracker(trackers[row])
        for index in range(samples.shape[1]):
            x = np.float64(samples[row, index, 0])
            y = np.float64(samples[row, index, 1]) if is_iq else 0.0
            if not rules.is_valid(x, y):
                samples[row, index, 0] = np.nan
                continue
            tracker = rules.track(tracker, x, y, settings)
            gain = rules.gain(tracker, settings)
            samples[row, index, 0] = (x - tracker.mean_x) * gain
            if is_iq:
                samples[row, index, 1] = (y - tracker.mean_y) * gain
            steps[row, index] = rules.scaled_step(tracker, gain)
        save_tracker(tracker, trackers[row])


class RunningScale:
    """(x − mean) / deviation, both tracked with the forgetting factor λ.

    For I/Q the variance is that of the complex value, as `np.var` gives it: a half on each axis.
    A channel reads 0 until it has varied. Invalid samples come out as NaN and move nothing.
    """

    def __init__(self, forgetting: float = DEFAULT_FORGETTING) -> None:
        self._recipe = Recipe(Scale.GUARDED, require_positive("forgetting", forgetting, most=0.5))
        self._axes, self._trackers = 0, self._recipe.fresh_trackers(0)

    def update(self, x: ArrayLike) -> tuple[Array, Array]:
        """The scaled samples, and the quantiser's step at each in the same units."""
        samples = as_samples(x)
        real = np.dtype(np.float32 if fits_float32(samples.dtype) else np.float64)
        axes = axes_of(samples.dtype)
        scaled = np.empty(
            samples.shape, np.promote_types(real, np.complex64) if axes == 2 else real
        )
        steps = np.zeros(samples.shape, np.float32)
        if not samples.size:
            return scaled, steps
        rows, out, out_steps = np.atleast_2d(samples, scaled, steps)
        if not self._axes:
            self._axes, self._trackers = axes, self._recipe.fresh_trackers(len(rows))
        check_same_stream(rows, (len(self._trackers), self._axes))
        settings, length = self._recipe.settings(axes), rows.shape[1]

        def work(some: slice) -> None:
            out[some] = rows[some]
            pairs = out[some].view(real).reshape(-1, length, axes)
            _scale_in_place(pairs, out_steps[some], self._trackers[some], settings)

        run_by_rows(work, *rows.shape)
        return scaled, steps

    def state(self) -> dict[str, Any]:
        return {"axes": self._axes, "trackers": self._trackers.copy()}

    def restore(self, state: dict[str, Any]) -> None:
        if state["trackers"].shape[1:] != self._trackers.shape[1:]:
            raise CheckpointError("the stored trackers are not a scaler's")
        self._axes, self._trackers = state["axes"], np.array(state["trackers"], float, order="C")
