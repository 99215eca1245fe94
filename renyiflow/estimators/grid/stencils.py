"""A point's place in the grid and its bell over the cells there.

Working these out is a long chain of dependent steps. Done for a batch of points before any cell is
touched, the chains overlap, and the whole runs twice as fast.
"""

import math
from typing import Any

import numpy as np

from renyiflow.estimators import simd
from renyiflow.estimators.compiler import inlined
from renyiflow.estimators.gaussian import BELL_SCALE, BELL_TOP, SLOPE, add_bell_by_polynomial
from renyiflow.estimators.grid.layout import Layout
from renyiflow.estimators.samples import Array
from renyiflow.estimators.simd import LANES

BATCH = 32
STENCIL = np.dtype(
    [
        *[("page_x", "f8"), ("page_y", "f8"), ("u", "f8"), ("v", "f8")],
        ("cell", "i8"),  # the first that it covers, within a block
        ("at", "i8"),  # the same among all cells, or −1 while its page has no block
        ("is_plain", "?"),  # whether its page has a block, and no other page is within reach
        ("across", "f8", 2 * LANES),
        ("down", "f8", 2 * LANES),
    ],
    align=True,
)
Stencil = Any  # a record of STENCIL

_OFFSETS = np.arange(LANES, dtype=np.float32)
_WIDEST_IN_SIXTEEN = 1.4**2  # the variance of a bell, in cells²


@inlined
def _on_axis(value: float, layout: Layout) -> tuple[float, float]:
    in_pages = value * layout.pages_per_unit
    page = np.rint(in_pages) + 0.0  # −0.0 would hash differently
    return page, (in_pages - page) * layout.cells + layout.side / 2


@inlined
def locate(stencil: Stencil, x: float, y: float, layout: Layout) -> None:
    stencil["page_x"], stencil["u"] = _on_axis(x, layout)
    if len(layout.shape) == 2:
        stencil["page_y"], stencil["v"] = _on_axis(y, layout)


@inlined
def _draw_bell(bell: Array, centre: float, taps: int, slope: float) -> int:
    """Write exp(−(cell − centre)² / 2·variance) / BELL_SCALE, and return the first cell."""
    first = int(centre) + 1 - taps // 2
    for start in range(0, taps, LANES):
        distances = simd.load(_OFFSETS, 0) + (first + start - centre)
        exponents = simd.fma(distances * distances, slope, BELL_TOP)
        values = add_bell_by_polynomial(simd.splat(np.float32(0)), exponents)
        simd.store(bell, start, simd.convert(values, np.float64))
    return first


@inlined
def _draw(stencil: Stencil, variance: float, taps: int, layout: Layout) -> None:
    cell = _draw_bell(stencil["across"], stencil["u"], taps, SLOPE / variance)
    if len(layout.shape) == 2:
        cell += _draw_bell(stencil["down"], stencil["v"], taps, SLOPE / variance) * layout.side
    stencil["cell"] = cell


@inlined
def draw(stencil: Stencil, layout: Layout) -> None:
    """Give a located stencil the bell that points spread. It also reads a fixed layout's kernel."""
    _draw(stencil, layout.spread, LANES, layout)


@inlined
def taps_to_read(variance: float, layout: Layout) -> int:
    """How many cells on each axis a kernel of this variance, in cells², is read over."""
    return LANES if variance - layout.spread < _WIDEST_IN_SIXTEEN else 2 * LANES


@inlined
def draw_to_read(stencil: Stencil, variance: float, layout: Layout) -> None:
    """Give it the bell that completes that kernel."""
    _draw(stencil, variance - layout.spread, taps_to_read(variance, layout), layout)


@inlined
def spread(cells: Array, at: int, stencil: Stencil, weight: float, layout: Layout) -> None:
    """Add a point to the cells, from index `at`."""
    across, is_flat = simd.load(stencil["across"], 0), len(layout.shape) == 1
    for row in range(1 if is_flat else LANES):
        amount = weight * (1.0 if is_flat else stencil["down"][row])
        if layout.rounding:
            terms = simd.fma(across, amount, layout.rounding) - layout.rounding
            simd.store(cells, at, simd.load(cells, at) + terms)
        else:
            simd.store(cells, at, simd.fma(across, amount, simd.load(cells, at)))
        at += layout.side


@inlined
def collect(cells: Array, at: int, stencil: Stencil, taps: int, layout: Layout) -> float:
    """The cells from index `at`, weighted by the stencil's bell."""
    total = simd.splat(0.0)
    for column in range(0, taps, LANES):
        if len(layout.shape) == 1:
            strip = simd.load(cells, at + column)
        else:
            strip = simd.splat(0.0)
            for row in range(taps):
                values = simd.load(cells, at + column + row * layout.side)
                strip = simd.fma(values, stencil["down"][row], strip)
        total = simd.fma(strip, simd.load(stencil["across"], column), total)
    return float(simd.total(total))


@inlined
def integral_scale(variance: float, layout: Layout) -> float:
    """What turns `collect` into a sum of kernels of this variance and a peak of 1."""
    squared = BELL_SCALE**4 * variance / (2 * math.pi * (variance - layout.spread) * layout.spread)
    return squared if len(layout.shape) == 2 else math.sqrt(squared)
