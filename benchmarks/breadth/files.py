"""Each reader's rate beside plain reading of the same bytes, and peak memory on a huge file.

python benchmarks/recordings.py [--samples N] [--gigabytes N]
"""

import argparse
import functools
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import soundfile
from timing import best_times, heading, noise, row

from renyiflow.blocks import ArraySource, FileSource, RawSink, SigMFSink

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


def read_bytes(path):
    buffer = bytearray(1 << 22)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def peak_megabytes(path):
    run = subprocess.run([sys.executable, "-c", PEAK, path], capture_output=True, check=True)
    return int(run.stdout) / 1000


def main(folder, count, gigabytes):
    heading("Opening and reading I/Q", "File", "Million samples/s", "MB/s", "Plain read, MB/s")
    for name in write_forms(folder, count):
        path = folder / name
        calls = {each: functools.partial(each, path) for each in (read_samples, read_bytes)}
        ours, plain = best_times(calls).values()
        megabytes = path.stat().st_size / 1e6
        row(name, read_samples(path) / ours / 1e6, megabytes / ours, megabytes / plain)

    heading("Peak memory, MB", "File", f"{count:,} samples", f"{gigabytes:g} GB, sparse")
    for name in "a.cu8", "a.sigmf-data", "16.wav":
        small = peak_megabytes(folder / name)
        with (folder / name).open("r+b") as file:
            file.truncate(int(gigabytes * 1e9))
        row(name, small, peak_megabytes(folder / name))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1 << 24)
    parser.add_argument("--gigabytes", type=float, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), options.samples, options.gigabytes)
