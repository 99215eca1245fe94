"""The default estimator against the sum over all pairs: `python -m benchmarks.accuracy`."""

import json

import numpy as np

from benchmarks.timing import heading, row
from renyiflow.blocks import FileSource
from tests.conftest import public_data
from tests.estimators.test_accuracy import WAVES, mean_error


def periodic(wave):
    for period in np.exp(np.random.default_rng(1).uniform(np.log(3), np.log(20_000), 30)):
        yield WAVES[wave](2 * np.pi * np.arange(60_000) / period + 0.3), 12_000


def sensors():
    for path in sorted(public_data("sensors").glob("*.npy")):
        yield from ((samples, 5000) for samples in np.atleast_2d(np.load(path)))


def bursts():
    folder = public_data("recordings")
    for entry in json.loads((folder / "manifest.json").read_text()):
        source = FileSource(
            folder / entry["file"], "cu8" if entry["file"].endswith("bin") else None
        )
        samples = np.hstack([chunk.samples[0] for chunk in source])
        yield from ((samples[:stop], start) for start, stop in entry.get("bursts", []))


def main():
    heading("Mean error of each signal, in nats", "Signals", "Count", "Median", "Worst")
    families = {wave: periodic(wave) for wave in WAVES} | {"sensors": sensors(), "bursts": bursts()}
    for name, cases in families.items():
        errors = np.abs([mean_error(samples, first, count=12) for samples, first in cases])
        row(name, len(errors), f"{np.median(errors):.2f}", f"{errors.max():.2f}")


if __name__ == "__main__":
    main()
