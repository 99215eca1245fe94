"""Runs that were stopped part-way by a released renyiflow, and whose files are kept in `stored`.

Each takes the share of its input to play, and works in the current folder. To store them for a
new release: `python -m tests.flowgraphs.stored_runs tests/flowgraphs/stored/COMMIT`.
"""

import contextlib
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import zmq

import renyiflow as rf
from renyiflow import blocks as b
from renyiflow.flowgraphs import Block
from renyiflow.formats import gr_stream
from tests.conftest import free_address

STORED_SHARE = 0.6
LENGTH = 40_000
BURSTS = (8000, 11_000), (21_000, 27_000), (35_000, 37_000)  # the second is open when stored
MODIFIED = 1_700_000_000  # of the recordings in the scan's ledger


def band(share):
    """I/Q noise with three tones. RandomState's stream is the same in every NumPy."""
    x = 0.03 * np.random.RandomState(0).normal(size=2 * LENGTH).view(complex)
    for start, stop in BURSTS:
        x[start:stop] += 0.4 * np.exp(0.5j * np.pi * np.arange(stop - start))
    return x[: round(share * LENGTH)].astype(np.complex64)


def record(share, name="in.cu8"):
    np.rint(128 + 128 * band(share).view(np.float32)).astype(np.uint8).tofile(name)


def command(line):
    subprocess.run([sys.executable, "-m", "renyiflow", *line.split()], check=True)


def entropy_command(share):
    record(share)
    outputs = "-o h.csv --plot h.png --checkpoint checkpoint"
    command(f"entropy in.cu8 --rate 1M --frequency 100M --scale --every 500 {outputs}")


def monitor_command(share):
    record(share)
    outputs = "--events events.jsonl --events notes.sigmf-meta -o h.npy --plot h.png --clips clips"
    command(f"monitor in.cu8 --rate 1M --frequency 100M --channels 4 --merge 1024 {outputs} "
            "--checkpoint checkpoint")  # fmt: skip


def live_command(share):
    """The sender's offsets run on from where the checkpoint, if there is one, left off."""
    samples = band(share)
    first = round(STORED_SHARE * LENGTH) if Path("checkpoint").exists() else 0
    tags = [(first, "rate", 1e6), (first, "frequency", 1e8)]

    def send():
        with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
            socket.bind("ipc://radio")
            socket.send(gr_stream.header(first, tags) + samples[first:].tobytes())

    (sender := threading.Thread(target=send, daemon=True)).start()
    command("monitor ipc://radio --format cf32 --socket pull --idle-timeout 1 --merge 1024 "
            "--events events.jsonl -o h.csv --checkpoint checkpoint")  # fmt: skip
    sender.join()


class Mine(Block):
    """A user's block, which declares nothing."""

    total = 0

    def __init__(self):
        self.estimator = rf.ForgettingEntropy()

    def update(self, samples):
        counts = self.total + np.arange(samples.shape[1])
        self.total += samples.shape[1]
        return self.estimator.update(samples) + counts


PAPER = rf.ForgettingEntropy.paper
ESTIMATORS = {
    "defaults": lambda: b.Entropy(every=100),
    "long-window": lambda: b.Entropy(every=100, window=500),
    "paper": lambda: b.Entropy(PAPER(0.01, 40, 0.2), every=100),
    "paper-tracked": lambda: b.Entropy(PAPER(0.01, 40, 0.2, True), every=100),
    "paper-long": lambda: b.Entropy(PAPER(0.01, 500, 0.2), every=100),
    "exact": lambda: b.Entropy(rf.ExactEntropy(0.2), every=100),
    "exact-own-width": lambda: b.Entropy(rf.ExactEntropy(), every=100),
    "joint": lambda: b.JointEntropy(every=100),
    "joint-paper": lambda: b.JointEntropy(PAPER(0.01, 40, 0.5, True), every=100),
    "joint-exact": lambda: b.Head(5000) | b.JointEntropy(rf.ExactEntropy(), every=100),
    "adaptive": lambda: b.AdaptiveFilter(4) | b.Statistics(128, only="level"),
    "density": lambda: b.Density([0.0, 1.0], 0.2, every=100),
    "users": lambda: Mine() | b.Statistics(128, only="offset"),
}


def estimators(share):
    x = np.random.RandomState(0).normal(size=(2, 8000)).astype(np.float32)
    x[1] = 0.6 * x[1] + 0.8 * x[0]
    branches = [make() | b.NpySink(f"{name}.npy") for name, make in ESTIMATORS.items()]
    play(b.ArraySource(x, chunk_length=800) | branches, round(10 * share))


class Wrapping(Block):
    """A user's block that saves one of ours inside a state of its own."""

    def __init__(self):
        self.inner = b.Entropy(PAPER(0.01, 40, 0.2))

    def work(self, chunk):
        return self.inner.work(chunk)

    def state(self):
        return {"parts": [self.inner.state()]}

    def restore(self, state):
        self.inner.restore(state["parts"][0])


def nested(share):
    x = np.random.RandomState(0).normal(size=1000)
    play(b.ArraySource(x, chunk_length=100) | Wrapping() | b.NpySink("h.npy"), round(10 * share))


def plumbing(share):
    """Sources, sinks and fan-in that no other run has. The fan-in is stored with a backlog."""
    tone = b.ToneSource(0.01, iq=True, length=2000, chunk_length=300) | b.Bursts(100, 40)
    counts = b.IterableSource(np.arange(2000).reshape(10, -1) * 1j / 2000)
    scene = b.Scenario(length=2000, chunk_length=700) | b.TruthSink("truth.jsonl")
    graph = b.Stack(tone, counts, scene) | (kept := b.Collect()) | b.RawSink("out.cs16")
    play(graph | b.Callback(id), 5 if share < 1 else -1)
    np.save("kept.npy", kept.samples)


def silent_radios(share):
    """The other live sources, and a sender, stopped while they wait for their peers."""
    radios = b.Stack(
        b.RtlTcpSource(free_address().replace("tcp", "rtl_tcp"), rate=1e6, frequency=1e8),
        b.ZmqMessageSource("ipc://messages"),
        b.SrsranRelay("ipc://transmitter", "ipc://receiver"),
    )
    play(radios | b.Throttle() | b.ZmqSink("ipc://out"), 1)


def record_archive():
    Path("archive").mkdir(exist_ok=True)
    record(1, "archive/in.cu8")
    os.utime("archive/in.cu8", (MODIFIED, MODIFIED))


def scan_command(share):
    record_archive()
    command("scan archive --workers 1 --events scan.jsonl")


def play(graph, chunks):
    def count_down():
        nonlocal chunks
        chunks -= 1
        if not chunks:
            graph.stop()

    graph.run("checkpoint", progress=count_down)


RUNS = [
    entropy_command, monitor_command, live_command, estimators, nested, plumbing, silent_radios,
    scan_command,
]  # fmt: skip

if __name__ == "__main__":
    for run in RUNS:
        (folder := Path(sys.argv[1], run.__name__)).mkdir(parents=True)
        with contextlib.chdir(folder):
            run(STORED_SHARE)
            for path in Path().rglob("*"):
                if path.is_socket() or path.name in ("in.cu8", "kept.npy"):
                    path.unlink()
