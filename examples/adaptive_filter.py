"""Learning curves of the minimum-entropy filter, beside NLMS tuned to converge as fast.

python examples/adaptive_filter.py PICTURE
"""

import itertools
import sys
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg, signal

import renyiflow as rf

TAPS, RUNS, LENGTH, EVERY = 16, 8, 10_000, 50
NOISE = 0.03  # the background's deviation, beside a signal of unit power
CONVERGED = -10  # dB. Speed is the time to get here, which NLMS does under either noise


class Task(NamedTuple):
    x: np.ndarray  # (runs, time)
    desired: np.ndarray
    truth: np.ndarray  # (taps,) the best weights, were there no impulses


def gaussian(rng, shape, iq):
    return rng.normal(size=(*shape, 2)) @ [1, 1j] / 2**0.5 if iq else rng.normal(size=shape)


def noise(rng, iq, rate, deviation):
    """The background, and impulses on a fraction `rate` of the samples."""
    is_impulse = rng.random((RUNS, LENGTH)) < rate
    return gaussian(rng, is_impulse.shape, iq) * np.where(is_impulse, deviation, NOISE)


def identification(impulsive, iq=False, seed=0):
    """An unknown system's output is measured in noise."""
    rng = np.random.default_rng(seed)
    system, x = gaussian(rng, (TAPS,), iq), gaussian(rng, (RUNS, LENGTH), iq)
    system /= np.linalg.norm(system)
    return Task(x, signal.lfilter(system, 1, x) + noise(rng, iq, 0.05 * impulsive, 3), system)


def equalisation(impulsive, iq=False, seed=0):
    """BPSK or QPSK passes a channel with echoes, and noise joins it before the equaliser."""
    rng, delay = np.random.default_rng(seed), TAPS // 2
    channel = np.array([0.25j, 0.92, 0.1 + 0.25j] if iq else [0.25, 0.92, -0.3])
    alphabet = np.exp(0.25j * np.pi * np.arange(1, 8, 2)) if iq else [-1.0, 1.0]
    symbols = rng.choice(alphabet, (RUNS, LENGTH))
    received = signal.lfilter(channel, 1, symbols) + noise(rng, iq, 0.005 * impulsive, 5)
    echoes, wanted = linalg.convolution_matrix(channel, TAPS), np.eye(TAPS + 2)[delay]
    back = echoes.conj().T
    wiener = np.linalg.solve(back @ echoes + NOISE**2 * np.eye(TAPS), back @ wanted)
    return Task(received, signal.lfilter(wanted, 1, symbols), wiener)


def decibels(weights, truth):
    """The weight error relative to the truth, averaged over the runs."""
    squares = (np.abs(weights - truth) ** 2).sum(axis=-1).mean(axis=-1)
    return 10 * np.log10(squares / np.linalg.norm(truth) ** 2)


def entropy_curve(task):
    learner, weights = rf.MinimumEntropyFilter(TAPS), []
    for start in range(0, LENGTH, EVERY):
        learner.update(task.x[:, start : start + EVERY], task.desired[:, start : start + EVERY])
        weights.append(learner.weights)
    return decibels(np.array(weights), task.truth)


def nlms_curves(task, rates):
    """(rates, time / EVERY)"""
    inputs = sliding_window_view(np.pad(task.x, [(0, 0), (TAPS - 1, 0)]), TAPS, axis=1)[..., ::-1]
    pushes = inputs.conj() / (0.1 + (np.abs(inputs) ** 2).sum(axis=2, keepdims=True))
    weights, curves = np.zeros((len(rates), RUNS, TAPS), task.x.dtype), []
    for time in range(LENGTH):
        errors = task.desired[:, time] - np.einsum("rct,ct->rc", weights, inputs[:, time])
        weights += (rates[:, None] * errors)[..., None] * pushes[:, time]
        if time % EVERY == EVERY - 1:
            curves.append(decibels(weights, task.truth))
    return np.transpose(curves)


def time_to_converge(curve):
    first = np.argmax(curve < CONVERGED)
    if not first:
        return np.inf
    return EVERY * np.interp(CONVERGED, curve[[first, first - 1]], [first + 1, first])


def compare(task):
    """Our curve, and that of the NLMS which is nearest to it in speed."""
    ours, others = entropy_curve(task), nlms_curves(task, np.geomspace(0.015, 0.09, 20))
    lags = [abs(time_to_converge(curve) - time_to_converge(ours)) for curve in others]
    return ours, others[np.argmin(lags)]


def final(curve):
    return 10 * np.log10(np.mean(10 ** (curve[-len(curve) // 4 :] / 10)))


def main(picture):
    figure = Figure((9, 6), layout="constrained")
    plots = figure.subplots(2, 2, sharex=True, sharey=True)
    cases = itertools.product((identification, equalisation), (True, False))
    for plot, (make, impulsive) in zip(plots.flat, cases, strict=True):
        title = f"{make.__name__.capitalize()}, {'impulsive' if impulsive else 'Gaussian'} noise"
        for iq, kind, style in (False, "real", "-"), (True, "I/Q", ":"):
            curves = compare(make(impulsive, iq))
            for curve, name, colour in zip(curves, ("Entropy", "NLMS"), ("C0", "C1"), strict=True):
                times = np.arange(EVERY, LENGTH + 1, EVERY)
                plot.plot(times, curve, style, color=colour, label=f"{name}, {kind}")
                speed = time_to_converge(curve)
                print(f"{title}, {kind}, {name}: {speed:.0f} samples, {final(curve):.1f} dB")
        plot.set(title=title, xlabel="Sample", ylabel="Weight error (dB)")
        plot.label_outer()
    plots[0, 1].legend()
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "learning-curves.png")
