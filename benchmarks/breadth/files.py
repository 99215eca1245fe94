"""Each reader and sink beside plain I/O of the same bytes, and peak memory on a huge file."""

import functools
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pyarrow
import soundfile
from pyarrow import csv

from benchmarks.timing import best_times, heading, noise, row
from renyiflow import blocks as b
from renyiflow.blocks import ArraySource, FileSource, RawSink, SigMFSink

SAMPLES, HUGE = 1 << 24, 20 * 10**9  # the second in bytes

# Not ru_maxrss, which a child inherits from its parent.
PEAK = """
import pathlib, re, sys
from renyiflow.blocks import FileSource
for chunk in FileSource(sys.argv[1]):
    pass
print(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
"""


def write_forms(folder, count):
    x = 0.1 * noise(count, iq=True)
    pairs = np.column_stack([x.real, x.imag])
    for name in "a.cu8", "a.cs16", "a.cf32":
        (ArraySource(x) | RawSink(folder / name)).run()
        yield name
    np.save(folder / "a.npy", x)
    (ArraySource(x) | SigMFSink(folder / "a")).run()
    with tarfile.open(folder / "a.sigmf", "w") as archive:
        for name in "a.sigmf-meta", "a.sigmf-data":
            archive.add(folder / name, f"a/{name}")
    yield from ("a.npy", "a.sigmf-data", "a.sigmf")
    for name, subtype in {"16.wav": "PCM_16", "24.wav": "PCM_24", "a.flac": "PCM_16"}.items():
        soundfile.write(folder / name, pairs, 48_000, subtype)
        yield name
    rows = np.column_stack([np.arange(count) / 1e6, pairs])[: count // 8]
    np.savetxt(folder / "a.csv", rows, "%.6f", ",", header="time,I,Q", comments="")
    yield "a.csv"


def read_samples(path):
    return sum(chunk.length for chunk in FileSource(path))


def read_plainly(path):
    """The bytes as floats, or one pass of the library that decodes them."""
    if path.name in ("a.flac", "24.wav"):
        return soundfile.read(path, dtype="float32")
    if path.suffix == ".csv":
        return csv.read_csv(path, csv.ReadOptions(use_threads=False))
    buffer = np.empty(1 << 22, np.uint8)
    stored = {"a.cu8": np.uint8, "a.cs16": np.int16, "16.wav": np.int16}.get(path.name, np.float32)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            buffer.view(stored).astype(np.float32, copy=False)
    return None


def peak_megabytes(path):
    run = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True)
    return int(run.stdout) / 1000


def readers(folder):
    heading(
        "Opening and reading I/Q, in million samples/s", "File", "renyiflow", "Plainly", "Share"
    )
    for name in write_forms(folder, SAMPLES):
        path = folder / name
        calls = {each: functools.partial(each, path) for each in (read_samples, read_plainly)}
        ours, plain = best_times(calls).values()
        millions = read_samples(path) / 1e6
        row(name, millions / ours, millions / plain, f"{plain / ours:.0%}")


def memory(folder):
    heading("Peak memory, MB", "File", f"{SAMPLES:,} samples", "20 GB, sparse")
    for name in "a.cu8", "a.sigmf-data", "16.wav":
        small = peak_megabytes(folder / name)
        with (folder / name).open("r+b") as file:
            file.truncate(HUGE)
        row(name, small, peak_megabytes(folder / name))


def sinks(folder):
    heading("Writing, in million samples/s", "Sink", "Samples", "renyiflow", "Plainly", "Share")
    streams = {
        "I/Q": 0.1 * noise(SAMPLES // 4, iq=True),
        "entropy": noise(SAMPLES // 4).astype(float),
        "entropy, 4,096 channels": noise((4096, SAMPLES // 4 // 4096)).astype(float),
    }
    kinds = {"b.npy": b.NpySink, "b.sigmf-data": SigMFSink, "b.csv": b.CsvSink, "b.png": b.PlotSink}
    for stream, x in streams.items():
        raw = ("b.cu8", "b.cs16", "b.cf32") if stream == "I/Q" else ("b.f32",)
        for name, sink in (dict.fromkeys(raw, RawSink) | kinds).items():
            path, quantity = folder / name, "signal" if stream == "I/Q" else "entropy"
            ours = best_times({0: functools.partial(write, x, quantity, sink, path)}, 3, 1)[0]
            plain = best_times({0: write_plainly(x, path)}, 3, 1)[0]
            rest = ["", ""] if sink is b.PlotSink else [x.size / plain / 1e6, f"{plain / ours:.0%}"]
            row(path.suffix, stream, x.size / ours / 1e6, *rest)


def write_plainly(x, path):
    """A call that writes the same bytes or, for a table, the same numbers with Arrow alone."""
    if path.suffix != ".csv":
        return functools.partial(write_anew, path.write_bytes, path.read_bytes(), path)
    columns = [x.real, x.imag] if x.dtype.kind == "c" else np.atleast_2d(x).round(6)
    columns = [np.arange(x.shape[-1]), *columns]
    table = pyarrow.table(columns, list(map(str, range(len(columns)))))
    return functools.partial(write_anew, lambda table: csv.write_csv(table, path), table, path)


def write_anew(write, data, path):
    path.unlink()
    write(data)


def write(x, quantity, sink, path):
    path.unlink(missing_ok=True)  # to replace a file is also to wait for the disk

    def labelled(chunks):
        for chunk in chunks:
            yield chunk.with_samples(chunk.samples, quantity=quantity)

    (ArraySource(x) | labelled | sink(path, force=True)).run()


def main(_):
    with tempfile.TemporaryDirectory() as scratch:
        for part in sinks, readers, memory:
            part(Path(scratch))
