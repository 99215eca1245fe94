"""Divergence and mutual information beside infomeasure: `python -m benchmarks.divergence`."""

import infomeasure
import numpy as np

import renyiflow as rf
from benchmarks.timing import best_times, heading, kind, noise, row


def batch(count=100_000):
    x, other = noise((2, count)).astype(float)
    y = 0.8 * x + 0.6 * other
    heading(f"Milliseconds for {count:,} points", "Measure", "renyiflow", "infomeasure", "Ratio")
    cases = {
        "Divergence": (rf.divergence, infomeasure.kullback_leiber_divergence, other + 1),
        "Mutual information": (rf.mutual_information, infomeasure.mutual_information, y),
    }
    for name, (ours, theirs, second) in cases.items():
        calls = {
            "ours": lambda ours=ours, y=second: ours(x, y),
            # Its other estimators for continuous data are slower.
            "nearest neighbours": lambda f=theirs, y=second: f(x, y, approach="metric"),
            "Rényi": lambda f=theirs, y=second: f(x, y, approach="renyi", alpha=2),
        }
        times = best_times(calls)
        own = times.pop("ours")
        peer = min(times, key=times.get)
        row(name, 1e3 * own, f"{1e3 * times[peer]:.0f}, {peer}", f"{times[peer] / own:.0f}×")


def streaming(count=1 << 22):
    rf.set_threads(1)
    columns = "Samples", "Channels", "Entropy", "Divergence", "Mutual information"
    heading("Nanoseconds a reading, on one core", *columns)
    for iq in False, True:
        for channels in 1, 4096:
            x, y = (noise((channels, count // channels), iq, seed) for seed in range(2))
            entropy, information = rf.ForgettingEntropy(), rf.ForgettingMutualInformation()
            divergence = rf.ForgettingDivergence(np.ravel(y)[:10_000])
            calls = {
                0: lambda x=x, estimator=entropy: estimator.update(x),
                1: lambda x=x, estimator=divergence: estimator.update(x),
                2: lambda x=x, y=y, estimator=information: estimator.update(x, y),
            }
            row(
                kind(iq),
                f"{channels:,}",
                *(1e9 * each / count for each in best_times(calls).values()),
            )
    rf.set_threads(None)


if __name__ == "__main__":
    batch()
    streaming()
