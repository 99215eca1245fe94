"""The launch sequences of the channeliser and the frame statistics. The FFTs are cuFFT's."""

from typing import Any

import numpy as np

from renyiflow.devices import explaining_failure, load_cupy
from renyiflow.gpu import card, layout
from renyiflow.gpu.card import NARROW, WIDE, DeviceArray

_SUMS, _TILE = 6, 16
_ARGUMENTS = layout.Struct(
    "Arguments",
    {
        "channels groups size taps": "Index",  # rows, and each one's outputs or frames of `size`
        "input": "const char*",
        "output": "char*",
        "row_stride time_stride": "Index",  # in bytes
        "weights turns": "const Point*",
        "first_turn first_bin width": "Index",
        "lags": "const Index*",
        "sums": "double*",
    },
)
_packed = _ARGUMENTS.packed


def source(axes: int, is_wide: bool) -> str:
    return card.assemble(is_wide, _ARGUMENTS.declaration, ["monitoring.cu"], AXES=axes)


def _prepare(run: DeviceArray, dtype: np.dtype[Any]) -> tuple[card.Kernels, dict[str, Any]]:
    """The kernels for samples of this type, and the fields that describe them."""
    run = run if run.dtype == dtype else run.astype(dtype)
    axes = 2 if dtype.kind == "c" else 1
    kernels = card.kernels(load_cupy(), source, axes, dtype.itemsize == 8 * axes)
    row_stride, time_stride = run.strides
    return kernels, {
        "channels": len(run), "input": run, "row_stride": row_stride, "time_stride": time_stride,
    }  # fmt: skip


class Channelising:
    """The GPU's half of `dsp.filtering.FilterBank`."""

    def __init__(self, branches: Any, turns: Any, width: int, first_bin: int, dtype: Any) -> None:
        cupy = self._cupy = load_cupy()
        self._taps, self._phases = branches.shape
        self._width, self._first_bin = width, first_bin
        self._weights = cupy.asarray(np.ascontiguousarray(branches, np.finfo(dtype).dtype))
        self._turns = cupy.asarray(turns.astype(dtype))

    def apply(self, run: DeviceArray, start: int, out: DeviceArray) -> None:
        phases, is_iq = self._phases, run.dtype.kind == "c"
        groups = run.shape[1] // phases - self._taps + 1
        shape = {"groups": groups, "size": phases, "width": self._width}
        with explaining_failure():
            kernels, fields = _prepare(run, out.dtype if is_iq else self._weights.dtype)
            sums = self._cupy.empty((len(run), groups, phases), out.dtype)
            fields |= {"taps": self._taps, "weights": self._weights, "turns": self._turns}
            arguments = _packed(**fields, **shape, output=sums, first_turn=start % (2 * phases))
            kernels.by_piece("fold", groups * phases, arguments)
            spectra = self._cupy.fft.fft(sums)
        tiles = len(run) * -(-groups // _TILE) * -(-self._width // _TILE)
        arguments = _packed(
            **shape, input=spectra, output=out, row_stride=out.strides[0], first_bin=self._first_bin
        )
        kernels.launch("transpose", tiles, WIDE, arguments)


def sum_frames(run: DeviceArray, dtype: np.dtype[Any], frame: int, lags: Any) -> Any:
    """The sums of `detection.frames`, on the host: all that comes back."""
    cupy, frames = load_cupy(), run.shape[1] // frame
    with explaining_failure():
        kernels, fields = _prepare(run, dtype)
        unit = cupy.empty((len(run) * frames, frame), np.complex64)
        sums = cupy.empty((_SUMS, len(run), frames), np.float64)
        fields |= {"groups": frames, "size": frame, "sums": sums, "output": unit}
        fields |= {"lags": cupy.asarray(lags), "taps": len(lags) - frame // 2}
        kernels.launch("sum_frames", len(unit), NARROW, _packed(**fields))
        fields["input"] = cupy.fft.fft(unit)
        kernels.launch("sum_squared_powers", len(unit), NARROW, _packed(**fields))
    return sums.get()
