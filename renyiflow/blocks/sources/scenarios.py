"""Simulated radio scenes whose truth is known."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from renyiflow.blocks.sources.synthetic import Synthetic
from renyiflow.errors import ParameterError, require_count, require_positive
from renyiflow.flowgraphs import Chunk, Tag
from renyiflow.flowgraphs.chunk import in_order, tags_within
from renyiflow.numerics.samples import Array

PERIOD, DURATION = 1 << 16, 1 << 14  # each period has one event, of this duration
NOISE_DEVIATION = 0.03  # on each axis, so that 8-bit formats neither clip nor flatten it
_MOST_CHANNELS = 256

Rng = np.random.Generator


def _noise(rng: Rng, *shape: int) -> Array:
    """Of unit power."""
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0] * np.float32(
        0.5**0.5
    )


def _keyed(rng: Rng, share: float, length: int) -> Array:
    return np.repeat(rng.random(DURATION // length) < share, length) / math.sqrt(share)


_ENVELOPES: dict[str, Callable[[Rng], Array]] = {  # each of unit mean power
    "tone": lambda rng: np.ones(DURATION),
    "psk": lambda rng: np.repeat(np.exp(0.5j * np.pi * rng.integers(4, size=DURATION // 8)), 8),
    "ook": lambda rng: _keyed(rng, 0.25, 64),
    "pulses": lambda rng: _keyed(rng, 0.01, 4),
    "jamming": lambda rng: _noise(rng, DURATION),
}
EVENTS = [*_ENVELOPES, "clipping", "stuck"]
SCENARIOS = ["mixed", "busy", "noise", *EVENTS]
_SLOTS = 8  # of a busy band, each with a signal of its own in every period
_MODULATIONS = "tone", "psk", "ook", "fsk", "ofdm"


def _modulated(name: str, width: float, length: int, rng: Rng) -> Array:
    """Of unit power, and within so many cycles a sample."""
    symbol = round((6 if name == "ook" else 3) / width)
    symbols = np.repeat(rng.integers(4, size=length // symbol + 1), symbol)[:length]
    envelopes: dict[str, Callable[[], Array]] = {
        "tone": lambda: np.ones(length),
        "psk": lambda: 1j**symbols,
        "ook": lambda: symbols % 2,
        "fsk": lambda: np.exp(1j * np.pi * np.cumsum(2 * (symbols % 2) - 1) / symbol),
        "ofdm": lambda: _noise(rng, length),
    }
    envelope = envelopes[name]()
    shaped = np.fft.ifft(np.fft.fft(envelope) * (np.abs(np.fft.fftfreq(length)) <= width / 2))
    return np.asarray(shaped / np.sqrt(np.mean(np.abs(shaped) ** 2)))


class Scenario(Synthetic):
    """I/Q noise with one event, on one channel, in every 65,536 samples.

    Each event has a "truth" tag at its start: a dict of `kind` (signal, clipping or stuck),
    `channel`, `start` and `stop`, and a signal's `signal`, `snr_db` and `cycles_per_sample`.

    Args:
        name: "tone", "psk" (QPSK, 8 samples a symbol), "ook" (25% on), "pulses" (1% on),
            "jamming" (noise over the whole band), "clipping" or "stuck"; "mixed" for each in
            turn; or "noise" for none. "busy" has eight signals of several kinds in every period,
            side by side.
        snr: A signal's mean power over that of the noise, in dB. In a busy band it is that of
            the widest, give or take 5 dB, and narrower ones have the same density.
        frequency: A tuning to tag the stream with, in Hz.
    """

    def __init__(
        self,
        name: str = "mixed",
        snr: float = 10.0,
        *,
        channels: int = 1,
        length: int | None = None,
        rate: float | None = None,
        frequency: float | None = None,
        seed: int = 0,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(
            require_count("channels", channels, most=_MOST_CHANNELS), length, rate, chunk_length
        )
        if name not in SCENARIOS:
            raise ParameterError(f"a scenario is one of {', '.join(SCENARIOS)}, not {name!r}")
        if not -100 <= snr <= 100:
            raise ParameterError(f"snr must be from −100 to 100 dB, not {snr!r}")
        self._name, self._snr, self._seed = name, snr, require_count("seed", seed, least=0)
        self._frequency = None if frequency is None else require_positive("frequency", frequency)
        self._period = functools.lru_cache(1)(self._make_period)

    def _make_period(self, number: int) -> tuple[Array, list[Tag]]:
        rng = np.random.default_rng([self._seed, number])
        samples = _noise(rng, self._channels, PERIOD)
        tuning = [Tag(0, "frequency", self._frequency)] if self._frequency and not number else []
        if self._name == "busy":
            truths = self._fill_band(samples, number * PERIOD, rng)
            return samples * np.float32(NOISE_DEVIATION * math.sqrt(2)), tuning + in_order(truths)
        event = EVENTS[number % len(EVENTS)] if self._name == "mixed" else self._name
        channel, first = (
            int(rng.integers(self._channels)),
            int(rng.integers(PERIOD // 4, PERIOD // 2)),
        )
        during, start = samples[channel, first : first + DURATION], number * PERIOD + first
        stop = min(start + DURATION, self.length or start + DURATION)
        truth: dict[str, Any] = {"kind": event, "channel": channel, "start": start, "stop": stop}
        if event in _ENVELOPES:
            cycles = float(rng.uniform(-0.25, 0.25))
            carrier = np.exp(2j * np.pi * cycles * np.arange(DURATION))
            during += 10 ** (self._snr / 20) * _ENVELOPES[event](rng) * carrier
            truth |= {
                "kind": "signal",
                "signal": event,
                "snr_db": self._snr,
                "cycles_per_sample": cycles,
            }
        samples *= NOISE_DEVIATION * math.sqrt(2)
        if event == "clipping":
            np.clip(during.view(np.float32) / NOISE_DEVIATION, -1, 1, out=during.view(np.float32))
        elif event == "stuck":
            during[:] = during[0]
        return samples, tuning + ([] if event == "noise" else [Tag(start, "truth", truth)])

    def _fill_band(self, samples: Array, origin: int, rng: Rng) -> list[Tag]:
        truths = []
        for slot in range(_SLOTS):
            name, channel = str(rng.choice(_MODULATIONS)), int(rng.integers(self._channels))
            # They keep to the first 60% of the period, so that a pause parts them from the next.
            length = int(rng.integers(PERIOD // 8, PERIOD * 2 // 5))
            first = int(rng.integers(PERIOD // 32, PERIOD * 3 // 5 - length))
            width = 1 / 256 if name == "tone" else rng.uniform(0.1, 0.5) / _SLOTS
            cycles = float((slot + rng.uniform(0.35, 0.65)) / _SLOTS - 0.5)
            snr = self._snr + rng.uniform(-5, 5) + 10 * math.log10(width * _SLOTS * 2)
            carrier = np.exp(2j * np.pi * cycles * np.arange(length))
            burst = 10 ** (snr / 20) * _modulated(name, width, length, rng) * carrier
            samples[channel, first : first + length] += burst
            start, stop = origin + first, min(origin + first + length, self.length or math.inf)
            truth = {"kind": "signal", "channel": channel, "start": start, "stop": stop}
            truth |= {"signal": name, "snr_db": round(snr, 2), "cycles_per_sample": cycles}
            truths.append(Tag(start, "truth", truth))
        return truths

    def next_chunk(self, count: int) -> Chunk:
        samples, tags = self._period(self.position // PERIOD)
        part = samples[:, self.position % PERIOD :][:, :count]
        return self.emit(part, tags_within(tags, self.position, self.position + part.shape[1]))
