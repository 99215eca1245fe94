"""Brings each channel to zero mean and unit variance, with the entropy estimator's own tracker."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from renyiflow import rules
from renyiflow.devices import Device, require_device, to_host
from renyiflow.errors import CheckpointError, require_positive
from renyiflow.estimators.forgetting.config import DEFAULT_FORGETTING, Config, Scale
from renyiflow.estimators.forgetting.stages import load_tracker, save_tracker
from renyiflow.gpu.placement import takes_gpu
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array, as_samples, axes_of, check_same_stream, fits_float32
from renyiflow.numerics.threads import run_by_rows
from renyiflow.rules import Settings

if TYPE_CHECKING:
    from renyiflow.gpu.launching import Scaling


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

    def __init__(self, forgetting: float = DEFAULT_FORGETTING, device: Device = "cpu") -> None:
        self._config = Config(Scale.GUARDED, require_positive("forgetting", forgetting, most=0.5))
        self._device = require_device(device)
        self._axes, self._trackers = 0, self._config.fresh_trackers(0)
        self._has_begun = False
        self._gpu: Scaling | None = None

    def update(self, x: ArrayLike) -> tuple[Array, Array]:
        """Scaled (channels, time) samples, and the quantiser's step at each in the same units.

        Both are left on the GPU if the work is done there.
        """
        rows = as_samples(x, may_stay_on_gpu=self._device != "cpu")
        axes = axes_of(rows.dtype)
        real = np.dtype(np.float32 if fits_float32(rows.dtype) else np.float64)
        dtype = np.promote_types(real, np.complex64) if axes == 2 else real
        if not rows.size:
            return np.empty(rows.shape, dtype), np.empty(rows.shape, np.float32)
        if not self._has_begun:
            self._begin(rows)
        check_same_stream(rows, (len(self._trackers), self._axes))
        if self._gpu:
            return self._gpu.advance(rows, dtype)
        rows, settings = to_host(rows), self._config.settings(axes)
        scaled, steps = np.empty(rows.shape, dtype), np.zeros(rows.shape, np.float32)

        def work(some: slice) -> None:
            scaled[some] = rows[some]
            pairs = scaled[some].view(real).reshape(-1, rows.shape[1], axes)
            _scale_in_place(pairs, steps[some], self._trackers[some], settings)

        run_by_rows(work, *rows.shape)
        return scaled, steps

    def _begin(self, rows: Array) -> None:
        if not self._axes:
            self._axes, self._trackers = axes_of(rows.dtype), self._config.fresh_trackers(len(rows))
        if takes_gpu(self._device, rows, is_serial=True):
            from renyiflow.gpu.launching import Scaling

            self._gpu = Scaling(self._config.settings(self._axes), {"trackers": self._trackers})
        self._has_begun = True

    def state(self) -> dict[str, Any]:
        trackers = self._gpu.state["trackers"].get() if self._gpu else self._trackers.copy()
        return {"axes": self._axes, "trackers": trackers}

    def restore(self, state: dict[str, Any]) -> None:
        if state["trackers"].shape[1:] != self._trackers.shape[1:]:
            raise CheckpointError("the stored trackers are not a scaler's")
        self._axes, self._trackers = state["axes"], np.array(state["trackers"], float, order="C")
        self._has_begun, self._gpu = False, None
