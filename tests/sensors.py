"""Made-up sensor channels, and the score on SKAB."""

import numpy as np
from scipy import signal

from renyiflow import blocks as b
from tests.scenes import covered, events_of


def correlated(pole, shape, rng):
    """First-order autoregressive rows of unit variance."""
    rows, length = shape
    noise = rng.normal(size=(rows, length + 3000))
    return signal.lfilter([(1 - pole**2) ** 0.5], [1, -pole], noise)[:, 3000:]


def hum(shape, rng):
    periods, phases = rng.uniform(5, 160, (shape[0], 1)), rng.uniform(0, 7, (shape[0], 1))
    return rng.normal(size=shape) + 10 * np.sin(2 * np.pi * np.arange(shape[1]) / periods + phases)


STEADY = {
    "Gaussian": lambda shape, rng: rng.normal(size=shape),
    "Uniform": lambda shape, rng: rng.random(shape),
    "Cauchy": lambda shape, rng: rng.standard_cauchy(shape),
    "Log-normal": lambda shape, rng: rng.lognormal(size=shape),
    "Mostly one value": lambda shape, rng: np.rint(rng.normal(size=shape) / 4),
    "Hum": hum,
    "Correlated by 0.9": lambda shape, rng: correlated(0.9, shape, rng),
    "Correlated by 0.99": lambda shape, rng: correlated(0.99, shape, rng),
    "Random walk": lambda shape, rng: rng.normal(size=shape).cumsum(axis=1),
}

# Each turns unit Gaussian noise into something else.
CHANGES = {
    "Mean by 2 deviations": lambda x, rng: x + 2,
    "Mean by 1": lambda x, rng: x + 1,
    "Mean by 0.5": lambda x, rng: x + 0.5,
    "Deviation doubled": lambda x, rng: 2 * x,
    "Deviation halved": lambda x, rng: x / 2,
    "To two values": lambda x, rng: np.sign(x),
    "To uniform": lambda x, rng: (rng.random(x.shape) - 0.5) * 12**0.5,
    "To Laplacian": lambda x, rng: rng.laplace(size=x.shape) / 2**0.5,
}


def skab_scores(folder):
    """F1 and the share of normal rows that are flagged, over all files after their first 400."""
    flagged, anomalous = [], []
    for path in sorted(folder.glob("*_*.csv")):
        events = events_of(b.FileSource(path) | b.Select(range(8)), "signal", baseline=400)
        labels = np.loadtxt(path, delimiter=";", skiprows=1, usecols=9) > 0
        flagged.append(covered(events, len(labels))[400:])
        anomalous.append(labels[400:])
    flagged, anomalous = np.concatenate(flagged), np.concatenate(anomalous)
    f1 = 2 * np.sum(flagged & anomalous) / (flagged.sum() + anomalous.sum())
    return f1, flagged[~anomalous].mean()
