"""Times the GPU beside the CPU and its peers, most important first: `python -m benchmarks.gpu`."""

import os
from functools import partial

import numpy as np

import renyiflow as rf
from benchmarks import gpu_peers
from benchmarks.timing import best_times, heading, kind, noise, row
from renyiflow.blocks import ArraySource, Entropy, Monitor, Scaler
from renyiflow.devices import load_cupy
from renyiflow.numerics.threads import get_threads

FORGETTING, SIGMA, SAMPLES = 0.002, 0.1, 1 << 27
ESTIMATORS = {
    "Defaults": rf.ForgettingEntropy,
    "Eq. 7, L = 100": partial(rf.ForgettingEntropy.paper, FORGETTING, 100, SIGMA),
}


def rates(cupy, calls, count):
    """In billions a second, waiting for the whole card so that every library's work is counted."""

    def finished(call):
        result = call()
        getattr(result, "block_until_ready", cupy.cuda.runtime.deviceSynchronize)()

    times = best_times({name: partial(finished, call) for name, call in calls.items()}, 5, 0.2)
    return [count / took / 1e9 for took in times.values()]


def beside_the_cpu(cupy, cases):
    columns = "Estimator", "Samples", "Channels", "Length", "On the card", "From the host", "CPU"
    heading("Billion samples/s, and what `auto` picks for each place", *columns, "auto")
    for iq, channels, length in cases:
        x = noise((channels, length), iq)
        there = cupy.asarray(x)
        for name, make in ESTIMATORS.items():
            calls = {
                "card": partial(make(device="cuda").update, there),
                "host": partial(make(device="cuda").update, x),
                "cpu": partial(make().update, x),
            }
            np.testing.assert_allclose(calls["card"]().get(), calls["cpu"](), rtol=0, atol=1e-4)
            picks = ", ".join(picked(make(device="auto"), each) for each in (there, x))
            row(name, kind(iq), channels, length, *rates(cupy, calls, x.size), picks)


def picked(estimator, samples):
    estimator.update(samples)
    return "cuda" if estimator._is_on_gpu else "cpu"


def flowgraphs(cupy):
    heading(
        "Flowgraphs on I/Q samples: billion samples/s",
        "Blocks",
        "Channels",
        "On the card",
        "From the host",
        "CPU",
    )
    chains = {
        "Monitor()": (1, lambda device: Monitor(device=device)),
        "Monitor(64)": (1, lambda device: Monitor(64, device=device)),
        "Scaler, Entropy": (
            4096,
            lambda device: Scaler(device=device) | Entropy(every=100, device=device),
        ),
    }

    def run(blocks, samples, device):
        (ArraySource(samples, rate=1e6) | blocks(device)).run()

    for name, (channels, blocks) in chains.items():
        x = noise((channels, SAMPLES // channels if channels > 1 else 1 << 24), iq=True)
        places = (cupy.asarray(x), "cuda"), (x, "cuda"), (x, "cpu")
        calls = {at: partial(run, blocks, *place) for at, place in enumerate(places)}
        row(name, channels, *rates(cupy, calls, x.size))


def beside_the_peers(cupy, cases):
    """They run eq. 7, which at L = 32 has the default estimator's sums and none of its guards."""
    peers = gpu_peers.installed(cupy)
    heading(
        "On the card: billion samples/s",
        "Estimator",
        "Samples",
        "Channels",
        "Length",
        "renyiflow",
        *peers,
        "Ratio",
    )
    for iq, channels, length in cases:
        x = noise((channels, length), iq)
        for name, make in ESTIMATORS.items():
            ours = make(device="cuda")
            settings, calls = (
                (FORGETTING, ours.window, SIGMA),
                {0: partial(ours.update, cupy.asarray(x))},
            )
            for peer, (up, entropy, down) in peers.items():
                calls[peer] = partial(entropy, up(x), *settings)
                check(down(calls[peer]())[:2], x[:2], settings, peer)
            found = rates(cupy, calls, x.size)
            row(name, kind(iq), channels, length, *found, f"{found[0] / max(found[1:]):.1f}×")
        cupy.get_default_memory_pool().free_all_blocks()


def main(cupy):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    print(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), f"and {get_threads()} cores")
    beside_the_cpu(cupy, [(False, 4096, SAMPLES // 4096), (False, 1, SAMPLES)])
    many = 4096, SAMPLES // 4096
    beside_the_peers(cupy, [(False, *many), (True, *many), (False, 256, 1 << 17)])
    flowgraphs(cupy)
    shapes = [(4096, 8192), (65_536, 512), (4096, 256), (64, 1 << 14), (1, 1 << 20), (1, 1 << 16)]
    beside_the_cpu(cupy, [(True, *many), *((False, *each) for each in shapes)])


def check(found, x, settings, name):
    """Against window means from the CPU, which λ = 1 gives, after the peers' window of zeros."""
    forgetting, window, sigma = settings
    overlaps = np.exp(
        -rf.ForgettingEntropy.paper(1, window, sigma).update(np.pad(x, ((0, 0), (window, 0))))
    )
    fading = (1 - forgetting) ** np.arange(x.shape[1])[::-1]
    expected = (
        overlaps[:, 0] * fading[0] * (1 - forgetting) + forgetting * overlaps[:, window:] @ fading
    )
    np.testing.assert_allclose(found[:, -1], -np.log(expected), atol=1e-3, err_msg=name)


if __name__ == "__main__":
    try:
        card = load_cupy()
    except rf.RenyiflowError as error:
        print(f"\nNothing was timed: {error}")
    else:
        main(card)
