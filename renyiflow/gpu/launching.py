"""The launch sequences of the forgetting recursion and the scaler. State stays on the device."""

from typing import Any

import numpy as np

from renyiflow.devices import explaining_memory, load_cupy
from renyiflow.errors import DeviceError
from renyiflow.gpu import card, layout
from renyiflow.gpu.card import NARROW, SEGMENT, WIDE, DeviceArray
from renyiflow.gpu.feeding import Feeder
from renyiflow.numerics import group_rules
from renyiflow.rules import Settings


class _Sequence:
    def __init__(self, axes: int, state: dict[str, Any]) -> None:
        self._cupy = load_cupy()
        self._axes = axes
        self._arguments = np.zeros(1, layout.DTYPE)
        self._feeder, self._card = Feeder(self._cupy), self._cupy.cuda.runtime.getDevice()
        with explaining_memory():
            self.state = {name: self._cupy.asarray(array) for name, array in state.items()}

    def export(self) -> dict[str, Any]:
        return {name: array.get() for name, array in self.state.items()}

    def _widen(self, name: str, is_wide: bool) -> None:
        if is_wide and self.state[name].itemsize == 4:
            self.state[name] = self.state[name].astype(np.float64)

    def _check_card(self, samples: Any) -> None:
        """Kernels are given bare addresses, which mean nothing on another card."""
        theirs = self._card if isinstance(samples, np.ndarray) else samples.device.id
        if not theirs == self._cupy.cuda.runtime.getDevice() == self._card:
            raise DeviceError(
                f"this stream began on GPU {self._card}, so its samples and CuPy's current device "
                "must stay there: choose the card with cupy.cuda.Device before the first call"
            )

    def _kernels(self, is_wide: bool) -> card.Kernels:
        return card.kernels(self._cupy, self._axes, is_wide)

    def _point_at(self, arrays: dict[str, DeviceArray]) -> None:
        for name, array in arrays.items():
            self._arguments[name] = array.data.ptr


class Estimating(_Sequence):
    def __init__(self, axes: int, state: dict[str, Any]) -> None:
        super().__init__(axes, state)
        self._kernels(state["history"].itemsize == 8)  # a missing compiler shows now

    def _launch(self, kernels: card.Kernels, channels: int, length: int, kept: int) -> None:
        raise NotImplementedError

    def advance(self, samples: Any, is_wide: bool, steps: Any, keep: range) -> Any:
        """Entropies at the times in `keep`: on the device only if the samples are."""
        with explaining_memory():
            self._check_card(samples)
            self._widen("history", is_wide)
            self._point_at(self.state)
            kernels = self._kernels(self.state["history"].itemsize == 8)
            if steps is not None:
                # What is the same along an axis crosses the bus once.
                steps = steps[tuple(slice(None if stride else 1) for stride in steps.strides)]
                steps = self._cupy.broadcast_to(
                    self._cupy.asarray(steps, np.float32), samples.shape
                )
            on_host, shape = isinstance(samples, np.ndarray), (len(samples), len(keep))
            entropies = np.empty(shape) if on_host else self._cupy.empty(shape, np.float32)
            done = 0
            for times in self._feeder.batches(samples, self._arguments):
                kept = range(keep.start + done * keep.step, min(keep.stop, times.stop), keep.step)
                output = entropies[:, done : done + len(kept)]
                if on_host and kept:
                    output = self._feeder.readings_for(output)
                self._describe(times, kept, output, steps)
                self._launch(kernels, len(samples), len(times), len(kept))
                done += len(kept)
            self._feeder.finish()
            return entropies

    def _describe(self, times: range, kept: range, output: Any, steps: DeviceArray | None) -> None:
        arguments = self._arguments
        arguments[["first_kept", "kept_stride", "kept"]] = (
            kept.start - times.start,
            kept.step,
            len(kept),
        )
        if kept:
            arguments["output"], arguments["output_row_length"] = (
                output.data.ptr,
                output.strides[0] // 4,
            )
        arguments["given_steps"] = 0 if steps is None else steps[:, times.start :].data.ptr
        if steps is not None:
            arguments["steps_row_stride"], arguments["steps_time_stride"] = steps.strides


class Guarded(Estimating):
    """`state` has the arrays of `estimators.forgetting.memory.Memory`, with a full history."""

    def __init__(
        self, state: dict[str, Any], lags: Any, slots: int, thinning: int, cycle: int
    ) -> None:
        super().__init__(state["history"].shape[1], state)
        self._lags = self._cupy.asarray(lags)
        self._point_at({"lags": self._lags})
        self._arguments[["window", "cycle"]] = lags.shape[1], cycle
        self._arguments[["slot_count", "thinning"]] = slots, thinning

    def set(self, settings: group_rules.Settings) -> None:
        self._arguments["group_settings"] = settings

    def _launch(self, kernels: card.Kernels, channels: int, length: int, kept: int) -> None:
        kernels.launch("advance", channels, NARROW, self._arguments)


class Literal(Estimating):
    """`state` has the arrays of `estimators.forgetting.literal.config.Memory`."""

    def __init__(self, state: dict[str, Any], settings: Settings, is_tracked: bool) -> None:
        channels, axes, self._window = state["history"].shape
        super().__init__(axes, state)
        self._is_tracked, self._scratch = is_tracked, card.Buffers(self._cupy)
        self._flags = self._cupy.zeros(channels, np.int32)
        self._point_at({"flags": self._flags})
        self._arguments["settings"] = settings
        self._arguments[["window", "is_tracked"]] = self._window, is_tracked

    def _reserve(self, channels: int, length: int) -> None:
        point = self.state["history"].itemsize
        samples, segments = channels * length, channels * -(-length // SEGMENT)
        sizes = {
            "points": point * self._axes * (samples + channels * self._window),
            "kernel_variances": 8 * samples * self._is_tracked,
            "updates": 16 * segments,
            "starts": 8 * segments,
            "values": 8 * samples,
            **dict.fromkeys(["sums", "ranks"], 4 * samples),
            **dict.fromkeys(["counts", "earlier", "before"], 8 * channels),
        }
        for name, size in sizes.items():
            self._arguments[name] = self._scratch.address(name, size)

    def _launch(self, kernels: card.Kernels, channels: int, length: int, kept: int) -> None:
        arguments, run = self._arguments, SEGMENT // WIDE
        self._reserve(channels, length)
        self._flags.fill(0)
        kernels.by_piece("load", self._window + length, 1, arguments)
        kernels.launch("pack", channels, WIDE, arguments)
        if self._is_tracked:
            kernels.by_row("track", arguments)
        kernels.by_piece("sum_windows", length, 1, arguments)
        kernels.by_piece("reduce_segments", length, run, arguments)
        kernels.by_row("link_segments", arguments)
        kernels.by_piece("redo_segments", length, run, arguments)
        kernels.by_row("repair", arguments)
        if kept:
            kernels.by_piece("report", kept, run, arguments)


class Scaling(_Sequence):
    """`state` has the arrays of `dsp.scaling.RunningScale`."""

    def advance(
        self, samples: Any, dtype: np.dtype[Any], settings: group_rules.Settings
    ) -> DeviceArray:
        """The scaled samples, left on the device for whatever comes next."""
        with explaining_memory():
            self._check_card(samples)
            self._widen("held", is_wide := dtype.itemsize == 8 * self._axes)
            scaled = self._cupy.empty(samples.shape, dtype)
            self._point_at(self.state)
            self._arguments["output_row_length"] = samples.shape[1]
            self._arguments["group_settings"] = settings
            for times in self._feeder.batches(samples, self._arguments):
                self._point_at({"output": scaled[:, times.start :]})
                self._kernels(is_wide).launch("scale", len(samples), NARROW, self._arguments)
            self._feeder.finish()
            return scaled
