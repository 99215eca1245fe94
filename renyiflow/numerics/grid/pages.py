"""The page table: placing points, taking them out again, and summing over them."""

import math
from typing import Any, NamedTuple

import numpy as np

from renyiflow.numerics.compiler import called, copy, inlined, kernel
from renyiflow.numerics.grid import stencils
from renyiflow.numerics.grid.layout import Layout
from renyiflow.numerics.grid.stencils import BATCH, Stencils
from renyiflow.numerics.samples import Array

# Nodes and blocks are numbered from 1, so that zeroed memory is an empty table.
PAGE = np.dtype(
    [
        *[("x", "f8"), ("y", "f8"), ("is_taken", "?"), ("block", "i4")],
        *[("count", "i4"), ("head", "i4"), ("tail", "i4")],  # of its list
    ],
    align=True,
)
NODE = np.dtype([("u", "f8"), ("v", "f8"), ("weight", "f8"), ("next", "i4")], align=True)
PAGES, NODES, BLOCKS = range(3)
MOST_PAGES = 4  # that one point can touch
_EAGER_BLOCKS, _EAGER_CROWD = 4, 8  # the first few blocks are cheap, and usually all that is needed

Page = Any  # a record of PAGE


class Tables(NamedTuple):
    pages: Array  # a hash table of PAGE, at most half full
    nodes: Array  # listed points. Those that have left stay as garbage until `pour`
    cells: Array  # blocks, end to end
    used: Array  # how many pages, nodes and blocks have been handed out
    batches: Array  # scratch records of STENCILS. The last is for use in this file


@inlined
def _has_room(tables: Tables, layout: Layout) -> bool:
    """Whether one more point can be placed, wherever it falls."""
    return bool(
        2 * (tables.used[PAGES] + MOST_PAGES) <= len(tables.pages)
        and tables.used[NODES] + MOST_PAGES < len(tables.nodes)
        and tables.used[BLOCKS] * layout.size < len(tables.cells)
    )


@inlined
def _find(pages: Array, x: float, y: float) -> Page:
    """The page with these coordinates, or the free slot where it belongs."""
    code = np.float64(x).view(np.int64) + (np.float64(y).view(np.int64) >> 29) * 0x2545F4914F6CDD1D
    slot = ((code ^ code >> 32) * 0x5851F42D4C957F2D) >> 36
    while True:
        page = pages[np.uint64(slot & (len(pages) - 1))]
        if not page["is_taken"] or (page["x"] == x and page["y"] == y):
            return page
        slot += 1


@inlined
def _claim(tables: Tables, x: float, y: float) -> Page:
    page = _find(tables.pages, x, y)
    if not page["is_taken"]:
        page["x"], page["y"], page["is_taken"] = x, y, True
        tables.used[PAGES] += 1
    return page


@inlined
def corner(page: Page, layout: Layout) -> int:
    return int((page["block"] - 1) * layout.size)


@inlined
def draw_listed(nodes: Array, node: int, batch: Stencils, layout: Layout) -> tuple[int, int]:
    """Make stencils for a list, from `node` on. Returns how many, and the node to go on from."""
    count = 0
    while node and count < BATCH:
        batch["x"]["position"][count] = nodes[node]["u"]
        batch["y"]["position"][count] = nodes[node]["v"]
        batch["weight"][count] = nodes[node]["weight"]
        node, count = nodes[node]["next"], count + 1
    stencils.draw(batch, count, layout)
    return count, node


@called
def spread_list(
    tables: Tables, page: Page, cells: Array, at: int, factor: float, layout: Layout
) -> None:
    """Spread a page's listed points over the block that starts at `at`."""
    node, batch = int(page["head"]), tables.batches[-1]
    while node:
        count, node = draw_listed(tables.nodes, node, batch, layout)
        for index in range(count):
            weight = batch["weight"][index] * factor
            stencils.spread(cells, at + int(batch["cell"][index]), batch, index, weight, layout)


@inlined
def _give_block(tables: Tables, page: Page, layout: Layout) -> None:
    tables.used[BLOCKS] += 1
    page["block"] = tables.used[BLOCKS]
    spread_list(tables, page, tables.cells, corner(page, layout), 1.0, layout)
    page["count"] = page["head"] = page["tail"] = 0


@inlined
def _append(tables: Tables, page: Page, u: float, v: float, weight: float) -> None:
    tables.used[NODES] += 1
    index = tables.used[NODES]
    node = tables.nodes[index]
    node["u"], node["v"], node["weight"] = u, v, weight
    if page["count"]:
        tables.nodes[page["tail"]]["next"] = index
    else:
        page["head"] = index
    page["tail"] = index
    page["count"] += 1


@inlined
def _place_on(
    tables: Tables, batch: Stencils, index: int, over: int, down: int, weight: float, layout: Layout
) -> None:
    """`place` on one page, which is this many pages over and down from the point's own."""
    x, y = batch["x"], batch["y"]
    page = _claim(tables, x["page"][index] + over, y["page"][index] + down)
    if page["block"]:
        cell = int(batch["cell"][index]) - (over + down * layout.side) * layout.cells
        stencils.spread(tables.cells, corner(page, layout) + cell, batch, index, weight, layout)
    elif weight < 0:
        page["head"] = tables.nodes[page["head"]]["next"]
        page["count"] -= 1
    else:
        u, v = (
            x["position"][index] - over * layout.cells,
            y["position"][index] - down * layout.cells,
        )
        _append(tables, page, u, v, weight)
        crowd = _EAGER_CROWD if tables.used[BLOCKS] < _EAGER_BLOCKS else layout.crowd
        if page["count"] >= crowd and tables.used[BLOCKS] * layout.size < len(tables.cells):
            _give_block(tables, page, layout)


@inlined
def _toward(position: float, layout: Layout) -> int:
    """±1 if the next page on that side is within reach, or else 0."""
    from_centre = position - layout.side / 2
    if abs(from_centre) <= layout.cells / 2 - layout.reach:
        return 0
    return 1 if from_centre > 0 else -1


@inlined
def find_cells(tables: Tables, batch: Stencils, count: int, layout: Layout) -> None:
    """Look up the pages of drawn stencils. A block never moves, so this holds until `pour`."""
    x, y, start = np.nan, np.nan, -1
    inside = (layout.cells / 2 - layout.reach - 1e-6) ** 2
    for index in range(count):
        page_x, page_y = batch["x"]["page"][index], batch["y"]["page"][index]
        if page_x != x or (len(layout.shape) == 2 and page_y != y):
            x, y, start = page_x, page_y, corner(_find(tables.pages, page_x, page_y), layout)
        batch["at"][index] = at = start + int(batch["cell"][index]) if start >= 0 else -1
        batch["plain_at"][index] = at if batch["off_centre"][index] < inside else -1


@called
def plan(
    tables: Tables, batch: Stencils, points: Array, start: int, stop: int, layout: Layout
) -> int:
    """Make stencils for the next batch of (axes, n) points, and return how many."""
    count = min(BATCH, stop - start)
    copy(points[0, start : start + count], batch["x"]["value"])
    if len(layout.shape) == 2:
        copy(points[1, start : start + count], batch["y"]["value"])
    stencils.locate(batch, layout)
    stencils.draw(batch, count, layout)
    find_cells(tables, batch, count, layout)
    return count


@called
def _place_anywhere(
    tables: Tables, batch: Stencils, index: int, weight: float, layout: Layout
) -> bool:
    if not _has_room(tables, layout):
        return False
    over = _toward(batch["x"]["position"][index], layout)
    down = _toward(batch["y"]["position"][index], layout) if len(layout.shape) == 2 else 0
    for row in range(1 + abs(down)):
        for column in range(1 + abs(over)):
            _place_on(tables, batch, index, column * over, row * down, weight, layout)
    return True


@inlined
def place(tables: Tables, batch: Stencils, index: int, weight: float, layout: Layout) -> bool:
    """Add a point, unless the grid is full. A weight of −1 takes out the oldest one."""
    at = batch["plain_at"][np.uint64(index)]
    if at < 0:
        return _place_anywhere(tables, batch, index, weight, layout)
    stencils.spread(tables.cells, at, batch, index, weight, layout)
    return True


@called
def _read_anywhere(
    tables: Tables, batch: Stencils, index: int, variance: float, layout: Layout
) -> float:
    x, y = batch["x"], batch["y"]
    page = _find(tables.pages, x["page"][index], y["page"][index])
    if page["block"]:
        at = corner(page, layout) + int(batch["cell"][index])
        return stencils.collect(tables.cells, at, batch, index, layout)
    total, number = 0.0, page["head"]
    while number:
        node = tables.nodes[number]
        squared = (x["position"][index] - node["u"]) ** 2 + (y["position"][index] - node["v"]) ** 2
        if squared < layout.reach**2:
            total += node["weight"] * math.exp(-0.5 * squared / variance)
        number = node["next"]
    return total


@inlined
def read(tables: Tables, batch: Stencils, index: int, variance: float, layout: Layout) -> float:
    """Σ weight · exp(−d²/2·variance) over all points, with the variance in cells²."""
    at = batch["at"][np.uint64(index)]
    if at < 0:
        return _read_anywhere(tables, batch, index, variance, layout)
    return stencils.collect(tables.cells, at, batch, index, layout)


@kernel
def find_live(tables: Tables, negligible: float, is_live: Array, layout: Layout) -> None:
    """Mark the pages that hold more than a negligible weight."""
    for slot, page in enumerate(tables.pages):
        weight, index = 0.0, page["head"]
        while index:
            weight += tables.nodes[index]["weight"]
            index = tables.nodes[index]["next"]
        if page["block"]:
            for cell in tables.cells[corner(page, layout) :][: layout.size]:
                weight += abs(cell)
                if weight > negligible:
                    break
        is_live[slot] = weight > negligible


@kernel
def pour(source: Tables, live: Array, target: Tables, factor: float, layout: Layout) -> None:
    """Add `factor` times some pages of one grid to another grid that has room for them."""
    for old in live:
        page = _claim(target, old["x"], old["y"])
        if old["block"]:
            if not page["block"]:
                _give_block(target, page, layout)
            into, out_of = target.cells[corner(page, layout) :], source.cells[corner(old, layout) :]
            for cell in range(layout.size):
                if out_of[cell]:  # memory that is never written costs nothing
                    into[cell] += out_of[cell] * factor
        elif page["block"]:
            spread_list(source, old, target.cells, corner(page, layout), factor, layout)
        else:
            index = old["head"]
            while index:
                node = source.nodes[index]
                _append(target, page, node["u"], node["v"], node["weight"] * factor)
                index = node["next"]
