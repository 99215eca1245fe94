"""Shannon's entropy of a kernel density on a box, and its gradient.

Let kᵢ be the Gaussian about xᵢ, scaled so that p = Σ kᵢ integrates to 1 on the box. Then

    H = −Σᵢ ∫ kᵢ log p;  ∂H/∂xᵢ = −∫ kᵢ (log p + H) (t − xᵢ) dt / h²

where the H inside comes from the normalisation. So all that the grid must give is the integral of
kᵢ log p and its first moments.
"""

import math
from collections.abc import Sequence

from numpy.typing import ArrayLike

from renyiflow.kde import lattice
from renyiflow.kde.inputs import Array, Cloud, library_of
from renyiflow.kde.lattice import Lattice, Rule


def entropy_and_gradient(
    points: ArrayLike, bounds: ArrayLike, bandwidth: ArrayLike | None = 0.25, grid: int = 100
) -> tuple[Array, Array]:
    """−∫ p log p, in nats, for the kernel density p normalised on a box, and its gradient.

    Args:
        points: Shaped (batch, n, d), for results shaped (batch,) and (batch, n, d); or (n, d).
            They may lie outside the box.
        bounds: The box, as a low and a high for each axis, or one pair for all.
        bandwidth: As for `density`. The gradient holds it fixed, even if it came from the points.
        grid: Nodes of the trapezoid rule on each axis, both ends included. They should be no
            more than a bandwidth apart.
    """
    cloud = Cloud.checked(points, bandwidth)
    box, unit, widths = cloud.in_box(bounds)
    rules = lattice.trapezoid(grid, unit.shape[2], unit.shape[1])
    entropies, gradients = on_unit_cube(unit, widths, rules)
    gradients /= library_of(unit).asarray(box.sides)
    return cloud.as_given(entropies + box.log_volume), cloud.as_given(gradients)


def on_unit_cube(points: Array, widths: Array, rules: Sequence[Rule]) -> tuple[Array, Array]:
    """The entropies, which are never above zero, and their gradients."""
    xp = library_of(points)
    entropies, gradients = xp.empty(len(points)), xp.empty(points.shape)
    for members in lattice.groups(points, rules):
        gaussians = Lattice(points[members], widths[members], rules)
        masses, centres = _normalise(gaussians)
        integrals, moments = _integrate_logs(gaussians)
        entropies[members] = entropy = -integrals.sum(axis=1)
        shares = (entropy[:, None] * masses)[..., None]
        pushes = (integrals[..., None] + shares) * points[members] - moments - shares * centres
        gradients[members] = pushes / widths[members] ** 2
    return entropies, gradients


def _normalise(gaussians: Lattice) -> tuple[Array, Array]:
    """Scale the heights so that p integrates to 1. Returns each kᵢ's mass and centre of mass."""
    masses, centres = [], []
    for (nodes, weights), factor in zip(gaussians.rules, gaussians.factors, strict=True):
        masses.append(weights @ factor)
        centres.append((weights * nodes) @ factor / masses[-1])
    unscaled = math.prod(masses)
    gaussians.heights /= (gaussians.heights * unscaled).sum(axis=1, keepdims=True)
    return gaussians.heights * unscaled, gaussians.xp.stack(centres, axis=2)


def _integrate_logs(gaussians: Lattice) -> tuple[Array, Array]:
    """∫ kᵢ log p, shaped (batch, n), and ∫ kᵢ log p · t, shaped (batch, n, d)."""
    xp, (*leading, last) = gaussians.xp, gaussians.rules
    integrals = xp.zeros(gaussians.heights.shape)
    moments = xp.zeros((*integrals.shape, len(gaussians.rules)))
    columns = gaussians.factors[-1] * last.weights[:, None]
    moment_columns = columns * last.nodes[:, None]
    for rows in gaussians.rows():
        logs = xp.log(rows.values, out=rows.values)
        along = list(zip(leading, rows.indices, strict=True))
        weights = math.prod((rule.weights[index] for rule, index in along), start=xp.ones(1))
        by_row = (logs @ columns) * rows.factors
        integrals += weights @ by_row
        for axis, (rule, index) in enumerate(along):
            moments[..., axis] += (weights * rule.nodes[index]) @ by_row
        moments[..., -1] += weights @ ((logs @ moment_columns) * rows.factors)
    return integrals, moments
