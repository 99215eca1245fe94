"""One signal, saved by other people's writers in each form that we read."""

import csv
import wave
from pathlib import Path

import numpy as np
import sigmf
import soundfile

from renyiflow.blocks import FileSource
from renyiflow.flowgraphs.chunk import join

RATE = 48_000
# On the 8-bit grid, so that every format holds it exactly.
_NOISE = np.random.default_rng(0).normal(size=(4000, 2)) * np.repeat([9, 25], 2000)[:, None]
PAIRS = _NOISE.round() / 128
SIGNAL = PAIRS.view(complex).T


def read(path, **settings):
    return join(list(FileSource(path, **settings)))


def stored_as(part):
    dtype = np.dtype(part)
    scale = 1 if dtype.kind == "f" else 2.0 ** (8 * dtype.itemsize - 1)
    return ((PAIRS + (dtype.kind == "u")) * scale).astype(dtype)


def write_sigmf(name, datatype="ci16_le", part="<i2"):
    stored_as(part).tofile("source.sigmf-data")
    fields = {"core:datatype": datatype, "core:sample_rate": RATE}
    recording = sigmf.SigMFFile(data_file="source.sigmf-data", global_info=fields)
    recording.add_capture(0)
    if name.endswith("-meta"):
        Path("source.sigmf-data").rename(name.replace("-meta", "-data"))
    recording.tofile(name)


def write_wave(name):
    with wave.open(name, "wb") as file:
        file.setparams((2, 2, RATE, 0, "NONE", ""))
        file.writeframes(stored_as("<i2").tobytes())


def write_table(name, delimiter):
    with Path(name).open("w", newline="") as file:
        rows = np.column_stack([np.arange(len(PAIRS)) / RATE, PAIRS]).tolist()
        csv.writer(file, delimiter=delimiter).writerows([["time", "I", "Q"], *rows])


def _sound(subtype, **settings):
    values = PAIRS if subtype in ("FLOAT", "DOUBLE") else stored_as("i2")
    return lambda name: soundfile.write(name, values, RATE, subtype, **settings)


WRITERS = {
    "a.cu8": stored_as("u1").tofile,
    "a.cs8": stored_as("i1").tofile,
    "a.cs16": stored_as("<i2").tofile,
    "a.cf32": stored_as("<f4").tofile,
    "a.npy": lambda name: np.save(name, SIGNAL),
    "wave.wav": write_wave,
    **{f"{each}.wav": _sound(each) for each in ("PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE")},
    "rf64.wav": _sound("PCM_16", format="RF64"),
    "extensible.wav": _sound("PCM_24", format="WAVEX"),
    "big-endian.wav": _sound("PCM_16", endian="BIG"),
    "a.w64": _sound("PCM_16"),
    "a.flac": _sound("PCM_16"),
    "a.csv": lambda name: write_table(name, ","),
    "a.tsv": lambda name: write_table(name, "\t"),
    **{f"a.sigmf{end}": write_sigmf for end in ("-meta", "", ".gz", ".xz", ".zip")},
}
