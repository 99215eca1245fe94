"""Distances between two sets of points, a batch at a time."""

from collections.abc import Iterator

from renyiflow.kde.inputs import Array, batches

Place = tuple[slice, slice]  # some members of the batch, and some of their points


def places(points: Array, values_each: int) -> Iterator[Place]:
    """Cut (batch, n, d) points into batches, given how many values each point needs."""
    batch, count, _ = points.shape
    for members in batches(batch, count * values_each, points):
        for rows in batches(count, values_each, points):
            yield members, rows


def squared_distances(points: Array, others: Array) -> Iterator[tuple[Place, Array]]:
    """Slices of the (batch, n, m) matrix. Differences come first, so near points lose no digits."""
    columns = others.swapaxes(1, 2).copy()
    for members, rows in places(points, others.shape[1]):
        squared: Array = 0.0
        for axis in range(points.shape[2]):
            along = points[members, rows, axis, None] - columns[members, None, axis]
            along *= along
            along += squared
            squared = along
        yield (members, rows), squared
