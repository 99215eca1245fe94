"""Detection against SNR, and false alarms against those asked for.

python -m benchmarks.detection docs/images/detection.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from benchmarks.timing import heading, row
from renyiflow.blocks import IterableSource
from tests import scenes
from tests.scenes import BURST, covered, events_of, noise

SNRS, TRIALS = np.arange(-24, 6.1, 1.0), 100
# The peers are told where each burst may be, and get the monitor's rate of false alarms.
THRESHOLD = stats.norm.isf(1e-9 * BURST)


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
    found = {
        label: covered(events_of(x, "signal", channels=channels), len(x))[spans].any(axis=1)
        for label, channels in (("Monitor", 1), ("Monitor, 64 channels", 64))
    }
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
        "White, real": (1, 1, np.real),
        "Coloured": (1, 1, scenes.coloured),
        "8-bit": (1, 1, lambda x: scenes.quantised(x, 2)),
        "White, cut into 64": (1, 64, np.asarray),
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
    curves(sys.argv[1])
    false_alarms()
