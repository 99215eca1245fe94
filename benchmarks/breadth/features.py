"""The streaming features, as each interface names them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import signal

import renyiflow as rf
from benchmarks.timing import noise
from renyiflow import blocks as b

RATE = 1e6


class Feature(NamedTuple):
    block: Callable  # makes a new one, given a sample of the input
    update: Callable | None = None  # likewise makes the array call, if there is one
    command: str | None = None
    hosted: str | None = None  # the name in `renyiflow.gnuradio.hosting`
    least_channels: int = 1
    most_channels: int = 65_536  # past which its state would not fit a small machine
    needs_iq: bool = False
    opening: int = 2048  # samples of a channel, over which it fills its history or learns


def estimating(make, **rest):
    return Feature(lambda _: b.Entropy(make()), lambda _: make().update, **rest)


def density(x):
    points = np.linspace(-3, 3, 64) * (1 + 1j if x.dtype.kind == "c" else 1)
    return b.Density(points * np.nanmax(np.abs(x[..., :99]), initial=1.0) / 3, width(x))


def width(x):
    """A kernel that suits the samples, as those of integer types are larger."""
    return 8.0 if x.dtype.kind in "iu" else 0.25


def joint(_):
    estimator = rf.ForgettingEntropy()
    return lambda x: estimator.update(x[None])


def adaptive(_):
    estimator = rf.MinimumEntropyFilter()
    return lambda x: estimator.update(x[: len(x) // 2], x[len(x) // 2 :])


FEATURES = {
    "Eq. 7": estimating(lambda: rf.ForgettingEntropy.paper(0.002, 100, 0.1)),
    "Defaults": estimating(rf.ForgettingEntropy, command="entropy", hosted="entropy"),
    "L = 5,000": estimating(
        lambda: rf.ForgettingEntropy.paper(0.002, 5000, 0.1, True), most_channels=64, opening=8448
    ),
    "Exact": estimating(
        rf.ExactEntropy, command="entropy --exact", most_channels=4096, opening=8448
    ),
    "Joint": Feature(lambda _: b.JointEntropy(), joint, least_channels=2, most_channels=2),
    "Density": Feature(density, most_channels=4096),
    "Adaptive": Feature(lambda _: b.AdaptiveFilter(), adaptive, least_channels=2),
    "Scaler": Feature(lambda _: b.Scaler(), hosted="scaler"),
    "Shift": Feature(lambda _: b.FrequencyShift(0.1)),
    "FIR ÷ 8": Feature(lambda _: b.FirFilter(decimation=8)),
    "Channeliser": Feature(lambda _: b.Channeliser(64), most_channels=4096),
    "Monitor": Feature(lambda _: b.Monitor(), command="monitor", opening=8448),
    "Divergence": Feature(lambda x: b.Divergence(noise(10_000, x.dtype.kind == "c"))),
    "Information": Feature(lambda _: b.MutualInformation(), least_channels=2),
    "Resample × 0.48": Feature(lambda _: b.Resample(0.48 * RATE)),
    "IIR, order 4": Feature(lambda _: b.IirFilter(signal.butter(4, 0.1, output="sos"))),
    "FM": Feature(lambda _: b.FmDemodulator(75e3), needs_iq=True),
    "Gate": Feature(lambda _: b.Gate(b.Entropy(every=100), above=-99)),
}
