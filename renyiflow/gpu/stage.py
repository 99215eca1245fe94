"""A scaler or an estimator whose state stays on the card, and the launches that advance it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from renyiflow.devices import explaining_failure, load_cupy
from renyiflow.errors import DeviceError
from renyiflow.gpu import card, layout, placement, variants
from renyiflow.gpu.card import NARROW, DeviceArray
from renyiflow.gpu.feeding import Feeder
from renyiflow.gpu.variants import Variant
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import Array, fits_float32

_ROUNDS = 3  # of guessing in parallel, before wrong pieces are redone in order


class Stage:
    """Both kinds run in the same kernel, alone or one after the other.

    Args:
        records: A `layout.RECORD` for each channel.
        points: Shaped (channels, axes, `variant.row_length`).
        settings: Gives the rules' settings, for points of so many bytes.
        lead: The samples after which a state no longer matters.
        lags: The default estimator's table.
        references: A divergence's points, and the width and logarithm of each of their rows.
    """

    def __init__(
        self,
        variant: Variant,
        records: Array,
        points: Array,
        settings: Callable[[int], tuple[float, ...]],
        lead: float,
        lags: Array | None = None,
        references: tuple[Array, Array] | None = None,
    ) -> None:
        self._cupy = cupy = load_cupy()
        self._variant, self._settings, self._lead = variant, settings, lead
        self._feeder, self._scratch = Feeder(cupy), card.Buffers(cupy)
        self._card = cupy.cuda.runtime.getDevice()
        self._offered = records["seen"].astype(np.int64)  # what `seen` would be if all were valid
        self._in_step: tuple[Stage, int] | None = None
        with explaining_failure():
            self._records = cupy.asarray(records.view(np.float64))
            self._points = cupy.asarray(points)
            self._lags = 0 if lags is None else cupy.asarray(lags)
        self._references = references
        self._prepared_for: tuple[int, int, bool] | None = None

    @property
    def records(self) -> Array:
        return self._records.get().view(layout.RECORD.dtype)  # type: ignore[no-any-return]

    @property
    def points(self) -> Array:
        return self._points.get()  # type: ignore[no-any-return]

    @property
    def skipped(self) -> Array:
        """Since this stage was made."""
        return self._offered - self.records["seen"].astype(np.int64)

    def can_follow(self, scaler: "Stage") -> bool:
        """Whether one kernel can run a scaler and then this: their groups must be the same."""
        pairing = scaler, int(self._offered[0] - scaler._offered[0])
        if pairing != self._in_step and not self._variant.is_literal:
            apart = (self.records["seen"] - scaler.records["seen"]) % GROUP
            self._in_step = None if apart.any() else pairing
        return pairing == self._in_step

    def scale(self, samples: Any) -> DeviceArray:
        """The scaled samples, left on the device for whatever comes next."""
        with explaining_failure():
            arguments, variant, dtype = self._prepare([self], samples)
            scaled = self._cupy.empty(samples.shape, dtype)
            for times, batch in self._feeder.batches(samples, dtype):
                self._launch(
                    [self], variant, arguments, batch, range(len(times)), scaled[:, times.start :]
                )
            self._feeder.finish()
            return scaled

    def estimate(self, samples: Any, steps: Any, keep: range, scaler: "Stage | None" = None) -> Any:
        """Readings at the times in `keep`: on the device only if the samples are."""
        with explaining_failure():
            stages = [scaler, self] if scaler else [self]
            arguments, variant, dtype = self._prepare(stages, samples)
            channels, samples = len(samples), samples.reshape(-1, samples.shape[-1])
            if steps is not None:
                # What is the same along an axis crosses the bus once.
                steps = steps[tuple(slice(None if stride else 1) for stride in steps.strides)]
                steps = self._cupy.broadcast_to(
                    self._cupy.asarray(steps, np.float32), samples.shape
                )
                arguments["steps_row_stride"], arguments["steps_time_stride"] = steps.strides
            on_host, shape = isinstance(samples, np.ndarray), (channels, len(keep))
            entropies = np.empty(shape) if on_host else self._cupy.empty(shape, np.float32)
            done = 0
            for times, batch in self._feeder.batches(samples, dtype):
                first, stop = keep.start + done * keep.step, min(keep.stop, times.stop)
                kept = range(first - times.start, stop - times.start, keep.step)
                output = entropies[:, done : done + len(kept)]
                if on_host and kept:
                    output = self._feeder.readings_for(output)
                if steps is not None:
                    layout.fill(arguments, given_steps=steps[:, times.start :])
                self._launch(stages, variant, arguments, batch, kept, output)
                done += len(kept)
            self._feeder.finish()
            return entropies

    def _prepare(self, stages: list["Stage"], samples: Any) -> tuple[Any, Variant, np.dtype[Any]]:
        """The arguments that every batch shares, the kernel's form, and the type that it reads."""
        self._check_card(samples)
        is_wide = not fits_float32(samples.dtype) or any(s._points.itemsize == 8 for s in stages)
        # Small calls would spend most of their time on this.
        key = stages[0]._records.data.ptr, stages[0]._points.data.ptr, is_wide
        if self._prepared_for != key:
            self._prepared_for, self._prepared = key, self._pack(stages, is_wide)
        arguments, variant, dtype = self._prepared
        return np.frombuffer(bytearray(arguments), layout.ARGUMENTS.dtype), variant, dtype

    def _pack(self, stages: list["Stage"], is_wide: bool) -> tuple[bytes, Variant, np.dtype[Any]]:
        real = np.dtype(np.float64 if is_wide else np.float32)
        arguments = layout.ARGUMENTS.packed(lags=self._lags)
        if self._references:
            points, facts = self._references
            most = float(np.finfo(real.str).max)
            points = points.clip(-most, most).astype(real)
            # Held, because the arguments have only their addresses.
            self._on_card = points, facts = self._cupy.asarray(points), self._cupy.asarray(facts)
            layout.fill(
                arguments, references=points, reference_facts=facts, reference_rows=len(facts)
            )
        for stage, fields in zip(stages, arguments["stages"][0], strict=False):
            stage._points = stage._points.astype(real, copy=False)
            settings = stage._settings(real.itemsize)
            fields["settings"][: len(settings)] = settings
            fields["narrow_settings"] = fields["settings"].clip(max=np.finfo(np.float32).max)
            layout.fill(fields, records=stage._records, points=stage._points)
        variant = self._variant._replace(is_wide=is_wide, is_scaled=stages[0]._variant.is_scaled)
        dtype = np.dtype(real.char.upper()) if variant.axes == 2 else real
        return arguments.tobytes(), variant, dtype

    def _check_card(self, samples: Any) -> None:
        """Kernels are given bare addresses, which mean nothing on another card."""
        theirs = self._card if isinstance(samples, np.ndarray) else samples.device.id
        if not theirs == self._cupy.cuda.runtime.getDevice() == self._card:
            raise DeviceError(
                f"this stream began on GPU {self._card}, so its samples and CuPy's current device "
                "must stay there: choose the card with cupy.cuda.Device before the first call"
            )

    def _launch(
        self,
        stages: list["Stage"],
        variant: Variant,
        arguments: Any,
        batch: Any,
        kept: range,
        output: Any,
    ) -> None:
        channels, length = len(batch) // variant.dimensions, batch.shape[1]
        batch = batch if abs(batch.strides[1]) < 2**31 else batch.copy()
        layout.fill(arguments, input=batch, channels=channels, length=length, kept=len(kept))
        arguments["input_row_stride"], arguments["input_time_stride"] = batch.strides
        arguments["kept_stride"] = min(kept.step, length)
        if kept:
            arguments["first_kept"] = kept.start
            layout.fill(
                arguments, output=output, output_row_length=output.strides[0] // output.itemsize
            )
        lead = max(stage._lead for stage in stages)
        piece_length = placement.piece_length(self._cupy, channels, length, lead)
        pieces = -(-length // piece_length)
        kernels = card.kernels(self._cupy, variants.source, variant, pieces > 1)

        def launch(name: str, teams: int) -> None:
            kernels.launch(name, -(-teams * variant.team // NARROW), NARROW, arguments)

        if pieces == 1:
            launch("advance", channels)
        else:
            layout.fill(arguments, pieces=pieces, piece_length=piece_length, lead=lead)
            self._reserve(stages, arguments, pieces)
            for arguments["round"] in range(_ROUNDS):
                launch("guess", channels * pieces)
                launch("verify", channels * pieces)
            launch("mend", channels)
        for stage in stages:
            stage._offered += length

    def _reserve(self, stages: list["Stage"], arguments: Any, pieces: int) -> None:
        size = len(self._points) * pieces * layout.ATTEMPT.dtype.itemsize
        arguments["attempts"] = self._scratch.address("attempts", size)
        for stage, fields in zip(stages, arguments["stages"][0], strict=False):
            likes = {
                "began": stage._records,
                "ended": stage._records,
                "piece_points": stage._points,
            }
            for name, like in likes.items():
                fields[name] = stage._scratch.address(name, pieces * like.nbytes)
