"""The exact recursion: the entropy of everything so far."""

import copy
import dataclasses
import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from renyiflow import rules
from renyiflow.devices import to_host
from renyiflow.errors import ParameterError
from renyiflow.estimators.exact.joint import LEAST_PAIRS, JointChannel
from renyiflow.estimators.exact.reservoir import Reservoir
from renyiflow.estimators.width import choose_sigma, require_sigma
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.gaussian import negative_log
from renyiflow.numerics.grid import pages
from renyiflow.numerics.grid.layout import for_fixed_kernel
from renyiflow.numerics.grid.stencils import BATCH
from renyiflow.numerics.grid.store import Grid, Packed, unpack
from renyiflow.numerics.samples import (
    ALL,
    Array,
    as_points,
    as_rows,
    as_samples,
    as_steps,
    check_keep,
    check_same_stream,
    describe,
    readings_shape,
    shape_of,
    warn_if_transposed,
)
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import TILE_SAMPLES, run_by_rows
from renyiflow.rules import peak

_COUNT, _PAIRS, _SKIPPED = range(3)  # a channel's totals; pairs are i ≠ j, in units of κ(0)
_TOLERANCE = 0.04  # nats, by which another width must read apart to be taken up
_SMOOTH = 0.1  # nats for a factor of e in the width. A density with no fine detail changes by less


class ExactEntropy:
    """Quadratic Rényi entropy of all samples so far, in nats, after every sample.

        (k + 1)² V ← k² V + 2 Σ κ(x − xᵢ) + κ(0);  H = −log V

    It equals `entropy` of the same samples with the same sigma. The time per sample is constant,
    and memory follows the range of the data, not its length.
    NaN and infinite samples are skipped. While there is no estimate, the reading is NaN.

    Vectors are the exception: all are kept, up to 131,072, and the time per sample grows with their
    number. Each dimension chooses its own width, again whenever the samples have doubled.

    Args:
        sigma: The kernel's deviation, in the samples' units. By default each channel chooses one
            as soon as it has varied, and refines it over its first 4,096 samples. Later it
            changes only if `entropy` would choose one that reads 0.04 nats apart. The samples so
            far are then stood in for by a few thousand of them, which costs about 0.02 nats.
        self_terms: False leaves out each sample's κ(0) with itself, which biases short streams
            low. There is then no estimate until two samples have come within about 4σ.
    """

    doubts_shape = True  # whether to warn of samples that look transposed

    def __init__(self, sigma: float | None = None, *, self_terms: bool = True) -> None:
        self._sigma = None if sigma is None else require_sigma(sigma)
        self._self_terms = bool(self_terms)
        self._channels: list[_Channel | JointChannel] = []

    @property
    def sigma(self) -> Array:
        """The width in use on each channel and dimension, or NaN where none has been chosen."""
        return np.array([each.sigma for each in self._channels] or [self._sigma], float)

    @property
    def skipped(self) -> Array:
        """How many invalid samples each channel has had."""
        return np.array([each.skipped for each in self._channels] or [0], np.int64)

    @property
    def entropy(self) -> Array:
        """The latest reading of each channel."""
        return np.array([each.reading(self._self_terms) for each in self._channels] or [np.nan])

    def update(self, x: ArrayLike, *, step: ArrayLike | None = None, keep: slice = ALL) -> Array:
        """Take samples shaped (time,) or (channels, time); return the entropy after each.

        Vectors, shaped (channels, dimensions, time), give (channels, time) joint entropies.
        The options are those of `ForgettingEntropy.update`. `step` matters only to a chosen width.
        """
        samples = as_samples(x, may_be_vectors=True)
        entropies = np.empty(readings_shape(samples))
        if not samples.size:
            return entropies
        check_keep(keep)
        rows, out = as_rows(samples), as_rows(entropies)
        if not self._channels:
            if self.doubts_shape:
                warn_if_transposed(rows)
            self._channels = [self._fresh_channel(*shape_of(rows)[1:]) for _ in rows]
        check_same_stream(rows, self._shape, dimensions=self._shape[2])
        if rows.ndim == 3:
            self._require_room([out.shape[1]] * len(out))
        steps = None if step is None else as_steps(to_host(step), rows)

        def work(some: slice) -> None:
            for start in range(0, out.shape[1], TILE_SAMPLES):
                times = slice(start, start + TILE_SAMPLES)
                tile = rows[some, ..., times]
                points = as_points(tile.reshape(-1, tile.shape[-1]))
                for row, own in enumerate(
                    points.reshape(len(tile), -1, tile.shape[-1]), some.start
                ):
                    known = None if steps is None else steps[row, ..., times]
                    self._channels[row].update(own, known, self._self_terms, out[row, times])

        run_by_rows(work, *out.shape)
        return entropies[..., keep]

    def _fresh_channel(self, axes: int, dimensions: int) -> "_Channel | JointChannel":
        if dimensions > 1:
            return JointChannel.fresh(axes, dimensions, self._sigma)
        return _Channel.fresh(axes, self._sigma)

    def _require_room(self, counts: list[int]) -> None:
        """Refuse before any channel has changed."""
        for channel, count in zip(self._channels, counts, strict=True):
            if isinstance(channel, JointChannel):
                channel.require_room(count)

    def merge(self, other: "ExactEntropy") -> Self:
        """Take in another estimator's samples, as if they had been fed to this one."""
        if self._sigma is None or self._sigma != other._sigma:
            raise ParameterError(
                f"merging needs the same given sigma, not {self._sigma} and {other._sigma}"
            )
        if not self._channels or not other._channels:
            self._channels = self._channels or copy.deepcopy(other._channels)
        elif self._shape != other._shape:
            raise ParameterError(
                f"cannot merge {describe(*self._shape)} and {describe(*other._shape)}"
            )
        else:
            self._require_room([each.count for each in other._channels])
            for ours, theirs in zip(self._channels, other._channels, strict=True):
                ours.absorb(theirs)  # type: ignore[arg-type]  # equal shapes mean the same class
        return self

    @property
    def _shape(self) -> tuple[int, int, int]:
        return len(self._channels), self._channels[0].axes, self._channels[0].dimensions

    def parameters(self) -> dict[str, Any]:
        """The settings that decide the output."""
        return {"sigma": self._sigma, "self_terms": self._self_terms}

    def state(self) -> dict[str, Any]:
        """A copy of all that is remembered, as plain arrays."""
        return {"channels": [each.state() for each in self._channels]}

    def restore(self, state: dict[str, Any]) -> None:
        """Carry on from the `state()` of an estimator with the same parameters."""
        self._channels = [
            (_Channel if "grid" in each else JointChannel).restored(each)
            for each in state["channels"]
        ]


@dataclasses.dataclass
class _Channel:
    axes: int
    sigma: float | None
    totals: Array
    grid: Grid
    reservoir: Reservoir | None  # unless the width was given
    dimensions = 1

    @property
    def count(self) -> int:
        return int(self.totals[_COUNT])

    @property
    def skipped(self) -> int:
        return int(self.totals[_SKIPPED])

    @classmethod
    def fresh(cls, axes: int, sigma: float | None) -> Self:
        grid = Grid(for_fixed_kernel(axes, sigma or 1.0))
        return cls(axes, sigma, np.zeros(3), grid, None if sigma else Reservoir(axes))

    def update(self, points: Array, steps: Array | None, self_terms: bool, out: Array) -> None:
        done = 0
        while done < len(out):
            count, is_due = (
                self.reservoir.take(points[:, done:]) if self.reservoir else (len(out), 0)
            )
            some = np.ascontiguousarray(points[:, done : done + count])
            self._advance(some, self_terms, out[done : done + count])
            done += count
            if is_due and self.reservoir:
                self._review(self.reservoir, np.nan if steps is None else float(steps[done - 1]))
                out[done - 1] = self.reading(self_terms)

    def _review(self, reservoir: Reservoir, step: float) -> None:
        """Choose the width again, and start over with it unless the old one reads the same."""
        count, points, weights = self.count, reservoir.points, reservoir.weights(self.count)
        step = step if step >= 0 else reservoir.step()
        even_points, even_weights = reservoir.with_silence(weights)
        sigma = choose_sigma(even_points, step, even_weights)
        if not sigma:
            return
        # Pairs of the copies that one point stands for are left out, unless they really are copies.
        own = weights @ weights - (reservoir.silence + 1) * reservoir.silence

        def rebuilt(width: float) -> tuple[Grid, float, float]:
            grid = Grid(for_fixed_kernel(self.axes, width))
            grid.add(points, weights)
            total = grid.sums(points) @ weights if reservoir.is_whole else grid.pair_sum()
            pairs = max(total - own, 0) * (count**2 - count) / (count**2 - own)
            return grid, pairs, math.log((pairs + count) * peak(width**2, self.axes))

        grid, pairs, reading = rebuilt(sigma)
        was = self.sigma or sigma
        change = math.inf if reservoir.is_whole else abs(reading - rebuilt(was)[2])
        reservoir.is_settled = change < _SMOOTH * abs(math.log(sigma / was))
        if change > _TOLERANCE:
            self.sigma, self.grid, self.totals[_PAIRS] = sigma, grid, pairs

    def _advance(self, points: Array, self_terms: bool, out: Array) -> None:
        done, height = 0, self._height
        while True:
            done = _recur(self.grid.packed, points, done, self.totals, height, self_terms, out)
            if done == len(out):
                return
            self.grid.make_room()

    @property
    def _height(self) -> float:
        return peak(self.sigma**2, self.axes) if self.sigma else 0.0

    def reading(self, self_terms: bool) -> float:
        count, pairs, _ = self.totals
        return 0.0 - math.log(_potential(count, pairs, self._height, self_terms))

    def absorb(self, other: Self) -> None:
        self.grid.absorb(other.grid)
        self.totals += other.totals
        self.totals[_PAIRS] = self.grid.pair_sum() - self.totals[_COUNT]

    def state(self) -> dict[str, Any]:
        return vars(self) | {
            "totals": self.totals.copy(),
            "grid": self.grid.state(),
            "reservoir": self.reservoir and self.reservoir.state(),
        }

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        channel = cls.fresh(state["axes"], state["sigma"])
        channel.totals[:] = state["totals"]
        channel.grid.restore(state["grid"])
        channel.reservoir = state["reservoir"] and Reservoir.restored(state["reservoir"])
        return channel


@inlined
def _potential(count: float, pairs: float, height: float, self_terms: bool) -> float:
    """V, or NaN while there is no estimate."""
    if not (height and count and (self_terms or pairs >= LEAST_PAIRS)):
        return np.nan
    return height * ((pairs + count) / count**2 if self_terms else pairs / (count * (count - 1)))


@inlined
def _to_entropies(potentials: Array) -> None:
    whole = len(potentials) - len(potentials) % LANES
    for first in range(0, whole, LANES):
        some = simd.load(potentials, first)
        simd.store(potentials, first, simd.fma(some, 0.0, negative_log(some)))  # NaN stays NaN
    for index in range(whole, len(potentials)):
        potentials[index] = 0.0 - math.log(potentials[index])


@kernel
def _recur(
    grid: Packed,
    points: Array,
    start: int,
    totals: Array,
    height: float,
    self_terms: bool,
    out: Array,
) -> int:
    """Eq. 5. Returns how far it got before the grid was full. Until the end, `out` holds V."""
    tables, layout = unpack(grid)
    batch, variance = tables.batches[0], 2 * layout.spread
    for first in range(start, len(out), BATCH):
        planned = pages.plan(tables, batch, points, first, len(out), layout)
        xs, ys, potentials = points[0, first:], points[-1, first:], out[first:]
        count, pairs = totals[_COUNT], totals[_PAIRS]
        for index in range(planned):
            if batch["at"][index] >= 0 or rules.is_valid(xs[index], ys[index]):
                near = pages.read(tables, batch, index, variance, layout)
                if not pages.place(tables, batch, index, 1.0, layout):
                    return first + index
                totals[_COUNT] = count = count + 1
                totals[_PAIRS] = pairs = pairs + 2 * near
            else:
                totals[_SKIPPED] += 1
            potentials[index] = _potential(count, pairs, height, self_terms)
    _to_entropies(out)
    return len(out)
