"""Gaussians on a product grid in the unit cube, as one factor for each axis.

A grid is seen as a matrix: its columns are the last axis, and its rows all the others. The density
on some rows is then one matrix product, and no array ever has a value for each point and cell.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from renyiflow.errors import ParameterError, require_count
from renyiflow.kde.inputs import Array, batches, library_of

MAX_CELLS = 1 << 27  # in a grid; as float64, 1 GiB
_LEAST_LOG = -600.0  # of a product of factors, so that no matrix product meets a slow denormal


class Rule(NamedTuple):
    """How to integrate along one axis of the unit cube."""

    nodes: Array
    weights: Array


def trapezoid(grid: int, axes: int, points: int) -> list[Rule]:
    """`grid` nodes an axis, both ends included. A grid that cannot fit is refused."""
    grid = require_count("grid", grid, least=2)
    if axes * math.log2(grid) > math.log2(MAX_CELLS):
        raise ParameterError(
            f"a grid of {grid}^{axes} cells passes the limit of {MAX_CELLS:,}: use a coarser one, "
            "or quadratic_entropy_and_gradient, which needs none"
        )
    if grid * axes * points > MAX_CELLS:
        raise ParameterError(
            f"{points:,} points on {axes} axes of a {grid:,}-point grid pass the limit of "
            f"{MAX_CELLS:,} factors: use a coarser grid"
        )
    weights = np.full(grid, 1 / (grid - 1))
    weights[[0, -1]] /= 2
    return [Rule(np.linspace(0, 1, grid), weights)] * axes


def gauss_legendre(count: int) -> Rule:
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return Rule((nodes + 1) / 2, weights / 2)


def cells(rules: Sequence[Rule]) -> int:
    return math.prod(len(rule.nodes) for rule in rules)


class Rows(NamedTuple):
    """Some rows of the grid."""

    span: slice
    indices: list[Array]  # of each row, along every axis but the last
    factors: Array  # (batch, rows, n): each point's height and its factors on those axes
    values: Array  # (batch, rows, columns): the sum of the Gaussians


class Lattice:
    """The Gaussians about (batch, n, d) points: heights[i] · Π factors[axis][node, i].

    Each factor is scaled to peak at 1, and the heights so that the highest is 1. Narrow kernels and
    far points therefore cannot underflow, and `log_scale` says what was divided out.
    """

    def __init__(self, points: Array, widths: Array, rules: Sequence[Rule]) -> None:
        self.xp = xp = library_of(points)
        self.rules = [Rule(*map(xp.asarray, rule)) for rule in rules]
        self.factors: list[Array] = []
        least, log_heights = _LEAST_LOG / (len(rules) + 1), xp.zeros(points.shape[:2])
        for axis, rule in enumerate(self.rules):
            logs = rule.nodes[:, None] - points[:, None, :, axis]
            logs *= logs
            logs *= -0.5 / widths[:, :, axis, None] ** 2
            tops = logs.max(axis=1)
            logs -= tops[:, None]
            self.factors.append(xp.exp(xp.maximum(logs, least, out=logs), out=logs))
            log_heights += tops
        self.floor = math.exp(least)  # under every factor and height, so that sums have logarithms
        self.log_scale = log_heights.max(axis=1)
        self.heights = xp.exp(xp.maximum(log_heights - self.log_scale[:, None], least))

    def rows(self) -> Iterator[Rows]:
        *leading, last = self.factors
        batch, columns, count = last.shape
        for span in batches(cells(self.rules[:-1]), batch * max(columns, count), last):
            flat, indices, factors = (
                self.xp.arange(span.start, span.stop),
                [],
                self.heights[:, None],
            )
            for factor in reversed(leading):
                flat, index = flat // factor.shape[1], flat % factor.shape[1]
                factors = factors * factor.take(index, axis=1)
                indices.append(index)
            yield Rows(span, indices[::-1], factors, factors @ last.swapaxes(1, 2))


def groups(points: Array, rules: Sequence[Rule]) -> Iterator[slice]:
    """As many members of the batch at a time as make a batch."""
    factors = points.shape[1] * sum(len(rule.nodes) for rule in rules)
    return batches(len(points), max(cells(rules), factors), points)
