"""What a second core gains, and a flowgraph costs: `python -m benchmarks.cores`."""

from functools import partial

import numpy as np

import renyiflow as rf
from benchmarks.timing import best_times, heading, kind, noise, row
from renyiflow.blocks import ArraySource, Entropy

ESTIMATORS = {
    "Eq. 7, L = 100": partial(rf.ForgettingEntropy.paper, 0.002, 100, 0.1),
    "Defaults": rf.ForgettingEntropy,
}
SAMPLES = 1 << 23


def on_threads(count, call):
    rf.set_threads(count)
    call()
    rf.set_threads(None)


def steady(count, call):
    """Timed on its own, because an operating system may be slow to spread threads over cores."""
    return best_times({0: partial(on_threads, count, call)}, rounds=8)[0]


def flowgraph(make, x):
    (ArraySource(x) | Entropy(make())).run()


def cores_and_flowgraphs():
    columns = "Estimator", "Samples", "Channels", "1 core", "2 cores", "Gain", "Flowgraph, 2 cores"
    heading("Million samples/s", *columns)
    for name, make in ESTIMATORS.items():
        for iq, channels in (False, 1), (False, 4096), (True, 1), (True, 4096):
            x = noise((channels, SAMPLES // channels), iq)
            calls = partial(make().update, x), partial(flowgraph, make, x)
            runs = (1, calls[0]), (2, calls[0]), (2, calls[1])
            passes = [[steady(*run) for run in runs] for _ in range(3)]
            one, two, graph = x.size / np.min(passes, axis=0) / 1e6
            row(name, kind(iq), channels, one, two, f"{two / one:.2f}×", graph)


if __name__ == "__main__":
    cores_and_flowgraphs()
