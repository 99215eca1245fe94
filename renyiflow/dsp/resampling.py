"""Polyphase resampling by any ratio, with the filter of `scipy.signal.resample_poly`."""

import functools
import math
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from renyiflow.dsp.filtering import working_type
from renyiflow.errors import ParameterError
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.ordering import row_major
from renyiflow.numerics.samples import Array, axes_of, check_same_stream, interleaved
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import run_by_tile
from renyiflow.state import Stateful

MAX_RATIO = 1 << 18  # up or down
_LOBES, _KAISER_BETA = 10, 5.0  # of the sinc on either side, and its window
_MOST_WEIGHTS = 1 << 18  # in the table. If the phases need more, they are interpolated
_TAPS_IN_A_SAMPLE = 100  # that cost about as much as a sample does in other kernels


def ratio_of(new_rate: float, old_rate: float) -> Fraction:
    """The simplest one that rounding allows."""
    if not 1 / MAX_RATIO <= new_rate / old_rate <= MAX_RATIO:
        raise ParameterError(
            f"{old_rate:g} to {new_rate:g} samples/s is a change of over {MAX_RATIO:,} times: "
            "resample in two steps"
        )
    return Fraction(new_rate / old_rate).limit_denominator(10**9)


@inlined
def _products(values: Array, first: int, weights: Array) -> Any:
    sums = simd.splat(values.dtype.type(0))
    for at in range(0, len(weights), LANES):
        sums = simd.fma(simd.load(values, first + at), simd.load(weights, at), sums)
    return sums


@inlined
def _four_products(values: Array, first: int, apart: int, weights: Array) -> Any:
    """Loads limit the speed, and these share those of the weights."""
    a = b = c = d = simd.splat(values.dtype.type(0))
    for at in range(0, len(weights), LANES):
        these = simd.load(weights, at)
        a = simd.fma(simd.load(values, first + at), these, a)
        b = simd.fma(simd.load(values, first + at + apart), these, b)
        c = simd.fma(simd.load(values, first + at + 2 * apart), these, c)
        d = simd.fma(simd.load(values, first + at + 3 * apart), these, d)
    return a, b, c, d


@inlined
def _store(sums: Any, axes: int, out: Array, index: int) -> None:
    if axes == 1:
        out[index] = simd.total(sums)
    else:
        out[2 * index], out[2 * index + 1] = simd.totals_of_pairs(sums)


@kernel
def _interpolate(
    values: Array, table: Array, axes: int, walk: tuple[int, int, int, int], out: Array
) -> None:
    """Rows hold interleaved axes.

    The first output's taps start at sample `first`, and it lies `phase`/`up` of a sample further.
    """
    (first, phase, up, down), phases, count = walk, len(table) - 1, out.shape[1] // axes
    whole, rest = divmod(down, up)
    for row in range(len(out)):
        source, target, at, past, index = values[row], out[row], first, phase, 0
        while index < count:
            # Outputs that are `up` apart have the same phase.
            is_fourfold = phases == up and index + 4 * up <= count
            for each in range(index, min(index + up, count)):
                if is_fourfold:
                    a, b, c, d = _four_products(source, axes * at, axes * down, table[past])
                    _store(a, axes, target, each)
                    _store(b, axes, target, each + up)
                    _store(c, axes, target, each + 2 * up)
                    _store(d, axes, target, each + 3 * up)
                else:
                    place = past * (phases / up)
                    sums = _products(source, axes * at, table[int(place)])
                    if phases != up:
                        following = _products(source, axes * at, table[int(place) + 1])
                        sums = simd.fma(following - sums, out.dtype.type(place % 1), sums)
                    _store(sums, axes, target, each)
                at, past = at + whole, past + rest
                at, past = at + (past >= up), past - up * (past >= up)
            at, index = at + 3 * down * is_fourfold, index + up + 3 * up * is_fourfold


class Resampler(Stateful):
    """Output m lies at input m/ratio, with no delay. Samples outside a stretch count as zero."""

    state_fields: ClassVar = {"held": "_held", "position": "position", "made": "made"}

    def __init__(self, ratio: Fraction, start: int = 0) -> None:
        self._up, self._down = ratio.as_integer_ratio()
        self._reach = _LOBES * max(1 / ratio, Fraction(1))  # input samples on either side
        self._ahead = math.ceil(self._reach)
        self._taps = -(-2 * self._ahead // LANES) * LANES
        self._table = functools.cache(self._table_for)
        self._held: Array | None = None
        self.position, self.made = start, self._outputs_before(start)  # the next index of each

    def _outputs_before(self, index: int) -> int:
        return -(-index * self._up // self._down)

    def _table_for(self, dtype: np.dtype[Any]) -> Array:
        """A row for each phase and one more, with a weight for each float."""
        phases, axes = min(self._up, max(_MOST_WEIGHTS // self._taps, 1)), axes_of(dtype)
        lags = np.arange(phases + 1)[:, None] / phases - np.arange(-self._taps, 0) - self._ahead - 1
        places = (lags / float(self._reach)).clip(-1, 1)
        weights = np.sinc(_LOBES * places) * np.i0(_KAISER_BETA * np.sqrt(1 - places**2))
        weights *= phases / weights[:-1].sum()
        return np.asarray(weights.repeat(axes, axis=1), np.finfo(dtype).dtype)

    def update(self, samples: Array) -> Array:
        """Take (channels, time) samples. Returns the outputs that need no later ones."""
        if self._held is None:
            self._held = np.zeros((len(samples), self._taps), working_type(samples, False))
        check_same_stream(samples, (len(self._held), axes_of(self._held.dtype)))
        samples, start, first = row_major(samples), self.position, self.made
        self.position += samples.shape[1]
        self.made = max(self._outputs_before(self.position - self._ahead), first)
        # Only the seam with the samples before is copied.
        seam = np.concatenate([self._held, samples[:, : self._taps]], axis=1)
        out = np.empty((len(samples), self.made - first), working_type(seam, False))
        later = min(self._outputs_before(start + self._taps - self._ahead), self.made)
        self._fill(seam, start - self._taps, first, out[:, : later - first])
        self._fill(samples, start, later, out[:, later - first :])
        latest = samples if samples.shape[1] > self._taps else seam
        self._held = latest[:, -self._taps :].astype(out.dtype)
        return out

    def finish(self) -> Array:
        """The outputs that lie before the end of the samples, and were waiting for more."""
        assert self._held is not None
        return self.update(np.zeros_like(self._held[:, : self._ahead]))

    def _fill(self, run: Array, start: int, first: int, out: Array) -> None:
        """With the outputs from `first` on, given a run of samples from index `start` on."""
        if not out.size:
            return
        table, axes = self._table(out.dtype), axes_of(out.dtype)
        values, parts = interleaved(run, axes, table.dtype), out.view(table.dtype)

        def work(rows: slice, outputs: slice) -> None:
            index, phase = divmod((first + outputs.start) * self._down, self._up)
            walk = index + self._ahead + 1 - self._taps - start, phase, self._up, self._down
            target = parts[rows, axes * outputs.start : axes * outputs.stop]
            _interpolate(values[rows], table, axes, walk, target)

        run_by_tile(work, len(out), out.shape[1], size=-(-self._taps // _TAPS_IN_A_SAMPLE))
