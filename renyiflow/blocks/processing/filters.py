"""Frequency shift, FIR filter and channeliser. Events behind them keep the source's indices."""

import numbers
from collections.abc import Iterator
from fractions import Fraction
from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.devices import Device, namespace, require_device
from renyiflow.dsp.filtering import Decimator, FilterBank, as_taps, low_pass, working_type
from renyiflow.dsp.framing import Grouper
from renyiflow.errors import ParameterError, require_count
from renyiflow.flowgraphs import Block, Chunk, Stream
from renyiflow.flowgraphs.decimation import Decimation
from renyiflow.gpu.placement import Work, placed
from renyiflow.numerics.samples import MAX_CHANNELS, Array, axes_of
from renyiflow.state import State, require_names

MAX_BANK = 1 << 16
_BRIDGED = 8  # outputs: a shorter gap is filled, so that the filters keep their history
_SPAN = 4096  # samples in a shift's table of phases


class FrequencyShift(Block):
    """y[n] = x[n] · exp(2πj·f·n/rate). Without a rate, f is in cycles a sample.

    To bring a signal at +100 kHz to zero, shift by −100 kHz. Frequency tags follow.

    Takes real or I/Q samples, and gives I/Q samples at the same rate.
    """

    def __init__(self, frequency: float) -> None:
        if not (isinstance(frequency, numbers.Real) and np.isfinite(float(frequency))):
            raise ParameterError(f"frequency must be a finite number, not {frequency!r}")
        self._frequency: float = float(frequency)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        cycles, samples = self._frequency / (chunk.rate or 1), chunk.on_host()
        if abs(cycles) > 0.5:
            raise ParameterError(
                f"a shift of {self._frequency:g} is beyond half the rate of {chunk.rate or 1:g}"
            )
        # Exact at the chunk's start, however large its index, and then a product of two tables.
        first = float(Fraction(cycles) * chunk.start % 1)
        coarse = np.exp(2j * np.pi * (first + cycles * np.arange(0, chunk.length, _SPAN)))
        fine = np.exp(2j * np.pi * cycles * np.arange(min(chunk.length, _SPAN)))
        dtype = working_type(samples, is_complex=True)
        turns = np.outer(coarse.astype(dtype), fine.astype(dtype)).ravel()[None, : chunk.length]
        tags = tuple(
            tag._replace(value=tag.value - self._frequency)
            if tag.key == "frequency" and chunk.rate
            else tag
            for tag in chunk.tags
        )
        with np.errstate(invalid="ignore"):
            shifted = np.multiply(
                samples, turns, turns if chunk.channels == 1 else None, dtype=dtype
            )
        yield chunk.replace(samples=shifted, tags=tags, stream=self._described(chunk.stream))

    def _described(self, stream: Stream) -> Stream:
        if not stream.rate:
            return stream
        tuning, tunings, hertz = stream.tuning, stream.tunings, self._frequency
        if tuning and tuning.value is not None:
            tuning = tuning._replace(value=tuning.value - hertz)
        tunings = None if tunings is None else tunings - hertz
        return stream.replace(tuning=tuning, tunings=tunings, shift=stream.shift + hertz)


class Response(NamedTuple):
    """What a filter does to the description of a stream."""

    delay: float  # in its input's samples
    noise_gain: float  # in power

    @classmethod
    def of(cls, taps: Array) -> Self:
        """The delay is the centre of the taps' energy, which for symmetric ones is their middle."""
        energies = np.abs(taps) ** 2
        total = float(energies.sum())
        return cls(round(float(energies @ np.arange(len(taps))) / (total or 1), 6), total)

    def on(self, stream: Stream) -> Stream:
        delayed = stream.replace(delay=stream.delay + self.delay * stream.decimation)
        return delayed.amplified(self.noise_gain)


class FirFilter(Block):
    """y[m] = Σⱼ taps[j] · x[(m + 1)·decimation − 1 − j], with real or complex taps.

        FirFilter(decimation=8)                       # with a low-pass filter to suit
        FirFilter(scipy.signal.firwin(101, 0.1), 4)

    Samples before the stream, and in a gap, count as zero. NaN spreads as far as the taps reach.

    Takes real or I/Q samples, and gives I/Q ones if they or the taps are complex, and else real
    ones.
    """

    state_fields: ClassVar = {"grouper": "_grouper", "decimation": "_decimation"}

    def __init__(self, taps: ArrayLike | None = None, decimation: int = 1) -> None:
        decimation = require_count("decimation", decimation, most=MAX_BANK)
        self._taps = low_pass(decimation) if taps is None else as_taps(taps)
        self._filter = Decimator(self._taps, decimation)
        self._grouper = Grouper(decimation, self._filter.lead)
        self._decimation = Decimation(decimation)
        self._response = Response.of(self._taps)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        samples = chunk.on_host()
        count = self._grouper.groups_in(chunk.start, chunk.length)
        out = np.empty((chunk.channels, count), working_type(samples, self._filter.is_complex))
        for first, run in self._grouper.take(samples, chunk.start):
            self._filter.apply(run, out[:, first:])
        yield self._decimation.output(chunk, out, self._response.on(chunk.stream))


class Channeliser(Block):
    """A polyphase filter bank: cuts each input into equal I/Q channels, lowest frequency first.

    Channel k of N is centred on (k − N//2)·rate/N, and has 1/N of the rate. Real samples are cut
    from zero to half their rate, so it is centred on (k + ½)·rate/2N, and has 1/2N of the rate.
    A signal on the edge between two channels is in both, at half its power. Invalid samples
    and gaps count as zero.

    Takes real or I/Q samples, and gives I/Q samples, on more channels at a lower rate.

    Args:
        taps: The low-pass prototype. By default it has 12 taps a phase, and is 80 dB down from a
            third of a channel past the edge.
        device: On a GPU, the output stays there.
    """

    _only_reads = True

    def __init__(
        self, channels: int, taps: ArrayLike | None = None, *, device: Device = "cpu"
    ) -> None:
        self._channels = require_count("channels", channels, most=MAX_BANK)
        self._taps = None if taps is None else as_taps(taps)
        if self._taps is not None and self._taps.dtype.kind == "c":
            raise ParameterError("a channeliser's taps must be real")
        self._device = require_device(device)
        self._bank: FilterBank | None = None  # made once it is known whether the samples are real
        self._restored: State = {"grouper": None, "decimation": None}

    def _begin(self, chunk: Chunk) -> FilterBank:
        require_count("inputs × channels", chunk.channels * self._channels, most=MAX_CHANNELS)
        axes = axes_of(chunk.samples.dtype)
        phases = self._channels * 2 // axes
        taps = low_pass(phases) if self._taps is None else self._taps
        self._bank, self._response = FilterBank(self._channels, axes, taps), Response.of(taps)
        self._grouper = Grouper(phases, self._bank.polyphase.lead)
        self._decimation = Decimation(phases)
        if self._restored["grouper"]:
            self._grouper.restore(self._restored["grouper"])
            self._decimation.restore(self._restored["decimation"])
        return self._bank

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        bank = self._bank or self._begin(chunk)
        expected = self._grouper.position
        if expected and 0 < chunk.start - expected <= _BRIDGED * bank.polyphase.phases:
            zeros = np.zeros((chunk.channels, chunk.start - expected), chunk.samples.dtype)
            yield self._filtered(bank, chunk.replace(samples=zeros, start=expected, tags=()))
            chunk = chunk.replace(events=())
        yield self._filtered(bank, chunk)

    def _filtered(self, bank: FilterBank, chunk: Chunk) -> Chunk:
        samples, self._device = placed(chunk.samples, self._device, Work(3, needs_fft=True))
        count, phases = self._grouper.groups_in(chunk.start, chunk.length), bank.polyphase.phases
        shape = chunk.channels * self._channels, count
        out = namespace(samples).empty(shape, working_type(samples, True))
        for first, run in self._grouper.take(samples, chunk.start):
            start = (chunk.start // phases + first) * phases - bank.polyphase.lead
            bank.apply(run, start, out, first)
        return self._decimation.output(chunk, out, self._described(bank, chunk))

    def _described(self, bank: FilterBank, chunk: Chunk) -> Stream:
        outer = np.zeros(chunk.channels) if chunk.centres is None else chunk.centres
        stream = chunk.stream.select(np.arange(chunk.channels).repeat(self._channels))
        return self._response.on(stream).replace(
            centres=np.add.outer(outer, bank.centres / chunk.decimation).ravel(),
            spacing=1 / (bank.polyphase.phases * chunk.decimation),
            is_from_real=stream.is_from_real or bank.is_real,
        )

    def state(self) -> State:
        if not self._bank:
            return self._restored
        return {"grouper": self._grouper.state(), "decimation": self._decimation.state()}

    def restore(self, state: State) -> None:
        require_names(str(self), state, self._restored)
        if state["grouper"]:  # a fault should show now, and not when the bank is made
            Grouper(1).restore(state["grouper"])
            Decimation(1).restore(state["decimation"])
        self._restored = state
