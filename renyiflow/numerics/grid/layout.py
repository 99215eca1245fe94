"""The geometry of a grid's pages, for a given kernel."""

import math
from typing import NamedTuple

from renyiflow.numerics.simd import LANES

# In cells. Narrower Gaussians would alias (4e-6 at this width); wider ones would outgrow 16 cells.
_SPREAD = 1.15
_REACH = 7.4  # in σ: the kernel has fallen to 1e-12 there
_PAGE_CELLS = {1: 1024, 2: 256}  # at most, on each axis
_CROWD = {1: 32, 2: 512}  # points, after which cells take less time and little more memory

# A tracked kernel is served by a grid for each octave of widths. A width at the edge of an octave
# keeps two grids busy, so the cells are sized to put no edge near the default widths at unit power.
OCTAVE_START = 1.6  # in cells
OCTAVE_CELL = 4 / 3  # times 2^octave


class Layout(NamedTuple):
    """Positions within a page are in cells, counted from the corner of its block."""

    shape: tuple[int, ...]  # of a block. Its length is known to the compiler, as a number is not
    pages_per_unit: float  # a power of two, so that any float64 finds its place exactly
    cells_per_unit: float
    cells: int  # across the page itself
    margin: int  # cells around it
    side: int  # across the block: the page and both margins
    size: int  # cells in a block
    reach: float
    spread: float  # b², in cells²
    rounding: float  # adding this and taking it off again makes weights fixed-point
    crowd: int


def for_fixed_kernel(axes: int, sigma: float, window: int = 0) -> Layout:
    """`window` is the most points held at once, if points are ever to leave."""
    largest_cell = sigma / (_SPREAD * math.sqrt(2))
    page = 2.0 ** math.floor(math.log2(largest_cell * _PAGE_CELLS[axes]))
    cells = math.ceil(page / largest_cell)
    width = sigma * cells / page
    return _layout(axes, page, cells, width**2 / 2, width, window)


def for_octave(axes: int, octave: int, window: int) -> Layout:
    page = _PAGE_CELLS[axes] * 2.0**octave
    cells = round(_PAGE_CELLS[axes] / OCTAVE_CELL)
    return _layout(axes, page, cells, _SPREAD**2, 2 * OCTAVE_START, window)


def _layout(
    axes: int, page: float, cells: int, spread: float, widest: float, window: int
) -> Layout:
    reach = _REACH * widest
    margin = math.ceil(reach) + LANES // 2 + 1
    side = cells + 2 * margin
    # Cells never pass twice the window, so multiples of this number's last bit add up exactly.
    rounding = 3.0 * 2 ** window.bit_length() if window else 0.0
    return Layout(
        (side,) * axes,
        1 / page,
        cells / page,
        cells,
        margin,
        side,
        side**axes,
        reach,
        spread,
        rounding,
        _CROWD[axes],
    )
