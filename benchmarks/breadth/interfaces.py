"""Each feature through each interface that it has, on I/Q noise and all cores."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.breadth.features import RATE
from benchmarks.breadth.inputs import feeding
from benchmarks.commands import command
from benchmarks.sockets import GNURADIO, rate_from
from benchmarks.timing import best_times, heading, noise, row
from renyiflow.blocks import ArraySource, Stack

SAMPLES = 1 << 22


def by_command(line, expected, folder):
    """Past the start, from the difference between a short file and one of two seconds' work."""
    x, line = noise(1 << 20, iq=True), line.replace("entropy", "entropy --every 1000")
    seconds, copies = [], int(2 * expected / x.size) + 1
    for count in 1, 1 + copies:
        with Path(folder, "x.cf32").open("wb") as file:
            file.writelines([x] * count)
        seconds.append(
            min(command(f"{line} {folder}/x.cf32 -o {folder}/h.npy") for _ in range(2))[0]
        )
    return copies * x.size / (seconds[1] - seconds[0])


def hosted(name):
    peer = [GNURADIO, Path(__file__).with_name("hosting_peer.py"), name]
    return float(subprocess.run(peer, capture_output=True, check=True).stdout)


def rates(feature, folder):
    x = noise((feature.least_channels, SAMPLES // feature.least_channels), iq=True)
    calls = {
        "array": partial(feature.update(x) if feature.update else feeding(feature.block(x)), x),
        "flowgraph": lambda: (ArraySource(x, RATE) | feature.block(x)).run(),
    }
    array, flowgraph = (x.size / took for took in best_times(calls, seconds=0.6).values())
    doubled = [Stack(lambda x: x, lambda x: x[:, ::-1])] * (feature.least_channels - 1)
    socket = rate_from("our_sender", *doubled, feature.block(x), halves=4, rate=RATE)
    return (
        array,
        flowgraph,
        feature.command and by_command(feature.command, flowgraph, folder),
        socket * feature.least_channels,
        feature.hosted and hosted(feature.hosted),
    )


def main(features):
    interfaces = "One call", "Flowgraph", "Command line", "ZeroMQ", "In GNU Radio"
    heading("Million samples/s", "Feature", *interfaces)
    with tempfile.TemporaryDirectory() as folder:
        for name, feature in features.items():
            row(name, *(rate / 1e6 if rate else "" for rate in rates(feature, folder)))
