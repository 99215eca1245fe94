"""What counts as points, a box and a bandwidth, and which array library holds them."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import as_cupy, is_on_gpu, to_host
from renyiflow.errors import ParameterError

Array = Any  # NumPy's or CuPy's

LARGEST = 1e100  # of a coordinate or a width, and the inverse of the smallest
FARTHEST = 1e30  # bandwidths across the points and the box together
_BATCH = 1 << 16  # values in a temporary, so that it stays in the cache
_GPU_BATCH = 1 << 24  # or enough to hide a launch


def library_of(array: Array) -> Any:
    if not is_on_gpu(array):
        return np
    from renyiflow.devices import load_cupy

    return load_cupy()


def batches(count: int, values_each: int, like: Array) -> Iterator[slice]:
    """Cut `count` things into runs whose temporaries are of a bounded size."""
    together = max(1, (_GPU_BATCH if is_on_gpu(like) else _BATCH) // max(values_each, 1))
    return (slice(first, min(first + together, count)) for first in range(0, count, together))


def as_numbers(name: str, values: ArrayLike) -> Array:
    """Finite real numbers, left on the device where they are."""
    if getattr(values, "requires_grad", False):
        raise ParameterError(f"{name} requires grad: detach it, or use renyiflow.kde.losses")
    try:
        array = as_cupy(values) if is_on_gpu(values) else np.asarray(values)
    except ValueError as error:
        raise ParameterError(f"{name} must form a rectangular array: {error}") from None
    if array.dtype.kind not in "biuf":
        raise ParameterError(f"{name} must be real numbers, not {array.dtype}")
    if array.size and not (float(array.min()) >= -LARGEST and float(array.max()) <= LARGEST):
        raise ParameterError(f"{name} must not be NaN, infinite or beyond {LARGEST:g}")
    return array


@dataclasses.dataclass(frozen=True)
class Box:
    """On the host, whichever device has the points."""

    low: Array
    high: Array

    @classmethod
    def checked(cls, bounds: ArrayLike, axes: int) -> Self:
        ends = to_host(as_numbers("bounds", bounds)).astype(float)
        if ends.shape not in ((axes, 2), (2,)):
            raise ParameterError(
                f"bounds must be shaped ({axes}, 2), a low and a high for each of the points' "
                f"axes, not {ends.shape}"
            )
        low, high = np.broadcast_to(ends, (axes, 2)).T
        if not (high - low >= 1 / LARGEST).all():
            raise ParameterError(f"each low bound must be below its high one: {ends.tolist()}")
        return cls(low, high)

    @property
    def sides(self) -> Array:
        return self.high - self.low

    @property
    def log_volume(self) -> float:
        return float(np.log(self.sides).sum())


@dataclasses.dataclass(frozen=True)
class Cloud:
    """A batch of point sets and their kernels, in float64, and the form that they came in."""

    points: Array  # (batch, n, d)
    widths: Array  # (batch, 1, d)
    is_batch: bool
    is_float32: bool

    @classmethod
    def checked(cls, points: ArrayLike, bandwidth: ArrayLike | None, least: int = 1) -> Self:
        given = as_numbers("points", points)
        if given.ndim not in (2, 3):
            raise ParameterError(
                f"points must be shaped (n, d) or (batch, n, d), not {given.shape}"
            )
        batch = (given if given.ndim == 3 else given[None]).astype(float)
        if not len(batch) or batch.shape[1] < least or not batch.shape[2]:
            raise ParameterError(f"there are no points: they are shaped {given.shape}")
        widths = _scotts_rule(batch) if bandwidth is None else _given_widths(bandwidth, batch)
        return cls(batch, widths, given.ndim == 3, given.dtype == np.float32)

    def in_widths(self, points: Array) -> Array:
        """Points in units of the bandwidth, about our own mean so that offsets cost no digits."""
        return _within_reach((points - self.points.mean(axis=1, keepdims=True)) / self.widths)

    def in_box(self, bounds: ArrayLike) -> tuple[Box, Array, Array]:
        """The box, and the points and widths in coordinates that make it the unit cube."""
        xp, box = library_of(self.points), Box.checked(bounds, self.points.shape[2])
        offsets, sides = self.points - xp.asarray(box.low), xp.asarray(box.sides)
        for lengths in offsets, sides, self.widths * self.widths / sides:
            _within_reach(lengths / self.widths)
        return box, offsets / sides, self.widths / sides

    def as_given(self, result: Array) -> Array:
        """A result with the points' precision, and with a batch axis only if they had one."""
        result = result.astype(np.float32) if self.is_float32 else result
        return result if self.is_batch else result[0]


def _within_reach(distances: Array) -> Array:
    if distances.size and float(abs(distances).max()) > FARTHEST:
        raise ParameterError(
            f"the bandwidth differs from the span of the points or the box by over {FARTHEST:g}×"
        )
    return distances


def _given_widths(bandwidth: ArrayLike, points: Array) -> Array:
    widths, (batch, _, axes) = to_host(as_numbers("bandwidth", bandwidth)), points.shape
    if widths.shape not in ((), (axes,)):
        raise ParameterError(
            f"bandwidth must be one number or one for each of {axes} axes, not {widths.shape}"
        )
    if float(widths.min()) < 1 / LARGEST:
        raise ParameterError(f"bandwidth must be at least {1 / LARGEST:g}, not {bandwidth!r}")
    return library_of(points).asarray(np.full((batch, 1, axes), widths, float))


def _scotts_rule(points: Array) -> Array:
    """Each axis's deviation times n^(−1/(d + 4)), for each member of the batch."""
    _, count, axes = points.shape
    if count < 2 or float((points.max(axis=1) - points.min(axis=1)).min()) < 1 / LARGEST:
        raise ParameterError("the points do not vary along every axis: give a bandwidth")
    return points.std(axis=1, ddof=1, keepdims=True) * count ** (-1 / (axes + 4))
