"""Brings each channel to zero mean and unit variance, with the entropy estimator's own tracker."""

import functools
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import Device, require_device, to_host
from renyiflow.errors import require_positive
from renyiflow.gpu import layout
from renyiflow.gpu.placement import Work, takes_gpu
from renyiflow.gpu.stage import Stage
from renyiflow.gpu.variants import Variant
from renyiflow.numerics import group_rules, groups, lanes, simd
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.group_rules import Scale
from renyiflow.numerics.lanes import GROUP
from renyiflow.numerics.samples import (
    Array,
    as_samples,
    axes_of,
    check_same_stream,
    fits_float32,
    interleaved,
)
from renyiflow.numerics.threads import run_by_rows
from renyiflow.rules import DEFAULT_FORGETTING
from renyiflow.state import State, fill_by_name

_NANOSECONDS = 1.5  # of a CPU core, for each sample


@functools.cache
def _kernel_for(axes: int) -> Callable[..., None]:
    def scale_rows(
        parts: Array, out: Array, state: tuple[Array, ...], numbers: tuple[float, ...]
    ) -> None:
        """`parts` and `out` are (channels, time · axes)."""
        (held, filled, scales), settings = state, groups.with_axes(numbers, axes, axes)
        length = parts.shape[1] // axes
        for row in range(len(parts)):
            scale, at, target = groups.load_scale(scales[row]), 0, out[row]
            while at < length:
                gain = group_rules.scaler_gain(scale, settings)
                if not filled[row] and at + GROUP <= length:
                    x, y = groups.read_group(parts[row], at, axes)
                    if groups.are_valid(x, y):
                        new_x = lanes.centred(x, scale.mean_x) * gain
                        new_y = lanes.centred(y, scale.mean_y) * gain
                        if axes == 2:
                            simd.store(target, 2 * at, lanes.first_pairs(new_x, new_y))
                            simd.store(target, 2 * at + GROUP, lanes.last_pairs(new_x, new_y))
                        else:
                            simd.store(target, at, new_x)
                        scale, at = group_rules.track(scale, x, y, True, settings), at + GROUP
                        continue
                some, real = parts[row : row + 1], out.dtype.type
                stop, filled[row] = groups.fill(some, at, axes, held[row], filled[row], GROUP)
                for index in range(axes * at, axes * stop):
                    mean = scale.mean_y if index % axes else scale.mean_x
                    centred = some[0, index] - real(mean) - real(mean - real(mean))
                    is_valid = groups.is_valid_at(some, index // axes, axes)
                    target[index] = centred * real(gain) if is_valid else np.nan
                if filled[row] == GROUP:
                    x, y = groups.stored_group(held[row], 0, 0, axes)
                    scale, filled[row] = group_rules.track(scale, x, y, True, settings), 0
                at = stop
            groups.save(scale, scales[row])

    scale_rows.__qualname__ = f"scale_rows_{axes}"
    return kernel(scale_rows)


class RunningScale:
    """(x − mean) / deviation, both tracked with the forgetting factor λ.

    They are renewed after every 32 valid samples, so a channel reads 0 until the end of the first
    32 in which it varies. For I/Q the variance is that of the complex value, as `np.var` gives it:
    a half on each axis. Invalid samples come out as NaN and move nothing.
    """

    def __init__(self, forgetting: float = DEFAULT_FORGETTING, device: Device = "cpu") -> None:
        self._forgetting = require_positive("forgetting", forgetting, most=0.5)
        self._device = require_device(device)
        self._arrays: dict[str, Array] = {}
        self._has_begun = False
        self._gpu: Stage | None = None

    def update(self, x: ArrayLike) -> Array:
        """Scale (channels, time) samples. Work done on the GPU leaves its result there."""
        rows = as_samples(x, may_stay_on_gpu=self._device != "cpu")
        axes, real = axes_of(rows.dtype), np.dtype("f4" if fits_float32(rows.dtype) else "f8")
        if not rows.size:
            return np.empty(rows.shape, real.char.upper() if axes == 2 else real)
        if stage := self.stage_for(rows):
            return stage.scale(rows)  # type: ignore[no-any-return]
        arrays = self._arrays
        real = np.promote_types(real, arrays["held"].dtype)
        arrays["held"] = arrays["held"].astype(real, copy=False)
        settings = groups.settings_for(self._forgetting, axes, real.itemsize)
        rows, scaled = to_host(rows), np.empty(rows.shape, real.char.upper() if axes == 2 else real)

        def work(some: slice) -> None:
            parts = interleaved(rows[some], axes, real)
            state = tuple(array[some] for array in arrays.values())
            _kernel_for(axes)(parts, scaled[some].view(real), state, tuple(settings))

        run_by_rows(work, *rows.shape)
        return scaled

    def stage_for(self, rows: Array) -> Stage | None:
        """This scaler on the GPU, if that is where a stream of such rows runs."""
        axes, lead = axes_of(rows.dtype), groups.lead_for(self._forgetting, groups.MEMORIES_ON_GPU)
        arrays = self._arrays = self._arrays or _fresh(len(rows), axes, np.dtype(np.float32))
        check_same_stream(rows, arrays["held"].shape)
        if not self._has_begun and takes_gpu(self._device, rows, Work(_NANOSECONDS, lead)):
            records = np.zeros(len(rows), layout.RECORD.dtype)
            records["seen"], records["scale"][:, 0] = arrays["filled"], arrays["scales"]
            settings = functools.partial(groups.settings_for, self._forgetting, axes)
            self._gpu = Stage(
                Variant(axes, is_scaled=True), records, arrays["held"], settings, lead
            )
        self._has_begun = True
        return self._gpu

    def state(self) -> State:
        arrays = self._arrays
        if self._gpu:
            records = self._gpu.records
            filled = records["seen"].astype(np.int64) % GROUP
            arrays = {"held": self._gpu.points, "filled": filled, "scales": records["scale"][:, 0]}
        return {name: array.copy() for name, array in _by_name(arrays).items()}

    def restore(self, state: State) -> None:
        self._arrays, self._has_begun, self._gpu = {}, False, None
        if state:
            held = state["held"]
            real = np.dtype("f8" if held.itemsize == 8 else "f4")
            self._arrays = _fresh(len(held), min(held.shape[1], 2), real)
            fill_by_name("scaler", _by_name(self._arrays), state)
            self._arrays["filled"] %= GROUP
            most = 1 / groups.settings_for(self._forgetting, 1, 8).group_weight
            _by_name(self._arrays)["groups"].clip(0, most, out=_by_name(self._arrays)["groups"])


def _fresh(channels: int, axes: int, real: np.dtype[np.floating]) -> dict[str, Array]:
    return {
        "held": np.zeros((channels, axes, GROUP), real),  # the group that is being filled
        "filled": np.zeros(channels, np.int64),
        "scales": groups.fresh_records(Scale, channels),
    }


def _by_name(arrays: dict[str, Array]) -> dict[str, Array]:
    if not arrays:
        return {}
    return {name: arrays[name] for name in ("held", "filled")} | groups.by_name(
        Scale, arrays["scales"]
    )
