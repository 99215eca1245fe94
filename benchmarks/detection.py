"""Busy bands, real captures, detection against SNR, and false alarms against those asked for.

python -m benchmarks.detection docs/images/detection.png

The first two need RENYIFLOW_TEST_DATA. RENYIFLOW_SCENES may name another folder of scenes.
"""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage, signal, stats

from benchmarks.timing import heading, row
from renyiflow.blocks import FileSource, IterableSource
from tests import bands, scenes
from tests.scenes import BURST, covered, events_of, noise

SNRS, TRIALS = np.arange(-26, 6.1, 1.0), 100
# The peers are told where each burst may be, and get the monitor's rate of false alarms.
THRESHOLD = stats.norm.isf(1e-9 * BURST)


def plain_spectrogram(x):
    """One resolution, one threshold and connected components."""
    settings = {"detrend": False, "return_onesided": False}
    powers = np.fft.fftshift(signal.spectrogram(x, 1, "hann", 1024, 512, **settings)[2].T, 1)
    is_high = ndimage.uniform_filter(powers, 7) > 2.5 * np.median(powers) / np.log(2)
    return [
        (
            512 * times.start + 256,
            512 * times.stop + 256,
            bins.start / 1024 - 0.5,
            bins.stop / 1024 - 0.5,
        )
        for times, bins in ndimage.find_objects(ndimage.label(is_high)[0])
        if (times.stop - times.start) * (bins.stop - bins.start) > 100
    ]


def busy_bands(folder):
    pairs = {"Monitor": [], "A plain spectrogram": []}
    for meta in sorted(folder.glob("*.sigmf-meta")):
        source, true = FileSource(meta), bands.true_boxes(meta)
        found = [bands.box_of(event, source.rate) for event in events_of(source, "signal")]
        pairs["Monitor"].append((true, found))
        x = np.hstack([chunk.samples[0] for chunk in FileSource(meta)])
        pairs["A plain spectrogram"].append((true, plain_spectrogram(x)))
    count = sum(len(true) for true, _ in pairs["Monitor"])
    heading(f"F1 on {count} signals", "Detector", "At 0.5 overlap", "At 0.75")
    for name, each in pairs.items():
        row(name, f"{bands.f1(each, 0.5):.2f}", f"{bands.f1(each, 0.75):.2f}")


def captures(folder):
    covered, counts, errors, idle = bands.capture_scores(folder)
    columns = (
        "Transmissions",
        "Covered to 90%",
        "Events each",
        "Median error, Hz",
        "Idle time flagged",
    )
    heading("Real captures", *columns)
    row(
        len(covered),
        f"{np.mean(covered >= 0.9):.0%}",
        counts.mean(),
        np.median(errors),
        f"{idle:.0%}",
    )


def energy(windows):
    """Its threshold must clear the loudest that the noise can be."""
    return np.mean(np.abs(windows) ** 2, axis=1) > 10**0.1 * (1 + THRESHOLD / BURST**0.5)


def kurtosis(windows):
    powers = np.abs(windows) ** 2
    excess = np.mean(powers**2, axis=1) / np.mean(powers, axis=1) ** 2 - 2
    # Wander within a window raises it by up to 2·(0.23)², and must be cleared too.
    return (excess > 2 * THRESHOLD / BURST**0.5 + 0.1) | (excess < -2 * THRESHOLD / BURST**0.5)


def rates(name, snr, rng):
    x, starts = scenes.scene(name, snr, TRIALS, rng)
    spans = starts[:, None] + np.arange(BURST)
    found = {"Monitor": covered(events_of(x, "signal"), len(x))[spans].any(axis=1)}
    found |= {"Energy": energy(x[spans]), "Kurtosis": kurtosis(x[spans])}
    return {label: hits.mean() for label, hits in found.items()}


def curves(picture):
    rng, figure = np.random.default_rng(0), Figure(figsize=(13, 3.2), dpi=100, layout="constrained")
    for name, axes in zip(scenes.ENVELOPES, figure.subplots(1, 5, sharey=True), strict=True):
        points = [rates(name, snr, rng) for snr in SNRS]
        if name == "tone":
            heading("SNR in dB from which 9 bursts in 10 are found", "Burst", *points[0])
        needed = []
        for label in points[0]:
            shares = np.array([point[label] for point in points])
            axes.plot(SNRS, shares, "-" if "Monitor" in label else "--", label=label)
            enough = SNRS[np.flatnonzero(np.r_[0, shares] < 0.9)[-1] :]
            needed.append(f"{enough[0]:.0f}".replace("-", "−") if enough.size else "never")
        row(name, *needed)
        axes.set(title=name, xlabel="SNR (dB)"), axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("Share of bursts found")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False
    )
    figure.savefig(picture)


def false_alarms(length=1 << 28, asked=(1000, 100, 10, 1)):
    heading(
        f"Events in {length:,} samples of noise", "Noise", *(f"{count:,} asked" for count in asked)
    )
    cases = {
        "White": (1, 1, np.asarray),
        "Coloured": (1, 1, scenes.coloured),
        "8-bit": (1, 1, lambda x: scenes.quantised(x, 2)),
        "White, cut into 4,096": (1, 4096, np.asarray),
        "White, 256 inputs": (256, 1, np.asarray),
    }
    for name, (inputs, channels, shape) in cases.items():
        rng, counts = np.random.default_rng(1), []
        pieces = [shape(noise(1 << 24, rng)).reshape(inputs, -1) for _ in range(length >> 24)]
        for count in asked:
            rate = count * inputs / length
            counts.append(
                len(events_of(IterableSource(pieces), channels=channels, false_alarms=rate))
            )
        row(name, *counts)


if __name__ == "__main__":
    if data := os.environ.get("RENYIFLOW_TEST_DATA"):
        busy_bands(Path(os.environ.get("RENYIFLOW_SCENES", f"{data}/scenes")))
        captures(Path(data, "captures"))
    curves(sys.argv[1])
    false_alarms()
