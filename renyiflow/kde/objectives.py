"""The entropy of fixed points and new ones together, as a function of the new ones.

All is on the host, in the unit cube. Fixed points are (batch, n, d), and widths (batch, 1, d).
"""

import functools
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from renyiflow.kde import lattice, shannon, truncated
from renyiflow.kde.inputs import Array
from renyiflow.kde.lattice import Rule

_SEARCH_CELLS, _FINAL_CELLS = 1 << 17, 1 << 21
_KEPT_CELLS = 1 << 25  # of the fixed points' densities, over the batch
_COARSEST = 8.0  # bandwidths between nodes, past which a grid no longer sees the points
_FIXED_TERMS = 1 << 22  # that are worth spending on the overlaps of the fixed points


class Objective(Protocol):
    def __call__(self, new: Array, members: Array) -> tuple[Array, Array]:
        """Entropies and gradients for (trials, count, d) points, each for one of `members`."""

    def cost(self, count: int) -> float:
        """Roughly the nanoseconds that one trial takes."""


class Shannon:
    """The fixed points' density is worked out once for each member, while there is room."""

    def __init__(self, fixed: Array, widths: Array, rules: Sequence[Rule]) -> None:
        self._known, self._widths, self.rules = fixed.shape[1], widths, rules

        @functools.lru_cache(_KEPT_CELLS // lattice.cells(rules))
        def backdrop(member: int) -> shannon.Backdrop:
            return shannon.backdrop(fixed[member, None], widths[member, None], rules)

        self._backdrop = backdrop

    def __call__(self, new: Array, members: Array) -> tuple[Array, Array]:
        def behind(trials: slice) -> shannon.Backdrop:
            each = map(self._backdrop, members[trials].tolist())
            return shannon.Backdrop(*map(np.concatenate, zip(*each, strict=True)))

        widths = self._widths[members]
        return shannon.on_unit_cube(new, widths, self.rules, behind if self._known else None)

    def cost(self, count: int) -> float:
        nodes = sum(len(rule.nodes) for rule in self.rules)
        return float(lattice.cells(self.rules) * (6 + count / 4) + 5 * count * nodes)


class Quadratic:
    """What the fixed points give among themselves is summed once."""

    def __init__(self, fixed: Array, widths: Array) -> None:
        self._fixed, self._widths = fixed, widths
        batch, count, axes = fixed.shape
        self._log_z = self._log_v = np.full(batch, -np.inf)
        if count:
            # This constant only weighs one term against another, so a sample of rows will do.
            some = fixed[:, :: min(-(-(count**2) * axes // _FIXED_TERMS), count)]
            rows = truncated.overlaps(some, fixed, widths).logs
            self._log_v = truncated.log_sum(rows) + math.log(count / some.shape[1])
            self._log_z = truncated.log_sum(truncated.masses(fixed, widths).logs)

    def __call__(self, new: Array, members: Array) -> tuple[Array, Array]:
        widths, fixed = self._widths[members], self._fixed[members]
        own = truncated.masses(new, widths)
        shared = [truncated.overlaps(new, others, widths) for others in (new, fixed) if others.size]
        log_z = np.logaddexp(self._log_z[members], truncated.log_sum(own.logs))
        log_v = self._log_v[members]
        for ways, part in enumerate(shared, start=1):  # a fixed and a new point pair both ways
            log_v = np.logaddexp(log_v, truncated.log_sum(part.logs) + math.log(ways))
        pulls = sum(part.gradient(log_v) for part in shared)
        return 2 * log_z - log_v, 2 * (own.gradient(log_z) - pulls)

    def cost(self, count: int) -> float:
        return float(80 * count * (count + self._fixed.shape[1]) * self._fixed.shape[2])


def choose(fixed: Array, widths: Array, count: int, grid: int) -> tuple[Objective, Objective]:
    """A quick objective to search with, and the one to finish on."""
    _, known, axes = fixed.shape
    narrowest = widths.min(axis=(0, 1))
    final: Objective | None = None
    if grid**axes <= _FINAL_CELLS and narrowest.min() * (grid - 1) * _COARSEST >= 1:
        final = Shannon(fixed, widths, lattice.trapezoid(grid, axes, known + count))
    # Gauss's rule is as accurate as a fine trapezoid with a small fraction of the cells.
    needed = [math.ceil(1.5 / width) + 4 for width in narrowest]
    if isinstance(final, Shannon):
        pairs = zip(needed, final.rules, strict=True)
        rules = [
            lattice.gauss_legendre(nodes) if nodes < min(grid, 200) else rule
            for nodes, rule in pairs
        ]
        is_quick = lattice.cells(rules) <= _SEARCH_CELLS
        return Shannon(fixed, widths, rules) if is_quick else Quadratic(fixed, widths), final
    if math.prod(needed) <= _SEARCH_CELLS and max(needed) < 200:
        final = Shannon(fixed, widths, [lattice.gauss_legendre(nodes) for nodes in needed])
    final = final or Quadratic(fixed, widths)
    return final, final
