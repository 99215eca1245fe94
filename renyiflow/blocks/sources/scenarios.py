"""Simulated radio scenes whose truth is known."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from renyiflow.blocks.sources.synthetic import Synthetic
from renyiflow.errors import ParameterError, require_count, require_positive
from renyiflow.flowgraphs import Chunk, Tag
from renyiflow.flowgraphs.chunk import tags_within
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
SCENARIOS = ["mixed", "noise", *EVENTS]


class Scenario(Synthetic):
    """I/Q noise with one event, on one channel, in every 65,536 samples.

    Each event has a "truth" tag at its start: a dict of `kind` (signal, clipping or stuck),
    `channel`, `start` and `stop`, and a signal's `signal`, `snr_db` and `cycles_per_sample`.

    Args:
        name: "tone", "psk" (QPSK, 8 samples a symbol), "ook" (25% on), "pulses" (1% on),
            "jamming" (noise over the whole band), "clipping" or "stuck"; "mixed" for each in
            turn; or "noise" for none.
        snr: A signal's mean power over that of the noise, in dB.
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
        tuning = [Tag(0, "frequency", self._frequency)] if self._frequency and not number else []
        return samples, tuning + ([] if event == "noise" else [Tag(start, "truth", truth)])

    def next_chunk(self, count: int) -> Chunk:
        samples, tags = self._period(self.position // PERIOD)
        part = samples[:, self.position % PERIOD :][:, :count]
        return self.emit(part, tags_within(tags, self.position, self.position + part.shape[1]))
