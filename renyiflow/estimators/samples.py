"""What counts as samples, and how they are laid out for the kernels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from renyiflow.devices import as_cupy, is_on_gpu, to_host
from renyiflow.errors import ParameterError
from renyiflow.rules import LARGEST_SAMPLE

Array = NDArray[Any]

MAX_CHANNELS = 2**20


def as_samples(values: ArrayLike, *, may_stay_on_gpu: bool = False) -> Array:
    """Check that `values` are numbers, shaped (time,) or (channels, time)."""
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    try:
        stays = may_stay_on_gpu and is_on_gpu(values)
        samples: Array = as_cupy(values) if stays else np.asarray(to_host(values))
    except ValueError as error:
        raise ParameterError(f"samples must form a rectangular array: {error}") from None
    if samples.dtype.kind not in "biufc":
        raise ParameterError(f"samples must be real, complex or integer, not {samples.dtype}")
    check_shape(samples.shape)
    return samples


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (1, 2):
        raise ParameterError(f"samples must be shaped (time,) or (channels, time), not {shape}")
    if len(shape) == 2 and not 1 <= shape[0] <= MAX_CHANNELS:
        raise ParameterError(
            f"samples are (channels, time), with 1 to {MAX_CHANNELS:,} channels; got {shape}"
        )


def axes_of(dtype: np.dtype[Any]) -> int:
    """A complex sample is a point in two dimensions."""
    return 2 if dtype.kind == "c" else 1


def fits_float32(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize <= {"c": 8, "f": 4}.get(dtype.kind, 2)


def split_axes(samples: Array, points: Array) -> None:
    """Copy samples of any type and strides into points shaped (..., axes, time)."""
    points[..., 0, :] = samples.real
    if samples.dtype.kind == "c":
        points[..., 1, :] = samples.imag


def describe(channels: int, axes: int) -> str:
    return f"{channels} {'complex' if axes == 2 else 'real'} channel{'s' * (channels != 1)}"


def check_same_stream(samples: Array, earlier: tuple[int, ...]) -> None:
    """Refuse samples unlike those before them. `earlier` begins with their channels and axes."""
    if (len(samples), axes_of(samples.dtype)) != earlier[:2]:
        now = describe(len(samples), axes_of(samples.dtype))
        raise ParameterError(f"the stream had {describe(*earlier[:2])}, and now has {now}")


def as_points(channel: Array) -> Array:
    """One channel as float64 points shaped (axes, time)."""
    points = np.empty((axes_of(channel.dtype), len(channel)))
    split_axes(channel, points)
    return points


def valid_mask(points: Array) -> Array:
    """Which of (axes, time) points are usable: `rules.is_valid`, on arrays."""
    return np.asarray((np.abs(points) < LARGEST_SAMPLE).all(axis=0))


def as_steps(step: ArrayLike, rows: Array) -> Any:
    """The quantiser's step at each of (channels, time) samples. NaN is a step that is not known."""
    if is_on_gpu(step):
        return as_cupy(step)  # to check its values would be to wait for the GPU
    steps = np.asarray(step)
    if (
        steps.dtype.kind not in "iuf"
        or np.fmin.reduce(steps, None) < 0
        or np.fmax.reduce(steps, None) == np.inf
    ):
        raise ParameterError("step must be finite and not negative")
    try:
        return np.broadcast_to(steps, rows.shape)
    except ValueError:
        raise ParameterError(f"step is shaped {steps.shape}, the samples {rows.shape}") from None
