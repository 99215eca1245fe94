"""A billion samples, checked for error, drift and growth: `python -m benchmarks.billion`."""

import resource
import time

import numpy as np

import renyiflow as rf
from benchmarks.timing import heading, kind, noise, row
from tests import reference

SIGMA, WINDOW, CHUNK, CHUNKS = 0.1, 50_000, 10**6, 1000


def feed(estimator, iq):
    """The last chunk and its readings, and the time and peak memory near the start and the end."""
    times, memory = [], []
    for seed in range(CHUNKS):
        x = noise(CHUNK, iq, seed)
        start = time.perf_counter()
        entropies = estimator.update(x)
        times.append((time.perf_counter() - start) / CHUNK * 1e9)
        memory.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024)
    costs = f"{min(times[10:30]):.0f} → {min(times[-20:]):.0f}", f"{memory[10]} → {memory[-1]}"
    return x, entropies, costs


def main():
    heading("1e9 samples", "Estimator", "Compared with", "Error (nats)", "ns a sample", "Peak MiB")
    for iq in False, True:
        _, entropies, costs = feed(rf.ExactEntropy(SIGMA), iq)
        error = entropies[-1] - reference.smoothed_entropy("complex" if iq else "gaussian", SIGMA)
        row(f"Exact, {kind(iq)}", "the closed form", f"{abs(error):.0e}", *costs)
    x, entropies, costs = feed(rf.ForgettingEntropy.paper(0.01, WINDOW, SIGMA), iq=False)
    expected = reference.forgetting_entropy(x[-WINDOW - 3000 :], 0.01, WINDOW, SIGMA)
    error = np.abs(entropies[-500:] - expected[-500:]).max()
    row(f"L = {WINDOW:,}, real", "direct sums in float64", f"{error:.0e}", *costs)


if __name__ == "__main__":
    main()
