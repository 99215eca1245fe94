"""New points that raise a kernel density's entropy as far as they can.

The entropy has many local maxima, and saddles wherever points coincide or stand symmetrically. So
the search climbs from several random starts that favour empty places; then, a few times over, it
moves some points of the best result elsewhere and climbs again.
"""

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import to_host
from renyiflow.errors import ParameterError, require_count
from renyiflow.kde import objectives
from renyiflow.kde.inputs import Array, Box, Cloud, library_of
from renyiflow.kde.objectives import Objective
from renyiflow.kde.pairs import squared_distances
from renyiflow.kde.truncated import log_sum

MAX_COUNT = 4096
_MOST_COST = 1e10  # of one trial; see Objective.cost
_BUDGET = 4e6  # the cost of a member's trials, all together
_MOST_TRIALS, _ROUNDS = 24, 4
_CANDIDATES = 12  # places drawn for each point, of which the emptiest is taken
_ROUNDING = 1e-13  # nats


def max_entropy_sample(
    points: ArrayLike,
    count: int,
    bounds: ArrayLike,
    bandwidth: ArrayLike | None = 0.25,
    seed: int | None = 1,
    *,
    grid: int = 100,
) -> Array:
    """`count` new points in a box that, with the given ones, make the density most nearly flat.

    They maximise `entropy_and_gradient` on this `grid`. Where that has over two million cells, or
    is too coarse to see the kernel, they maximise the same entropy by Gauss's rule, or failing
    that, `quadratic_entropy_and_gradient` on the box, which suits any number of axes.

    Args:
        points: Shaped (batch, n, d), for a result shaped (batch, count, d); or (n, d). n may be 0.
        bounds: The box, as a low and a high for each axis, or one pair for all.
        bandwidth: As for `density`, in the points' units.
        seed: The same seed and input give the same points. None draws a fresh one.
    """
    count = require_count("count", count, least=0, most=MAX_COUNT)
    grid = require_count("grid", grid, least=2)
    rng = np.random.default_rng(None if seed is None else require_count("seed", seed, least=0))
    cloud = Cloud.checked(points, bandwidth, least=0)
    box, fixed, widths = cloud.in_box(bounds)
    new = np.empty((len(fixed), 0, fixed.shape[2]))
    if count:
        new = _Search(to_host(fixed), to_host(widths), rng).run(count, grid)
    placed = _place(new, box, np.float32 if cloud.is_float32 else np.float64)
    return cloud.as_given(library_of(fixed).asarray(placed))


def _place(unit: Array, box: Box, dtype: type[np.floating]) -> Array:
    """Points of the unit cube in the box, where rounding must not carry them out of it."""
    placed = np.clip(box.low + unit * box.sides, box.low, box.high).astype(dtype)
    placed = np.where(placed < box.low, np.nextafter(placed, dtype(np.inf)), placed)
    placed = np.where(placed > box.high, np.nextafter(placed, dtype(-np.inf)), placed)
    if (placed < box.low).any():
        raise ParameterError("no float32 lies within the bounds: give float64 points")
    return placed


class _Search:
    def __init__(self, fixed: Array, widths: Array, rng: np.random.Generator) -> None:
        self._fixed, self._widths, self._rng = fixed, widths, rng

    def run(self, count: int, grid: int) -> Array:
        batch, known, axes = self._fixed.shape
        quick, final = objectives.choose(self._fixed, self._widths, count, grid)
        if max(quick.cost(count), final.cost(count)) > _MOST_COST:
            raise ParameterError(
                f"{count:,} new points among {known:,} on {axes} axes would take hours: "
                "ask for fewer at a time"
            )
        filling = count * known * axes  # a start's cost, spread over the steps of its climb
        trials = int(np.clip(_BUDGET / (quick.cost(count) + filling), 1, _MOST_TRIALS))
        everyone = np.arange(batch)
        members = everyone.repeat(trials)
        best, highest = np.empty((batch, count, axes)), np.full(batch, -np.inf)
        for turn in range(_ROUNDS if trials > 1 else 1):
            moved = min(turn, count) or count
            order = self._rng.random((len(members), count)).argsort(axis=1)
            kept = best[members[:, None], order[:, moved:]]
            new = self._climb(quick, self._fill(kept, members, count), members, 1e-6, 100)
            entropies = quick(new, members)[0].reshape(batch, trials)
            winners = everyone * trials + entropies.argmax(axis=1)
            is_better = entropies.flat[winners] > highest + _ROUNDING
            best[is_better] = new[winners[is_better]]
            highest[is_better] = entropies.flat[winners[is_better]]
        # One by one, so that no member's last digits wait on another's.
        for member in everyone[:, None]:
            for objective in [quick] if quick is final else [quick, final]:
                best[member] = self._climb(objective, best[member], member, 1e-10, 300)
        return best

    def _fill(self, new: Array, members: Array, count: int) -> Array:
        """Add points up to `count`, each at the emptiest of a few random places."""
        fixed, (trials, _, axes) = self._fixed[members], new.shape
        # A kernel much narrower than the gaps would find every place equally empty.
        gap = (fixed.shape[1] + count) ** (-1 / axes)
        widths = np.clip(self._widths[members], gap / 4, 1.0)
        while new.shape[1] < count:
            places = self._rng.random((trials, _CANDIDATES, axes))
            crowding = np.zeros((trials, _CANDIDATES))
            if (others := np.concatenate([fixed, new], axis=1)).size:
                for place, squared in squared_distances(places / widths, others / widths):
                    crowding[place] = log_sum(-0.5 * squared)
            # The emptiest place is not always the best, so some trials look at fewer.
            choices = self._rng.integers(1, _CANDIDATES + 1, (trials, 1))
            crowding[np.arange(_CANDIDATES) >= choices] = np.inf
            chosen = places[np.arange(trials), crowding.argmin(axis=1)]
            new = np.concatenate([new, chosen[:, None]], axis=1)
        return new

    def _climb(
        self, objective: Objective, start: Array, members: Array, tolerance: float, steps: int
    ) -> Array:
        """Raise every trial's entropy with one run of L-BFGS-B."""
        from scipy import optimize  # type: ignore[import-untyped, unused-ignore]

        # Lengths are in bandwidths, and the loss is the logarithm of what each entropy lacks of
        # the uniform density's. The optimiser then sees much the same problem at any scale.
        units = np.broadcast_to(np.minimum(self._widths[members], 1.0), start.shape)
        weight = self._fixed.shape[1] + start.shape[1]
        at_first = np.maximum(-objective(start, members)[0], 0) + _ROUNDING

        def loss(flat: Array) -> tuple[float, Array]:
            entropies, gradients = objective(flat.reshape(start.shape) * units, members)
            lacks = np.maximum(-entropies, 0) + _ROUNDING
            slopes = gradients * units * (-weight / lacks[:, None, None])
            return weight * np.log(lacks / at_first).sum(), slopes.ravel()

        found = optimize.minimize(
            loss,
            (start / units).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0, 1 / units.ravel()),
            options={"maxiter": steps, "ftol": tolerance, "gtol": tolerance},
        )
        return found.x.reshape(start.shape) * units
