"""Signals for a simulated band, and the scores of what is found in one."""

import json

import numpy as np
from scipy import signal

from renyiflow import blocks as b
from tests.scenes import events_of, noise

NARROWEST = 1 / 256  # of the rate, to which every box is widened


def tone(cycles, length, decibels=0.0):
    return 10 ** (decibels / 20) * np.exp(2j * np.pi * cycles * np.arange(length))


def flat(cycles, width, length, decibels, rng):
    """Gaussian noise within a band, as OFDM is."""
    spectrum = np.fft.fft(noise(length, rng)) * (np.abs(np.fft.fftfreq(length)) < width / 2)
    return np.fft.ifft(spectrum) / width**0.5 * tone(cycles, length, decibels)


def broadcast_fm(hertz, rate, length, decibels, rng):
    """Speech-like audio with pauses, and a stereo pilot, at up to 75 kHz of deviation."""
    audio = signal.sosfilt(signal.butter(2, 2500, fs=rate, output="sos"), rng.normal(size=length))
    knots = rng.random(int(8 * length / rate) + 2) ** 2
    loudness = np.interp(np.arange(length) * 8 / rate, np.arange(len(knots)), knots * (knots > 0.1))
    swing = np.tanh(audio / audio.std() * loudness) * 68e3 + 7e3 * tone(19e3 / rate, length).real
    return np.exp(2j * np.pi * np.cumsum(swing) / rate) * tone(hertz / rate, length, decibels)


def keyed(rate, seconds, rng, pulse=500e-6):
    """A remote control's packets of 24 bits, by the widths of pulses, with a pause after each."""
    bits = [[1, 1, 1, 0] if bit else [1, 0, 0, 0] for bit in rng.integers(2, size=24)]
    packet = np.repeat([*np.ravel(bits), 1, *[0] * 31], round(pulse * rate))
    return np.trim_zeros(np.tile(packet, max(int(seconds * rate) // len(packet), 1)))


def coloured(length, exponent, rng):
    """With a power that falls as the frequency to this exponent."""
    cycles = np.abs(np.fft.fftfreq(length)).clip(1 / length)
    return np.fft.ifft(np.fft.fft(noise(length, rng)) * (4 * cycles) ** (-exponent / 2))


def signals_in(x, rate, **settings):
    source = b.ArraySource(np.asarray(x, np.complex64), rate)
    return sorted(events_of(source, "signal", **settings), key=lambda each: each["start"])


def box_of(event, rate):
    return event["start"], event["stop"], *(edge / rate for edge in event["band"])


def true_boxes(meta):
    fields = json.loads(meta.read_text())
    rate = fields["global"]["core:sample_rate"]
    return [
        (
            each["core:sample_start"],
            each["core:sample_start"] + each["core:sample_count"],
            each["core:freq_lower_edge"] / rate,
            each["core:freq_upper_edge"] / rate,
        )
        for each in fields["annotations"]
    ]


def overlaps(true, found):
    """The intersection over the union of each true box with the found one that fits it best."""

    def widened(boxes):
        start, stop, low, high = np.reshape(boxes, (-1, 4)).T
        more = np.maximum(NARROWEST - (high - low), 0) / 2
        return np.array([start, low - more]), np.array([stop, high + more])

    (low, high), (other_low, other_high) = widened(true), widened(found)
    sides = np.minimum(high[..., None], other_high[:, None])
    sides -= np.maximum(low[..., None], other_low[:, None])
    shared = sides.clip(0).prod(axis=0)
    areas = (high - low).prod(axis=0)[:, None] + (other_high - other_low).prod(axis=0)
    return (shared / (areas - shared)).max(axis=1, initial=0)


def f1(pairs, least):
    """Over pairs of true and found boxes, of which a true one needs so much overlap."""
    hits = sum(np.sum(overlaps(true, found) >= least) for true, found in pairs)
    return 2 * hits / sum(len(true) + len(found) for true, found in pairs)


def capture_scores(folder):
    """For each transmission, the share covered, its events and the error in Hz. Also idle time."""
    rows, flagged, idle = [], 0, 0
    for entry in json.loads((folder / "manifest.json").read_text())["rtl_433"]["files"]:
        source = b.FileSource(folder / entry["file"])
        events = [
            each for each in events_of(source, "signal") if not is_carrier(each, source.length)
        ]
        is_flagged, is_idle = np.zeros(source.length, bool), np.ones(source.length, bool)
        for event in events:
            is_flagged[event["start"] : event["stop"]] = True
        for each in entry["transmissions"]:
            during = [e for e in events if e["start"] < each["stop"] and each["start"] < e["stop"]]
            strongest = max(during, key=lambda e: e["power"], default={"frequency": np.inf})
            error = abs(strongest["frequency"] - 433.92e6 - each["peak"])
            rows.append((is_flagged[each["start"] : each["stop"]].mean(), len(during), error))
            is_idle[each["start"] : each["stop"]] = False
        flagged, idle = flagged + is_flagged[is_idle].sum(), idle + is_idle.sum()
    return *np.transpose(rows), flagged / idle


def is_carrier(event, length):
    return event["stop"] - event["start"] > 0.9 * length and event["start"] < 0.01 * length
