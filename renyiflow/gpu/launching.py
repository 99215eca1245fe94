"""The launch sequences of the forgetting recursion and the scaler. State stays on the device."""

from typing import Any

import numpy as np

from renyiflow.devices import explaining_memory, load_cupy
from renyiflow.errors import DeviceError
from renyiflow.gpu import card, layout
from renyiflow.gpu.card import SEGMENT, WIDE, DeviceArray
from renyiflow.gpu.feeding import Feeder
from renyiflow.rules import Settings, Update


class _Sequence:
    def __init__(self, settings: Settings, state: dict[str, Any]) -> None:
        self._cupy = load_cupy()
        self._axes = round(1 / settings.per_axis)
        self._arguments = np.zeros(1, layout.DTYPE)
        self._arguments["settings"] = settings
        self._feeder, self._card = Feeder(self._cupy), self._cupy.cuda.runtime.getDevice()
        with explaining_memory():
            self.state = {name: self._cupy.asarray(array) for name, array in state.items()}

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


class Forgetting(_Sequence):
    """`state` has the arrays of `estimators.forgetting.config.State`."""

    def __init__(
        self,
        settings: Settings,
        state: dict[str, Any],
        gap: int,
        is_tracked: bool,
        is_guarded: bool,
    ) -> None:
        super().__init__(settings, state)
        self._span = state["history"].shape[2]
        self._is_tracked, self._is_guarded = is_tracked, is_guarded
        self._arguments[["gap", "window"]] = gap, self._span - gap
        self._arguments[["is_tracked", "is_guarded"]] = is_tracked, is_guarded
        self._scratch = card.Buffers(self._cupy)
        self._flags = self._cupy.zeros(len(state["seen"]), np.int32)
        self._kernels(state["history"].itemsize == 8)  # a missing compiler shows now

    def advance(self, samples: Any, is_wide: bool, steps: Any, keep: range) -> Any:
        """Entropies at the times in `keep`: on the device only if the samples are."""
        with explaining_memory():
            self._check_card(samples)
            if is_wide and self.state["history"].itemsize == 4:
                self.state["history"] = self.state["history"].astype(np.float64)
            self._point_at(self.state | {"flags": self._flags})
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
                self._launch(len(samples), len(times), len(kept))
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

        channels, point = len(self._flags), self.state["history"].itemsize
        samples, segments = channels * len(times), channels * -(-len(times) // SEGMENT)
        sizes = {
            "points": point * self._axes * (samples + channels * self._span),
            "steps": 4 * samples * (steps is not None),
            "variances": 8 * samples * self._is_tracked,
            "weights": 8 * samples * self._is_guarded,
            "updates": 8 * len(Update._fields) * segments,
            "starts": 8 * segments,
            "values": 8 * samples,
            **dict.fromkeys(["sums", "ranks"], 4 * samples),
            **dict.fromkeys(["counts", "earlier", "before"], 8 * channels),
        }
        for name, size in sizes.items():
            arguments[name] = self._scratch.address(name, size)

    def _launch(self, channels: int, length: int, kept: int) -> None:
        kernels, arguments = self._kernels(self.state["history"].itemsize == 8), self._arguments
        run = SEGMENT // WIDE
        self._flags.fill(0)
        kernels.by_piece("load", self._span + length, 1, arguments)
        kernels.launch("pack", channels, WIDE, arguments)
        if self._is_tracked:
            kernels.by_row("track", arguments)
        kernels.by_piece("sum_windows", length, 1, arguments)
        kernels.by_piece("reduce_segments", length, run, arguments)
        kernels.by_row("link_segments", arguments)
        kernels.by_piece("redo_segments", length, run, arguments)
        if not self._is_guarded:
            kernels.by_row("repair", arguments)
        if kept:
            kernels.by_piece("report", kept, run, arguments)


class Scaling(_Sequence):
    """`state` has the trackers."""

    def advance(self, samples: Any, dtype: np.dtype[Any]) -> tuple[DeviceArray, DeviceArray]:
        """The scaled samples and their steps, left on the device for whatever comes next."""
        with explaining_memory():
            self._check_card(samples)
            kernels = self._kernels(dtype.itemsize == 8 * self._axes)
            scaled, steps = (self._cupy.empty(samples.shape, each) for each in (dtype, np.float32))
            self._point_at(self.state)
            self._arguments["output_row_length"] = samples.shape[1]
            for times in self._feeder.batches(samples, self._arguments):
                self._point_at(
                    {"output": scaled[:, times.start :], "output_steps": steps[:, times.start :]}
                )
                kernels.by_row("scale", self._arguments)
            return scaled, steps
