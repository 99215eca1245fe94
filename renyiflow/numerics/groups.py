"""What every CPU kernel that follows `group_rules` needs: its settings, and groups to work on."""

import functools
import math
from typing import Any

import numpy as np

from renyiflow import rules
from renyiflow.numerics import group_rules, lanes, simd
from renyiflow.numerics.compiler import called, inlined, kernel
from renyiflow.numerics.group_rules import Scale, Settings
from renyiflow.numerics.lanes import GROUP, Lanes
from renyiflow.numerics.samples import Array

CYCLE = 256  # groups, after which the default estimator's lags repeat

# Memories of 1/λ samples, after which a fresh state has forgotten that it was one. The GPU's states
# are compared to fewer digits.
MEMORIES, MEMORIES_ON_GPU = 24, 15
_RANGES = {4: (1e-34, 1e37), 8: (1e-150, 1e152)}  # by the bytes in a float
_PATIENCE = 5  # memories of 1/λ samples. With the 3.5 that a mean takes to follow, it is under 10
_SLACK = 0.9  # times √λ: about twice the noise between the smooth overlap and the exact one


@functools.lru_cache(64)
def settings_for(
    forgetting: float,
    axes: int,
    itemsize: int,
    *,
    dimensions: int = 1,
    sigma: float = 1.0,
    lags: int = 1,
    oldest: int = 1,
) -> Settings:
    all_axes, fading = axes * dimensions, math.log1p(-forgetting)
    gaussian = (sigma**2 / (2 + sigma**2)) ** (all_axes / 2)
    # No distribution of a given variance has even 10% less overlap than the Gaussian. With more
    # than two axes a uniform ball does, by up to √(2/e) for each.
    floor = (2 / math.e) ** (max(all_axes - 2, 0) / 2) * gaussian / 2
    numbers = Settings(
        axes=axes,
        all_axes=all_axes,
        sigma=sigma,
        forgetting=forgetting,
        keep=1 - forgetting,
        group_weight=-math.expm1(GROUP * fading),
        pair_weight=-math.expm1(2 * GROUP * fading),
        patience=max(_PATIENCE / forgetting / GROUP, 2),
        oldest=oldest,
        floor=max(floor, 1e-35),
        slack=_SLACK * math.sqrt(forgetting * max(all_axes / 2, 1)),
        doubt=min(3 / all_axes * math.sqrt(forgetting / lags / max(gaussian, 1e-35)), 0.5),
        smallest=_RANGES[itemsize][0],
        largest=_RANGES[itemsize][1],
    )
    return Settings(*map(float, numbers))


def lead_for(forgetting: float, memories: int = MEMORIES) -> int:
    """The samples over which a piece of time guesses the state that it starts from."""
    return math.ceil(memories * max(1 / forgetting, GROUP))


def fresh_records(kind: Any, *shape: int) -> Array:
    """An array whose last axis holds the fields of a `Scale` or an `Overlap`."""
    return np.tile(np.array(kind()), (*shape, 1))


def by_name(kind: Any, records: Array) -> dict[str, Array]:
    """Views of their fields."""
    return dict(zip(kind._fields, np.moveaxis(records, -1, 0), strict=True))


@inlined
def load_scale(f: Array) -> Scale:
    return Scale(f[0], f[1], f[2], f[3], f[4], f[5], f[6], f[7], f[8], f[9])


@inlined
def save(record: tuple[float, ...], fields: Array) -> None:
    for index, value in enumerate(record):
        fields[index] = value


@inlined
def with_axes(given: tuple[float, ...], axes: int, all_axes: int) -> Settings:
    """The same settings, with counts that the compiler can see to be constants."""
    return Settings(float(axes), float(all_axes), *given[2:])


@inlined
def read_group(parts: Array, at: int, axes: int) -> tuple[Lanes, Lanes]:
    """The two axes of the 32 interleaved samples from `at`."""
    first = lanes.load(parts, axes * at)
    if axes == 1:
        return first, simd.zeros_like(first)
    second = lanes.load(parts, axes * at + GROUP)
    return lanes.evens(first, second), lanes.odds(first, second)


@inlined
def stored_group(points: Array, first_axis: int, at: int, axes: int) -> tuple[Lanes, Lanes]:
    x = lanes.load(points[first_axis], at)
    return x, lanes.load(points[first_axis + 1], at) if axes == 2 else simd.zeros_like(x)


@inlined
def are_valid(x: Lanes, y: Lanes) -> bool:
    bound = rules.LARGEST_SAMPLE  # which float32 takes as infinity
    return bool(lanes.count((lanes.magnitude(x) < bound) & (lanes.magnitude(y) < bound)) == GROUP)


@inlined
def is_valid_at(parts: Array, at: int, axes: int) -> bool:
    """Of a sample in (dimensions, time · axes) parts."""
    is_valid = True
    for dimension in range(len(parts)):
        is_valid &= rules.is_valid(
            parts[dimension, axes * at], parts[dimension, axes * (at + 1) - 1]
        )
    return is_valid


@called
def fill(parts: Array, at: int, axes: int, points: Array, first: int, stop: int) -> tuple[int, int]:
    """Copy valid samples from `at` to points[:, first:stop]. Returns how far both got."""
    while first < stop and axes * at < parts.shape[1]:
        if is_valid_at(parts, at, axes):
            for axis in range(len(points)):
                points[axis, first] = parts[axis // axes, axes * at + axis % axes]
            first += 1
        at += 1
    return at, first


@kernel
def count_valid(parts: Array, axes: int) -> int:
    """In (dimensions, time · axes) parts."""
    count, length = 0, parts.shape[1] // axes
    for at in range(0, length, GROUP):
        is_clean = at + GROUP <= length
        for dimension in range(len(parts) * is_clean):
            is_clean &= are_valid(*read_group(parts[dimension], at, axes))
        count += GROUP * is_clean
        for index in range(at, at if is_clean else min(at + GROUP, length)):
            count += is_valid_at(parts, index, axes)
    return count


@kernel
def _follow_step(points: Array, numbers: tuple[float, ...]) -> float:
    settings, step, axes = Settings(*numbers), 0.0, len(points)
    for at in range(1, points.shape[1] - GROUP + 1, GROUP):
        x, y = stored_group(points, 0, at, axes)
        last_x, last_y = stored_group(points, 0, at - 1, axes)
        along_x, along_y = lanes.magnitude(x - last_x), lanes.magnitude(y - last_y)
        step = group_rules.moves_of(along_x, along_y, step, settings).step
    return step


def lattice_step(points: Array) -> float:
    """The quantiser's step that consecutive (axes, time) points show at their end, or zero."""
    settings = settings_for(0.5, len(points), 8)
    return _follow_step(np.array(points, float, order="C"), tuple(settings))
