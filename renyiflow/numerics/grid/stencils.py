"""Where points fall in the grid, and their Gaussians over the cells there.

Working this out is a long chain of dependent steps. It is done for a batch of points before any
cell is touched, so that the chains run side by side in vectors.
"""

import math
from typing import Any

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.gaussian import (
    GAUSSIAN_SCALE,
    GAUSSIAN_TOP,
    SLOPE,
    scaled_gaussian_by_polynomial,
)
from renyiflow.numerics.grid.layout import Layout
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES

BATCH = 2 * LANES
_AXIS = [
    ("value", "f8", BATCH),
    ("page", "f8", BATCH),
    ("position", "f8", BATCH),  # within the page's block
    # Over the first sixteen cells, and any second sixteen. Sixteen zeros lie between Gaussians.
    ("gaussian", "f8", (2, (2 * BATCH + 1) * LANES)),
    ("first", "f4", BATCH),  # the distance to the first of them
]
STENCILS = np.dtype(
    [
        ("x", _AXIS),
        ("y", _AXIS),
        ("cell", "f8", BATCH),  # the first that a stencil covers, within a block
        ("off_centre", "f8", BATCH),  # the greatest squared distance from the page's centre
        ("scale", "f8", BATCH),  # what turns `collect` into a sum of kernels with a peak of 1
        ("weight", "f8", BATCH),
        ("variance", "f8", BATCH),  # of the kernel to read, in cells²
        ("slope", "f4", BATCH),
        ("at", "i8", BATCH),  # `cell` among all cells, or −1 while the page has no block
        ("plain_at", "i8", BATCH),  # the same, but also −1 if another page is within reach
        ("taps", "i8"),  # cells covered on each axis
    ],
    align=True,
)
Stencils = Any  # a record of STENCILS
Axis = Any  # its "x" or "y"

_OFFSETS = np.arange(LANES, dtype=np.float32)
_WIDEST_IN_SIXTEEN = 1.4**2  # the variance of a Gaussian, in cells²


@inlined
def _gaussian_at(index: int) -> int:
    return (2 * index + 1) * LANES


@inlined
def _locate_on(axis: Axis, first: int, layout: Layout) -> simd.Vector:
    in_pages = simd.load(axis["value"], first) * layout.pages_per_unit
    page = simd.rint(in_pages) + 0.0  # −0.0 would hash differently
    from_centre = (in_pages - page) * layout.cells
    simd.store(axis["page"], first, page)
    simd.store(axis["position"], first, from_centre + layout.side / 2)
    return from_centre * from_centre


@inlined
def locate(batch: Stencils, layout: Layout) -> None:
    """From values to pages and positions."""
    for first in range(0, BATCH, LANES):
        off_centre = _locate_on(batch["x"], first, layout)
        if len(layout.shape) == 2:
            off_centre = simd.maximum(off_centre, _locate_on(batch["y"], first, layout))
        simd.store(batch["off_centre"], first, off_centre)


@inlined
def _start_on(axis: Axis, first: int, taps: int) -> simd.Vector:
    position = simd.load(axis["position"], first)
    cell = simd.floor(position) + (1 - taps // 2)
    simd.store(axis["first"], first, simd.convert(cell - position, np.float32))
    return cell


@inlined
def _draw_on(axis: Axis, slopes: Array, count: int, taps: int) -> None:
    """exp(−(cell − position)² / 2·variance) / GAUSSIAN_SCALE"""
    for half in range(taps // LANES):
        offsets, gaussians = simd.load(_OFFSETS, 0) + half * LANES, axis["gaussian"][half]
        for index in range(count):
            distances = offsets + axis["first"][index]
            exponents = simd.fma(distances * distances, slopes[index], GAUSSIAN_TOP)
            values = scaled_gaussian_by_polynomial(exponents)
            simd.store(gaussians, _gaussian_at(index), simd.convert(values, np.float64))


@inlined
def _draw(batch: Stencils, count: int, taps: int, layout: Layout) -> None:
    batch["taps"] = taps
    for first in range(0, BATCH, LANES):
        cell = _start_on(batch["x"], first, taps)
        if len(layout.shape) == 2:
            cell = simd.fma(_start_on(batch["y"], first, taps), layout.side, cell)
        simd.store(batch["cell"], first, cell)
    _draw_on(batch["x"], batch["slope"], count, taps)
    if len(layout.shape) == 2:
        _draw_on(batch["y"], batch["slope"], count, taps)


@inlined
def draw(batch: Stencils, count: int, layout: Layout) -> None:
    """From positions to the Gaussians that points spread. They also read a fixed kernel."""
    for first in range(0, BATCH, LANES):
        simd.store(batch["slope"], first, simd.splat(np.float32(SLOPE / layout.spread)))
        simd.store(batch["scale"], first, simd.splat(fixed_scale(layout)))
    _draw(batch, count, LANES, layout)


@inlined
def draw_to_read(batch: Stencils, count: int, layout: Layout) -> None:
    """Or to the Gaussians that complete kernels of the batch's variances."""
    widest = 0.0
    for first in range(0, BATCH, LANES):
        variance = simd.load(batch["variance"], first)
        inverse = 1 / (variance - layout.spread)
        scale = variance * inverse * (GAUSSIAN_SCALE**4 / (2 * math.pi * layout.spread))
        simd.store(batch["scale"], first, scale if len(layout.shape) == 2 else simd.sqrt(scale))
        simd.store(batch["slope"], first, simd.convert(inverse * SLOPE, np.float32))
        widest = max(widest, simd.greatest(variance) - layout.spread)
    _draw(batch, count, LANES if widest < _WIDEST_IN_SIXTEEN else 2 * LANES, layout)


@inlined
def fixed_scale(layout: Layout) -> float:
    """The scale for a kernel made of two equal Gaussians."""
    scale = GAUSSIAN_SCALE**4 / (math.pi * layout.spread)
    return scale if len(layout.shape) == 2 else math.sqrt(scale)


@inlined
def _add(cells: Array, at: int, gaussian: simd.Vector, amount: float, layout: Layout) -> None:
    if layout.rounding:
        terms = simd.fma(gaussian, amount, layout.rounding) - layout.rounding
        simd.store(cells, at, simd.load(cells, at) + terms)
    else:
        simd.store(cells, at, simd.fma(gaussian, amount, simd.load(cells, at)))


@inlined
def spread(
    cells: Array, at: int, batch: Stencils, index: int, weight: float, layout: Layout
) -> None:
    """Add a point to the cells, from cell `at`."""
    gaussians, first = batch["x"]["gaussian"][0], _gaussian_at(index)
    if len(layout.shape) == 1:
        # Real samples keep hitting the same few cells, and a load that only partly overlaps a
        # recent store stalls. So the Gaussian is shifted, and cells are taken in aligned vectors.
        shift = at & (LANES - 1)
        _add(cells, at - shift, simd.load(gaussians, first - shift), weight, layout)
        _add(cells, at - shift + LANES, simd.load(gaussians, first - shift + LANES), weight, layout)
        return
    across, down = simd.load(gaussians, first), batch["y"]["gaussian"][0, first:]
    for row in range(LANES):
        _add(cells, at + row * layout.side, across, weight * down[row], layout)


@inlined
def _strip(cells: Array, at: int, batch: Stencils, first: int, layout: Layout) -> simd.Vector:
    """Sixteen columns from cell `at`, each summed down the Gaussian."""
    if len(layout.shape) == 1:
        return simd.load(cells, at)
    even = odd = simd.splat(0.0)  # two sums halve the chain of dependent steps
    for half in range(batch["taps"] // LANES):
        down = batch["y"]["gaussian"][half, first:]
        for row in range(0, LANES, 2):
            even = simd.fma(simd.load(cells, at), down[row], even)
            odd = simd.fma(simd.load(cells, at + layout.side), down[row + 1], odd)
            at += 2 * layout.side
    return even + odd


@inlined
def collect(cells: Array, at: int, batch: Stencils, index: int, layout: Layout) -> float:
    """The kernel sum at a point, from the cells at `at`."""
    gaussians, first, is_wide = batch["x"]["gaussian"], _gaussian_at(index), batch["taps"] > LANES
    shift = at & (LANES - 1) if len(layout.shape) == 1 and not is_wide else 0  # as in `spread`
    total = _strip(cells, at - shift, batch, first, layout) * simd.load(gaussians[0], first - shift)
    if is_wide or len(layout.shape) == 1:
        rest = (
            simd.load(gaussians[1], first)
            if is_wide
            else simd.load(gaussians[0], first - shift + LANES)
        )
        total = simd.fma(_strip(cells, at - shift + LANES, batch, first, layout), rest, total)
    return float(simd.total(total) * batch["scale"][index])


def empty_cells(count: int) -> Array:
    """Zeros that start on a cache line, with room after them for a vector's overhang."""
    memory = np.zeros(count + 3 * LANES)
    first = -memory.ctypes.data % 64 // memory.itemsize
    return memory[first : first + count]
