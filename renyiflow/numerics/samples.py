"""What counts as samples, and how they are laid out for the kernels."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from renyiflow.devices import as_cupy, is_on_gpu, namespace, to_host
from renyiflow.errors import ParameterError, require_count
from renyiflow.numerics.ordering import row_major
from renyiflow.rules import LARGEST_SAMPLE

Array = NDArray[Any]
Samples = Any  # a NumPy or a CuPy array

MAX_CHANNELS = 2**20
MAX_DIMENSIONS = 64
ALL = slice(None)


def as_samples(
    values: ArrayLike, *, may_stay_on_gpu: bool = False, may_be_vectors: bool = False
) -> Array:
    """Check that `values` are numbers, shaped (time,) or (channels, time).

    Vectors, where they are allowed, are (channels, dimensions, time).
    """
    samples = values if type(values) is np.ndarray else _as_array(values, may_stay_on_gpu)
    if samples.dtype.kind not in "biufc":
        raise ParameterError(f"samples must be real, complex or integer, not {samples.dtype}")
    check_shape(samples.shape, may_be_vectors)
    return samples


def _as_array(values: ArrayLike, may_stay_on_gpu: bool) -> Array:
    if hasattr(values, "columns"):
        return _by_columns(values)
    if isinstance(values, np.ma.MaskedArray):
        values = np.where(values.mask, np.nan, values.data)
    try:
        stays = may_stay_on_gpu and is_on_gpu(values)
        samples: Array = as_cupy(values) if stays else np.asarray(to_host(values))
    except ValueError as error:
        raise ParameterError(f"samples must form a rectangular array: {error}") from None
    return samples


def _by_columns(table: Any) -> Array:
    """A DataFrame has a row for each time, so its columns are the channels."""
    columns = [np.asarray(table[name]) for name in table.columns]
    for name, column in zip(table.columns, columns, strict=True):
        if column.ndim != 1:
            raise ParameterError(f"several columns are named {name!r}: give each its own name")
        if column.dtype.kind not in "biufc":
            raise ParameterError(
                f"the column {name!r} is not one of numbers: drop it, or make it the index"
            )
    return np.array(columns)


def warn_if_transposed(rows: Array) -> None:
    """Call it with a stream's first samples."""
    channels, length = len(rows), rows.shape[-1]
    if channels >= max(64, (16 if length < 64 else 100 if length < 256 else 1000) * length):
        warnings.warn(
            f"samples are read as (channels, time), and these are {channels:,} channels of "
            f"{length:,} sample(s): if they are (time, channels), pass their transpose",
            stacklevel=2,
        )


def check_shape(shape: tuple[int, ...], may_be_vectors: bool = False) -> None:
    if not 1 <= len(shape) <= 2 + may_be_vectors:
        vectors = " or (channels, dimensions, time)" * may_be_vectors
        raise ParameterError(
            f"samples must be shaped (time,) or (channels, time){vectors}, not {shape}"
        )
    if len(shape) == 3 and not 1 <= shape[1] <= MAX_DIMENSIONS:
        raise ParameterError(
            f"vector samples are (channels, dimensions, time), with 1 to {MAX_DIMENSIONS} "
            f"dimensions; got {shape}"
        )
    if len(shape) > 1 and not 1 <= shape[0] <= MAX_CHANNELS:
        raise ParameterError(
            f"samples are (channels, time), with 1 to {MAX_CHANNELS:,} channels; got {shape}"
        )


def check_keep(keep: object) -> None:
    if not isinstance(keep, slice):
        raise ParameterError(f"keep is a slice, such as slice(99, None, 100), not {keep!r}")
    if keep.step not in (None, 1):
        require_count("the step of keep", keep.step)


def as_rows(samples: Array) -> Array:
    """Samples as (channels, time), unless they are vectors of more than one dimension."""
    if samples.ndim == 3 and samples.shape[1] == 1:
        return samples[:, 0]
    return samples[None] if samples.ndim == 1 else samples


def readings_shape(samples: Array) -> tuple[int, ...]:
    """A vector gives one reading."""
    return samples.shape[::2] if samples.ndim == 3 else samples.shape


def shape_of(rows: Array) -> tuple[int, int, int]:
    """A stream's channels, the axes of each dimension, and its dimensions."""
    return len(rows), axes_of(rows.dtype), rows.shape[1] if rows.ndim == 3 else 1


def axes_of(dtype: np.dtype[Any]) -> int:
    """A complex sample is a point in two dimensions."""
    return 2 if dtype.kind == "c" else 1


def fits_float32(dtype: np.dtype[Any]) -> bool:
    return dtype.itemsize <= {"c": 8, "f": 4}.get(dtype.kind, 2)


def describe(channels: int, axes: int, dimensions: int = 1) -> str:
    text = f"{channels} {'complex' if axes == 2 else 'real'} channel{'s' * (channels != 1)}"
    return f"{text} of {dimensions} dimensions" if dimensions > 1 else text


def check_same_stream(samples: Array, earlier: tuple[int, ...], dimensions: int = 1) -> None:
    """Refuse samples unlike those before them. `earlier` begins with their channels and axes."""
    before, now = (earlier[0], earlier[1], dimensions), shape_of(samples)
    if now != before:
        raise ParameterError(f"the stream had {describe(*before)}, and now has {describe(*now)}")


def as_points(channel: Array) -> Array:
    """One channel as float64 points shaped (axes, time). Vectors give each dimension's in turn."""
    parts = (channel.real, channel.imag) if channel.dtype.kind == "c" else (channel,)
    points = np.array(parts, float, order="C")
    return points if channel.ndim == 1 else np.concatenate(points.swapaxes(0, 1))


def interleaved(samples: Array, axes: int, real: np.dtype[Any]) -> Array:
    """Samples as the kernels read them: (..., time · axes) parts."""
    parts = row_major(samples, real.char.upper() if axes == 2 else real).view(real)
    parts.setflags(write=False)  # as a chunk's are, so that one compiled form serves
    return parts


def as_parts(samples: Array, axes: int) -> Array:
    """A float64 copy shaped (..., time, axes)."""
    copy = np.array(samples, complex if axes == 2 else float, order="C")
    return copy[..., None].view(float)


def valid_mask(points: Array) -> Array:
    """Which of (axes, time) points are usable: `rules.is_valid`, on arrays."""
    return np.asarray((np.abs(points) < LARGEST_SAMPLE).all(axis=0))


def as_steps(step: ArrayLike, rows: Array) -> Any:
    """The quantiser's step at each of `as_rows` samples. NaN is a step that is not known."""
    steps = as_cupy(step) if is_on_gpu(step) else np.asarray(step)
    if steps.ndim > rows.ndim:
        steps = as_rows(steps)
    # To check values that are on the GPU would be to wait for it.
    if not is_on_gpu(steps) and (
        steps.dtype.kind not in "iuf"
        or np.fmin.reduce(steps, None) < 0
        or np.fmax.reduce(steps, None) == np.inf
    ):
        raise ParameterError("step must be finite and not negative")
    try:
        return namespace(steps).broadcast_to(steps, rows.shape)
    except ValueError:
        raise ParameterError(f"step is shaped {steps.shape}, the samples {rows.shape}") from None
