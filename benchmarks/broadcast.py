"""A broadcast FM receiver beside GNU Radio's: `python -m benchmarks.broadcast`.

Both take a cu8 file at 2.4 MS/s to a WAV file at 48 kHz, with filters of the same lengths.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import best_times, heading, row
from renyiflow.blocks import FileSource, FmDemodulator, IirFilter, Resample, WavSink

RATE, TONE, DEVIATION = 2.4e6, 1000, 75e3
ROOT = Path(__file__).parents[1]


def receiver(recording, audio):
    source = FileSource(recording, rate=RATE)
    demodulated = source | Resample(240e3) | FmDemodulator(DEVIATION) | IirFilter.deemphasis()
    return demodulated | Resample(48e3) | WavSink(audio)


def record(path, seconds):
    """A tone at full deviation, with a step of noise as a receiver has."""
    times = np.arange(round(min(seconds, 1) * RATE)) / RATE
    x = 100 * np.exp(1j * DEVIATION / TONE * np.sin(2 * np.pi * TONE * times)).view(float)
    x += np.random.default_rng(0).normal(size=len(x))
    np.tile(np.rint(128 + x).astype(np.uint8), max(round(seconds), 1)).tofile(path)


def sinad(audio):
    """In dB, of all that is not the tone or DC, up to half the rate."""
    audio = np.asarray(audio[2400:-2400], float)
    phases = 2 * np.pi * TONE / 48e3 * np.arange(len(audio))
    basis = np.c_[np.cos(phases), np.sin(phases), np.ones(len(audio))]
    rest = audio - basis @ np.linalg.lstsq(basis, audio, rcond=None)[0]
    return 10 * np.log10(audio.var() / rest.var())


def gnu_radios_time(recording, audio):
    peer = [ROOT / ".venv-gnuradio/bin/python", ROOT / "tests/gnuradio/peer.py", "broadcast"]
    arguments = json.dumps([str(recording), str(audio)])
    return json.loads(subprocess.check_output([*peer, arguments]).splitlines()[-1])


def main():
    columns = "Seconds of signal", "renyiflow", "GNU Radio", "Ratio", "SINAD", "GNU Radio's SINAD"
    heading("Broadcast FM: million samples/s, and dB", *columns)
    with tempfile.TemporaryDirectory() as folder:
        recording, *outputs = (Path(folder, name) for name in ("in.cu8", "a.wav", "b.wav"))
        for seconds in 1, 10, 100:
            record(recording, seconds)
            (ours,) = best_times({0: lambda: receiver(recording, outputs[0]).run()}).values()
            theirs = min(gnu_radios_time(recording, outputs[1]) for _ in range(3))
            rates = (seconds * RATE / 1e6 / took for took in (ours, theirs))
            qualities = (sinad(soundfile.read(each, 48_000)[0]) for each in outputs)
            row(seconds, *rates, f"{theirs / ours:.1f}×", *qualities)


if __name__ == "__main__":
    main()
