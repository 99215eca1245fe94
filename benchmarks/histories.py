"""Long histories on one core: `python -m benchmarks.histories [PICTURE]`."""

import sys
from functools import partial

import numpy as np

from benchmarks.timing import best_times, heading, kind, noise, row, use_cores

use_cores(1)

import renyiflow as rf  # noqa: E402

paper = rf.ForgettingEntropy.paper
SIGMA, SAMPLES = 0.1, 1 << 20


def streaming():
    sigmas = 0.01, 0.1, 0.25
    columns = [f"σ = {sigma}" for sigma in sigmas]
    heading("ns a sample, and as a multiple of eq. 7 at L = 100", "Estimator", "Samples", *columns)
    makers = {
        "Exact": rf.ExactEntropy,
        "L = 50,000": partial(paper, 0.002, 50_000),
        "L = 50,000, tracked": partial(paper, 0.002, 50_000, track_scale=True),
    }
    baseline = partial(paper(0.002, 100, SIGMA).update, noise(SAMPLES))
    for iq in False, True:
        x = noise(SAMPLES, iq)
        for name, make in makers.items():
            times = best_times({0: baseline} | {s: partial(make(s).update, x) for s in sigmas})
            cells = [f"{times[s] / x.size * 1e9:.0f} ({times[s] / times[0]:.1f}×)" for s in sigmas]
            row(name, kind(iq), *cells)


def with_scipy(x):
    from scipy.stats import gaussian_kde

    return -np.log(gaussian_kde(x, SIGMA / x.std(ddof=1))(x).mean())


def with_scikit_learn(x):
    from sklearn.neighbors import KernelDensity

    density = KernelDensity(bandwidth=SIGMA, rtol=1e-4).fit(x[:, None])
    return -np.log(np.exp(density.score_samples(x[:, None])).mean())


def with_keops(x):
    from pykeops.numpy import LazyTensor

    scaled = np.float32(x / (SIGMA * np.sqrt(2)))
    distances = (LazyTensor(scaled[:, None, None]) - LazyTensor(scaled[None, :, None])) ** 2
    return -np.log((-distances).exp().sum(1).mean() / (len(x) * SIGMA * np.sqrt(2 * np.pi)))


def with_kdepy(x, points):
    """The potential is the integral of the squared density at σ/√2, which needs no look-up."""
    from KDEpy import FFTKDE

    grid, density = FFTKDE(bw=SIGMA / np.sqrt(2)).fit(x).evaluate(points)
    return -np.log(np.sum(density**2) * (grid[1] - grid[0]))


def batch():
    heading("Batch entropy, σ = 0.1", "Points", "Peer", "Peer (ms)", "renyiflow (ms)", "Ratio")
    peers = {"SciPy": with_scipy, "scikit-learn": with_scikit_learn, "KeOps": with_keops}
    small, large = np.float64(noise(20_000)), np.float64(noise(10**6))
    truth = rf.entropy(large, 2, SIGMA)
    points = next(2**n for n in range(6, 20) if abs(with_kdepy(large, 2**n) - truth) < 1e-4)
    cases = [(small, name, peer) for name, peer in peers.items()]
    for x, name, peer in [
        *cases,
        (large, f"KDEpy, {points} bins", partial(with_kdepy, points=points)),
    ]:
        np.testing.assert_allclose(peer(x), rf.entropy(x, 2, SIGMA), atol=2e-4)
        theirs, ours = best_times(
            {0: partial(peer, x), 1: partial(rf.entropy, x, 2, SIGMA)}
        ).values()
        row(f"{len(x):,}", name, theirs * 1e3, ours * 1e3, f"{theirs / ours:,.1f}×")


def curves(path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    by_count, by_window = figure.subplots(1, 2, sharey=True)
    counts, windows = 10 ** np.arange(2, 8), np.geomspace(10, 10**6, 16).astype(int)

    def nanoseconds(call, x):
        return best_times({0: partial(call, x)}, rounds=3)[0] / x.size * 1e9

    for iq in False, True:
        x, style = noise(counts[-1], iq), "o--" if iq else "o-"
        batch_calls = {
            "entropy": partial(rf.entropy, sigma=SIGMA),
            "ExactEntropy": lambda x: rf.ExactEntropy(SIGMA).update(x),
        }
        for colour, (name, call) in enumerate(batch_calls.items()):
            times = [nanoseconds(call, x[:count]) for count in counts]
            by_count.loglog(counts, times, f"C{colour}{style}", label=f"{name}, {kind(iq)}")
        makers = {"paper": partial(paper, sigma=SIGMA), "defaults": rf.ForgettingEntropy}
        for colour, (name, make) in enumerate(makers.items()):
            times = [nanoseconds(make(0.002, window).update, x[:SAMPLES]) for window in windows]
            by_window.loglog(windows, times, f"C{colour}{style}", label=f"{name}, {kind(iq)}")
    by_count.set(xlabel="Samples, N", ylabel="ns a sample")
    by_window.set(xlabel="Window, L")
    for axes in by_count, by_window:
        axes.legend()
        axes.grid(alpha=0.3)
    figure.savefig(path, dpi=100)


if __name__ == "__main__":
    streaming()
    batch()
    if sys.argv[1:]:
        curves(sys.argv[1])
