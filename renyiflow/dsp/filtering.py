"""Polyphase filtering: a decimating FIR filter, and a bank of them that shares one FFT."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import is_on_gpu
from renyiflow.errors import ParameterError
from renyiflow.numerics import simd
from renyiflow.numerics.compiler import kernel
from renyiflow.numerics.samples import Array, axes_of, fits_float32
from renyiflow.numerics.simd import LANES
from renyiflow.numerics.threads import run_by_tile

MAX_TAPS = 1 << 23
_STRIDE = 4 * LANES  # values a pass: four sums in flight hide the latency of a multiply-add
_KAISER_BETA = 8.0  # 80 dB down in the stop band
_LEAST_OUTPUTS = 16  # of a tile, so that a channel's outputs fill whole cache lines


def low_pass(decimation: int, taps_per_output: int = 12) -> Array:
    """A Kaiser-windowed sinc of unit gain, with half power at ±1/(2·decimation) cycles a sample.

    Neighbours in a bank of these share the power of a signal between them, and white noise comes
    out white.
    """
    count = decimation * taps_per_output
    if decimation == 1:
        return np.ones(1)

    def windowed_sinc(times: Array, window: Array, width: float) -> Array:
        taps = np.sinc(width * times) * window
        return np.asarray(taps / taps.sum())

    def sampled(count: int) -> tuple[Array, Array]:
        times = (np.arange(count) - (count - 1) / 2) * taps_per_output / count
        return times, np.kaiser(count, _KAISER_BETA)

    # Past 64 phases the width no longer depends on them, so it is found on a short filter.
    times, window = sampled(min(count, 64 * taps_per_output))
    low, high = 0.0, 2.0
    for _ in range(40):
        width = (low + high) / 2
        is_narrow = windowed_sinc(times, window, width) @ np.cos(np.pi * times) < 0.5**0.5
        low, high = (width, high) if is_narrow else (low, width)
    return windowed_sinc(*sampled(count), width)


def as_taps(taps: ArrayLike) -> Array:
    array = np.asarray(taps)
    if array.dtype.kind not in "iufc" or array.ndim != 1 or not 1 <= array.size <= MAX_TAPS:
        raise ParameterError(f"taps must be a list of 1 to {MAX_TAPS:,} numbers")
    if not np.isfinite(array).all():
        raise ParameterError("taps must be finite")
    return array.astype(np.result_type(array, float))


@kernel
def _fold(values: Array, weights: Array, period: int, sums: Array, count: int) -> None:
    """sums[i] = Σₜ weights[t, i mod period] · values[i + t·period], on each row."""
    for row in range(len(values)):
        source, target, phase = values[row], sums[row], 0
        for first in range(0, count, _STRIDE):
            a = b = c = d = simd.splat(source.dtype.type(0))
            for tap in range(len(weights)):
                at, these = first + tap * period, weights[tap]
                a = simd.fma(simd.load(source, at), simd.load(these, phase), a)
                b = simd.fma(simd.load(source, at + 16), simd.load(these, phase + 16), b)
                c = simd.fma(simd.load(source, at + 32), simd.load(these, phase + 32), c)
                d = simd.fma(simd.load(source, at + 48), simd.load(these, phase + 48), d)
            simd.store(target, first, a)
            simd.store(target, first + 16, b)
            simd.store(target, first + 32, c)
            simd.store(target, first + 48, d)
            phase = (phase + _STRIDE) % period


@kernel
def _zero_invalid(values: Array) -> None:
    for index in range(len(values)):
        values[index] = values[index] if np.isfinite(values[index]) else 0


class Polyphase:
    """Real taps dealt out to `phases` branches. Each group of so many samples gives one output."""

    def __init__(self, taps: Array, phases: int) -> None:
        self.phases = phases
        # Oldest sample first, so that an output is a product with the samples as they lie.
        self.branches = np.pad(taps, (0, -len(taps) % phases))[::-1].reshape(-1, phases)
        self.lead = self.branches.size - phases
        self._weights = functools.cache(self._weights_for)

    def _weights_for(self, dtype: np.dtype[Any]) -> Array:
        """A tap for each float, wrapped round so that a pass may start anywhere."""
        weights = np.repeat(self.branches, axes_of(dtype), axis=1)
        return np.pad(weights, [(0, 0), (0, _STRIDE)], "wrap").astype(np.finfo(dtype).dtype)

    def apply(
        self,
        run: Array,
        dtype: np.dtype[Any],
        use: Callable[[slice, slice, Array], None],
        zeroes_invalid: bool = False,
    ) -> None:
        """Give `use` each tile's rows, outputs and branch sums, shaped (rows, outputs, phases)."""
        weights, phases, axes = self._weights(dtype), self.phases, axes_of(dtype)

        def work(rows: slice, outputs: slice) -> None:
            first, stop = outputs.start * phases, outputs.stop * phases + self.lead
            samples, count = run[rows, first:stop], stop - first - self.lead
            padded = np.empty((len(samples), stop - first + _STRIDE), dtype)
            padded[:, :-_STRIDE], padded[:, -_STRIDE:] = samples, 0
            sums, real = np.empty((len(samples), count + _STRIDE), dtype), weights.dtype
            if zeroes_invalid:
                _zero_invalid(padded.view(real).reshape(-1))
            _fold(padded.view(real), weights, axes * phases, sums.view(real), axes * count)
            use(rows, outputs, sums[:, :count].reshape(len(samples), -1, phases))

        least = max(_LEAST_OUTPUTS // 2, len(self.branches) // 2)
        run_by_tile(work, len(run), (run.shape[1] - self.lead) // phases, phases, least)


def working_type(samples: Array, is_complex: bool) -> np.dtype[Any]:
    real = np.float32 if fits_float32(samples.dtype) else np.float64
    return np.result_type(real, np.complex64 if is_complex or samples.dtype.kind == "c" else real)


class Decimator:
    """y[m] = Σⱼ taps[j] · x[(m + 1)·decimation − 1 − j]"""

    def __init__(self, taps: Array, decimation: int) -> None:
        parts = [taps.real, taps.imag] if taps.dtype.kind == "c" else [taps]
        self._parts = [Polyphase(part, decimation) for part in parts]
        self.lead, self.is_complex = self._parts[0].lead, len(parts) == 2

    def apply(self, run: Array, out: Array) -> None:
        def assign(rows: slice, outputs: slice, sums: Array) -> None:
            np.einsum("rop->ro", sums, out=out[rows, outputs])

        def add_turned(rows: slice, outputs: slice, sums: Array) -> None:
            with np.errstate(invalid="ignore"):
                out[rows, outputs] += 1j * np.einsum("rop->ro", sums)

        for part, use in zip(self._parts, (assign, add_turned), strict=False):
            part.apply(run, out.dtype, use)


@kernel
def _pack(sums: Array, turns: Array, first: int, out: Array) -> None:
    """Real branch sums as half as many complex ones, whose spectrum has every other channel.

    `turns` shifts them by half a channel. That comes to half a turn from one output to the next.
    """
    half = len(turns)
    for row in range(len(sums)):
        for output in range(sums.shape[1]):
            source, target = sums[row, output], out[row, output]
            sign = sums.dtype.type(1 - 2 * ((first + output) & 1))
            for at in range(half):
                target[at] = complex(sign * source[at], -sign * source[at + half]) * turns[at]


@kernel
def _transpose(spectra: Array, bins: Array, out: Array, first_input: int, column: int) -> None:
    """(inputs, outputs, bins) to (channels, time), a cache line of each at a time.

    A channel whose bin is negative is the mirror image of that bin, counted from the end.
    """
    outputs = spectra.shape[1]
    for number in range(len(spectra)):
        row = (first_input + number) * len(bins)
        for start in range(0, outputs, _LEAST_OUTPUTS):
            for channel, at in enumerate(bins):
                target = out[row + channel, column + start :]
                for index in range(min(_LEAST_OUTPUTS, outputs - start)):
                    value = spectra[number, start + index, at]
                    target[index] = value.conjugate() if at < 0 else value


class FilterBank:
    """Equal channels, lowest frequency first, each mixed down to zero, filtered and decimated.

    I/Q is cut from −½ to ½ cycles a sample. Real samples are cut from 0 to ½, so they need twice
    the phases, and a shift of half a channel that keeps the first one clear of its mirror image.
    """

    def __init__(self, channels: int, axes: int, taps: Array) -> None:
        self.channels, self.is_real = channels, axes == 1
        self.polyphase = Polyphase(taps, phases := channels * 2 // axes)
        offset = 0.5 if self.is_real else -(channels // 2)
        self.centres = (np.arange(channels) + offset) / phases
        self.first_bin = 0 if self.is_real else channels - channels // 2
        numbers = np.arange(channels)
        self._bins, self._folding = (numbers + self.first_bin) % channels, self.polyphase
        if self.is_real:
            self._bins = np.where(numbers % 2, ~(numbers // 2), numbers // 2)
            signs = (-1) ** np.arange(len(self.polyphase.branches))[:, None]
            self._folding = Polyphase((self.polyphase.branches * signs).ravel()[::-1], phases)
        self._half_turns = np.exp(-1j * np.pi * np.arange(2 * phases * self.is_real) / phases)
        self._gpu: dict[np.dtype[Any], Any] = {}

    def apply(self, run: Array, start: int, out: Array, column: int) -> None:
        """Write the outputs for a run, whose first sample has index `start`, from `column` on."""
        if is_on_gpu(run):
            from renyiflow.gpu.monitoring import Channelising

            if out.dtype not in self._gpu:
                layout = self.polyphase.branches, self._half_turns, self.channels, self.first_bin
                self._gpu[out.dtype] = Channelising(*layout, out.dtype)
            self._gpu[out.dtype].apply(run, start, out[:, column:])
            return
        from scipy import fft

        def transform(rows: slice, outputs: slice, sums: Array) -> None:
            if self.is_real:
                real, sums = sums, np.empty((*sums.shape[:2], self.channels), out.dtype)
                turns = self._half_turns[: self.channels].astype(out.dtype)
                _pack(real, turns, start // self.polyphase.phases + outputs.start, sums)
            spectra = np.ascontiguousarray(fft.fft(sums, overwrite_x=True))
            _transpose(spectra, self._bins, out, rows.start, column + outputs.start)

        # One NaN would otherwise spoil a dozen outputs of every channel.
        dtype = np.finfo(out.dtype).dtype if self.is_real else out.dtype
        self._folding.apply(run, dtype, transform, zeroes_invalid=True)
