"""ZeroMQ beside GNU Radio's own blocks, on loopback: `python -m benchmarks.sockets`."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.timing import best_times, heading, noise, row
from renyiflow.blocks import ArraySource, Entropy, Scaler, ZmqSource
from renyiflow.flowgraphs import Flowgraph

ADDRESS = "tcp://127.0.0.1:25555"
GNURADIO = Path(".venv-gnuradio/bin/python")


@contextlib.contextmanager
def peer(name):
    python = GNURADIO if name.startswith("their") else sys.executable
    command = [python, Path(__file__).with_name("socket_peers.py"), name, ADDRESS]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def source(**settings):
    return ZmqSource(ADDRESS, socket="pull", idle_timeout=20, **settings)


def rate_from(sender, *blocks, halves=8, **settings):
    """The best over a few half seconds, after the queues have filled."""
    marks, receiver = [], source(**settings)
    with peer(sender):
        for _ in Flowgraph(receiver, *blocks):
            if not marks or time.perf_counter() > marks[-1][1] + 0.5:
                marks.append((receiver.position, time.perf_counter()))
            if len(marks) > halves:
                break
    counts, seconds = np.diff(marks, axis=0).T
    return float((counts / seconds)[2:].max())


def latencies():
    delays = []
    with peer("ticker"):
        for chunk in source() | Scaler() | Entropy():
            delays += [time.monotonic() - tag.value for tag in chunk.tags]
            if len(delays) > 1000:
                break
    return np.percentile(delays[200:], [50, 99]) * 1e3


def main():
    if not GNURADIO.exists():
        sys.exit("the socket benchmark needs GNU Radio")
    x = noise(1 << 22, iq=True)
    blocks = x.size / best_times({0: lambda: (ArraySource(x) | Scaler() | Entropy()).run()})[0]
    with peer("their_sender"), peer("their_receiver") as receiver:
        theirs = float(receiver.stdout.readline())
    ours = rate_from("our_sender")
    link = rate_from("their_sender")
    whole = rate_from("their_sender", Scaler(), Entropy())

    heading("Sockets", "Path", "Million samples/s", "Ratio")
    row("GNU Radio's sink to its source", theirs / 1e6, "")
    row("Our sink to our source", ours / 1e6, f"{ours / theirs:.1f}× GNU Radio's pair")
    row("GNU Radio's sink to our source", link / 1e6, "")
    row("Scaler and entropy, from memory", blocks / 1e6, "")
    share = f"{whole / min(link, blocks):.0%} of the slower part"
    row("GNU Radio's sink to our source, scaler and entropy", whole / 1e6, share)
    heading("Latency", "From a message of 256 samples to its readings", "Median", "99th percentile")
    row("Milliseconds", *map(float, latencies()))


if __name__ == "__main__":
    main()
