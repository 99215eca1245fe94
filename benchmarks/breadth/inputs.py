"""Each feature on inputs of every shape, type and kind, and on small calls. All on one core."""

from functools import partial

import numpy as np

import renyiflow as rf
from benchmarks.breadth.features import RATE
from benchmarks.timing import best_times, heading, noise, row
from renyiflow.flowgraphs import Chunk

SAMPLES, SHORTEST = 1 << 20, 256  # in a call, and in each of its rows
CALLS = 512  # of the small ones, in each timing


def as_integers(x, dtype):
    return (x * 30 + 128).clip(0, 255).astype(dtype)


def with_nan_runs(x):
    return np.where(np.arange(x.shape[1]) // 100 % 10 == 9, np.nan, x)


def with_silence(x):
    return np.where(np.arange(x.shape[1]) < x.shape[1] // 10, x, 0)


# Each has its channels, and what makes it from Gaussian float32.
INPUTS = {
    "64 channels": (64, np.asarray),
    "4,096 channels": (4096, np.asarray),
    "65,536 channels": (65_536, np.asarray),
    **{np.dtype(t).name: (1, partial(as_integers, dtype=t)) for t in ("u1", "i2", "i4")},
    **{np.dtype(t).name: (1, partial(np.asarray, dtype=t)) for t in ("f2", "f8")},
    "complex64": (1, lambda x: x + 1j * x[:, ::-1]),
    "complex128": (1, lambda x: x + 1j * x[:, ::-1].astype(float)),
    "Strided": (1, lambda x: x.repeat(3, axis=1)[:, ::3]),
    "Fortran, 64": (64, np.asfortranarray),
    "Fortran, 4,096": (4096, np.asfortranarray),
    "Silence": (1, with_silence),
    "Heavy tails": (1, lambda x: x / x[:, ::-1]),  # Cauchy
    "NaN runs": (1, with_nan_runs),
}


def feeding(block):
    """A call that gives the block its samples as the next chunk of a stream."""
    position = 0

    def feed(x):
        nonlocal position
        position += x.shape[1]
        return list(block.work(Chunk(x, RATE, position - x.shape[1])))

    return feed


def rate(feature, channels, make):
    """In million samples/s, once the stream is under way."""
    channels = max(channels, feature.least_channels)
    if channels > feature.most_channels:
        return ""
    x = make(noise((channels, max(SAMPLES // channels, SHORTEST))))
    if feature.needs_iq and x.dtype.kind != "c":
        return ""
    call = partial(feeding(feature.block(x)), x)
    for _ in range(feature.opening // x.shape[1]):
        call()
    return x.size / best_times({0: call}, rounds=5, seconds=0.2)[0] / 1e6


def by_input(features):
    heading("Million samples/s on one core", "Input", *features)
    for name, given in ({"float32": (1, np.asarray)} | INPUTS).items():
        row(name, *(rate(feature, *given) for feature in features.values()))


def microseconds(feature, length, as_block):
    if not (as_block or feature.update):
        return ""
    pieces = np.split(
        noise((feature.least_channels, CALLS * length), feature.needs_iq), CALLS, axis=1
    )
    update = feeding(feature.block(pieces[0])) if as_block else feature.update(pieces[0])
    took = best_times({0: lambda: [update(piece) for piece in pieces]}, seconds=0.3)[0]
    return took / CALLS * 1e6


def by_call(features):
    heading("µs a call", "Call", *features)
    for as_block in False, True:
        for length in 1, 64:
            name = f"{'Block' if as_block else '`update`'}, {length}"
            row(name, *(microseconds(each, length, as_block) for each in features.values()))


def main(features):
    rf.set_threads(1)
    by_input(features)
    by_call(features)
    rf.set_threads(None)
