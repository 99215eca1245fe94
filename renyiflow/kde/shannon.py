"""Shannon's entropy of a kernel density on a box, and its gradient.

Let kᵢ be the Gaussian about xᵢ, scaled so that p = Σ kᵢ integrates to 1 on the box. Then

    H = −Σᵢ ∫ kᵢ log p;  ∂H/∂xᵢ = −∫ kᵢ (log p + H) (t − xᵢ) dt / h²

where the H inside comes from the normalisation. So all that the grid must give is the integral of
kᵢ log p and its first moments.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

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


class Backdrop(NamedTuple):
    """The density of points that stay where they are."""

    values: Array  # (batch, rows, columns), each integrating to 1
    log_masses: Array  # (batch,): what they were divided by


def backdrop(points: Array, widths: Array, rules: Sequence[Rule]) -> Backdrop:
    gaussians = Lattice(points, widths, rules)
    _, _, log_masses = _normalise(gaussians)
    values = gaussians.xp.concatenate([rows.values for rows in gaussians.rows()], axis=1)
    return Backdrop(values, log_masses)


def on_unit_cube(
    points: Array,
    widths: Array,
    rules: Sequence[Rule],
    behind: Callable[[slice], Backdrop] | None = None,
) -> tuple[Array, Array]:
    """The entropies, which are never above zero, and their gradients.

    `behind` gives, for some members of the batch, a density that the points add to.
    """
    xp = library_of(points)
    entropies, gradients = xp.empty(len(points)), xp.empty(points.shape)
    for members in lattice.groups(points, rules):
        gaussians = Lattice(points[members], widths[members], rules)
        masses, centres, log_masses = _normalise(gaussians)
        rest = None
        if behind:
            fixed = behind(members)
            log_totals = xp.logaddexp(log_masses, fixed.log_masses)
            ours = xp.exp(log_masses - log_totals)[:, None]
            gaussians.heights *= ours
            masses *= ours
            rest = fixed.values * xp.exp(fixed.log_masses - log_totals)[:, None, None]
        entropy, integrals, moments = _integrate_logs(gaussians, rest)
        entropies[members] = entropy
        shares = (entropy[:, None] * masses)[..., None]
        pushes = (integrals[..., None] + shares) * points[members] - moments - shares * centres
        gradients[members] = pushes / widths[members] ** 2
    return entropies, gradients


def _normalise(gaussians: Lattice) -> tuple[Array, Array, Array]:
    """Scale the heights so that p integrates to 1.

    Returns each kᵢ's mass and centre of mass, and the logarithm of the mass before scaling.
    """
    masses, centres = [], []
    for (nodes, weights), factor in zip(gaussians.rules, gaussians.factors, strict=True):
        masses.append(weights @ factor)
        centres.append((weights * nodes) @ factor / masses[-1])
    unscaled = math.prod(masses)
    xp, totals = gaussians.xp, (gaussians.heights * unscaled).sum(axis=1)
    gaussians.heights /= totals[:, None]
    log_masses = xp.log(totals) + gaussians.log_scale
    return gaussians.heights * unscaled, xp.stack(centres, axis=2), log_masses


def _integrate_logs(gaussians: Lattice, rest: Array | None) -> tuple[Array, Array, Array]:
    """For p = Σ kᵢ + rest: H; ∫ kᵢ log p, shaped (batch, n); and ∫ kᵢ log p · t, (batch, n, d)."""
    xp, (*leading, last) = gaussians.xp, gaussians.rules
    integrals, of_rest = xp.zeros(gaussians.heights.shape), xp.zeros(len(gaussians.heights))
    moments = xp.zeros((*integrals.shape, len(gaussians.rules)))
    columns = gaussians.factors[-1] * last.weights[:, None]
    moment_columns = columns * last.nodes[:, None]
    for rows in gaussians.rows():
        along = list(zip(leading, rows.indices, strict=True))
        weights = math.prod((rule.weights[index] for rule, index in along), start=xp.ones(1))
        logs = rows.values
        if rest is not None:
            logs += rest[:, rows.span]
        xp.log(logs, out=logs)
        if rest is not None:
            of_rest += ((rest[:, rows.span] * logs) @ last.weights) @ weights
        by_row = (logs @ columns) * rows.factors
        integrals += weights @ by_row
        for axis, (rule, index) in enumerate(along):
            moments[..., axis] += (weights * rule.nodes[index]) @ by_row
        moments[..., -1] += weights @ ((logs @ moment_columns) * rows.factors)
    return -integrals.sum(axis=1) - of_rest, integrals, moments
