"""Eq. 7 beside its peers: `python -m benchmarks.forgetting CORES`."""

import sys
from functools import partial

import numpy as np

from benchmarks.timing import best_times, heading, kind, noise, row, use_cores

FORGETTING, SIGMA, SAMPLES = 0.002, 0.1, 1 << 20
CASES = [(100, 1), (100, 64), (100, 4096), (16, 1), (16, 4096), (32, 1), (256, 1), (256, 4096)]


def main(cores):
    use_cores(cores)
    import renyiflow as rf
    from benchmarks.peers import PEERS

    columns = ["Samples", "L", "Channels", "renyiflow", *PEERS, "Ratio"]
    heading(f"Eq. 7 on {cores} core(s), in million samples/s", *columns)
    for iq in False, True:
        for window, channels in CASES if cores == 1 else CASES[:3]:
            x, settings = noise((channels, SAMPLES // channels), iq), (FORGETTING, window, SIGMA)
            calls = {"ours": partial(rf.ForgettingEntropy.paper(*settings).update, x)}
            calls |= {name: partial(peer, x, *settings) for name, peer in PEERS.items()}
            rates = {name: x.size / took / 1e6 for name, took in best_times(calls).items()}
            check_agreement(rf, PEERS, iq, settings)
            ours, *theirs = rates.values()
            row(kind(iq), window, channels, ours, *theirs, f"{ours / max(theirs):.1f}×")


def check_agreement(rf, peers, iq, settings):
    x = noise((2, 12_000), iq)
    expected = rf.ForgettingEntropy.paper(*settings).update(x)[:, -100:]
    for name, peer in peers.items():
        np.testing.assert_allclose(peer(x, *settings)[:, -100:], expected, atol=1e-3, err_msg=name)


if __name__ == "__main__":
    main(int(sys.argv[1]))
