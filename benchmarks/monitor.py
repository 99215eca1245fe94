"""The channeliser and the monitor beside GNU Radio's: `python -m benchmarks.monitor`."""

import subprocess
from pathlib import Path

import numpy as np

import renyiflow as rf
from benchmarks.sockets import GNURADIO
from benchmarks.timing import best_times, heading, noise, row
from renyiflow import blocks as b
from tests.bands import flat

LENGTH = 1 << 24


def played(x, make, rate=10e6):
    return lambda: (b.ArraySource(x, rate) | make()).run()


def busy_band():
    """Ten signals in every million samples, of several widths, lengths and strengths."""
    rng, x = np.random.default_rng(0), noise(LENGTH, iq=True) / np.float32(2**0.5)
    for _ in range(10 * LENGTH >> 20):
        width = np.exp(rng.uniform(np.log(0.003), np.log(0.25)))
        length, decibels = int(rng.uniform(0.3, 1) * 15_000 / width**0.5), rng.uniform(0, 30)
        burst = flat(rng.uniform(-0.37, 0.37), width, length, decibels + 10 * np.log10(width), rng)
        x[rng.integers(LENGTH - length) :][:length] += burst
    return x


def beside_gnu_radio(x):
    command, theirs = [GNURADIO, Path(__file__).with_name("monitor_peer.py")], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as peer:

        def run_theirs():
            peer.stdin.write(b"\n"), peer.stdin.flush()
            theirs.append(float(peer.stdout.readline()))

        calls = {
            "GNU Radio's channeliser": run_theirs,
            "Channeliser": played(x, lambda: b.Channeliser(64)),
            "Monitor, on noise": played(x, b.Monitor),
            "Monitor, on a busy band": played(busy := busy_band(), b.Monitor),
            "Monitor(64), on noise": played(x, lambda: b.Monitor(64)),
            "Monitor(64), on a busy band": played(busy, lambda: b.Monitor(64)),
            "Health and BandSearch alone, on a busy band": played(
                busy, lambda: b.Health() | b.BandSearch()
            ),
        }
        times = best_times(calls, seconds=4)
    times["GNU Radio's channeliser"] = min(theirs)  # without building its flowgraph
    heading("64 channels, 12 taps a channel", "What", "Million samples/s", "Ratio")
    for name, seconds in times.items():
        row(name, LENGTH / seconds / 1e6, f"{min(theirs) / seconds:.1f}×")


def by_channels(x):
    heading(
        "Million samples/s",
        "Channels",
        "Channeliser",
        "Monitor",
        "Monitor, 1 core",
        "As separate inputs",
    )
    for channels in 4, 1000, 4096, 65_536:
        bank, monitor = (
            played(x, lambda kind=kind, n=channels: kind(n)) for kind in (b.Channeliser, b.Monitor)
        )
        rows = x[: LENGTH // channels * channels].reshape(channels, -1)
        times = best_times({0: bank, 1: monitor, 3: played(rows, b.Monitor)}, seconds=0.7)
        rf.set_threads(1)
        times |= best_times({2: monitor}, seconds=0.7)
        rf.set_threads(None)
        row(f"{channels:,}", *(LENGTH / times[column] / 1e6 for column in range(4)))


if __name__ == "__main__":
    samples = noise(LENGTH, iq=True)
    beside_gnu_radio(samples)
    by_channels(samples)
