"""Noise and bursts for the monitor's tests and its detection curves."""

import numpy as np
from scipy import signal

from renyiflow.blocks import ArraySource, Monitor
from renyiflow.flowgraphs import Block

BURST, PERIOD, FIRST = 16_384, 65_536, 30_000


def noise(length, rng):
    """I/Q of unit power."""
    return rng.standard_normal(2 * length, np.float32).view(np.complex64) * np.float32(0.5**0.5)


def wander(length, rng):
    """A gain that drifts and jumps within ±1 dB."""
    knots = rng.uniform(-1, 1, length // 20_000 + 2)
    drift = np.interp(np.arange(length) / 20_000, np.arange(len(knots)), knots)
    jumps = np.repeat(rng.choice([-1, 1], length // 300_000 + 1), 300_000)[:length]
    return np.float32(10 ** (np.clip(drift + jumps, -1, 1) / 20))


def coloured(x):
    return signal.lfilter(np.float32([1]), np.float32([1, -0.9]), x)


def quantised(x, steps):
    return np.round(x * np.float32(steps * 2**0.5)) / np.float32(128)


def _keyed(rng, length, share, symbol):
    return np.repeat(rng.random(length // symbol) < share, symbol) / share**0.5


ENVELOPES = {  # of unit mean power
    "tone": lambda rng, length: np.ones(length),
    "QPSK": lambda rng, length: np.repeat(1j ** rng.integers(4, size=length // 8), 8),
    "OOK, 25%": lambda rng, length: _keyed(rng, length, 0.25, 8),
    "pulses, 1%": lambda rng, length: _keyed(rng, length, 0.01, 1),
    "Gaussian": lambda rng, length: noise(length, rng),
}


def burst(name, snr, rng, cycles=None, length=BURST):
    cycles = rng.uniform(-0.5, 0.5) if cycles is None else cycles
    carrier = np.exp(2j * np.pi * cycles * np.arange(length))
    return 10 ** (snr / 20) * ENVELOPES[name](rng, length) * carrier


def scene(name, snr, count, rng):
    """Wandering white noise with a burst in each period, and the bursts' starts."""
    x, starts = noise(count * PERIOD, rng), FIRST + PERIOD * np.arange(count)
    x *= wander(len(x), rng)
    for start in starts:
        x[start : start + BURST] += burst(name, snr, rng)
    return x, starts


def events_of(source, kind=None, **settings):
    """Onsets are left out, unless they are the kind that is asked for."""
    source = source if isinstance(source, Block) else ArraySource(source)
    events = [event for chunk in source | Monitor(**settings) for event in chunk.events]
    return [e for e in events if (e["kind"] == kind if kind else e["kind"] != "onset")]


def covered(events, length):
    mask = np.zeros(length, bool)
    for event in events:
        mask[event["start"] : event["stop"]] = True
    return mask
