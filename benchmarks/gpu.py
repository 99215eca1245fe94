"""Eq. 7 on a GPU beside its peers: `python -m benchmarks.gpu`."""

import itertools
import os
import sys
from functools import partial

import numpy as np

import renyiflow as rf
from benchmarks.timing import best_times, heading, kind, noise, row
from renyiflow.devices import load_cupy

FORGETTING, SIGMA, SAMPLES = 0.002, 0.1, 1 << 24
CASES = list(itertools.product((False, True), (32, 100, 1000), (64, 4096, 65_536)))
EXP2_PER_CLOCK = 16  # on each multiprocessor


def rates(cupy, calls, count):
    """In billions a second, waiting for the whole card so that every library's work is counted."""

    def finished(call):
        result = call()
        getattr(result, "block_until_ready", cupy.cuda.runtime.deviceSynchronize)()

    times = best_times({name: partial(finished, call) for name, call in calls.items()}, 5, 0.3)
    return [count / took / 1e9 for took in times.values()]


def ceilings(cupy):
    """Kernel values a second, and bytes a second from pinned memory, both in billions."""
    import cupyx

    facts = cupy.cuda.Device().attributes
    pinned, target = cupyx.zeros_pinned(1 << 28, np.uint8), cupy.empty(1 << 28, np.uint8)
    exp2 = EXP2_PER_CLOCK * facts["MultiProcessorCount"] * facts["ClockRate"] / 1e6
    return exp2, rates(cupy, {0: partial(target.set, pinned)}, pinned.nbytes)[0]


def main(cupy):
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax
    import torch

    from benchmarks import gpu_peers

    peers = {  # to the card, the peer itself, and back
        "CuPy": (cupy.asarray, partial(gpu_peers.with_cupy, cupy), cupy.asnumpy),
        "torch.compile": (
            lambda x: torch.from_numpy(x).cuda(),
            gpu_peers.with_torch,
            lambda h: h.cpu().numpy(),
        ),
        "JAX": (jax.device_put, gpu_peers.with_jax, np.asarray),
    }
    exp2, bus = ceilings(cupy)
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    columns = (
        "Samples",
        "L",
        "Channels",
        "Data",
        "renyiflow",
        *peers,
        "Ratio",
        "Of ceiling",
        "Defaults' guards",
    )
    heading(f"{name}: billion samples/s. Ceilings: {exp2:.0f} G exp2/s, {bus:.0f} GB/s", *columns)

    for iq, window, channels in CASES:
        torch.compiler.reset()  # it gives up after a few shapes
        x, settings = noise((channels, SAMPLES // channels), iq), (FORGETTING, window, SIGMA)
        literal = rf.ForgettingEntropy.paper(*settings, device="cuda").update
        guarded = rf.ForgettingEntropy(window=window, device="cuda").update
        resident = {"ours": partial(literal, cupy.asarray(x))}
        from_host = {"ours": partial(literal, x)}
        for name, (up, peer, down) in peers.items():
            check(down(peer(up(x), *settings))[:2], x[:2], settings, name)
            resident[name] = partial(peer, up(x), *settings)
            from_host[name] = partial(round_trip, up, peer, down, x, settings)
        resident["guarded"], from_host["guarded"] = (
            partial(guarded, cupy.asarray(x)),
            partial(guarded, x),
        )
        limits = exp2 / window, bus / x.itemsize
        for where, calls, limit in zip(
            ("resident", "host"), (resident, from_host), limits, strict=True
        ):
            ours, *theirs, with_guards = rates(cupy, calls, x.size)
            ratios = f"{ours / max(theirs):.1f}×", f"{ours / limit:.0%}"
            row(kind(iq), window, channels, where, ours, *theirs, *ratios, with_guards)
        cupy.get_default_memory_pool().free_all_blocks()


def round_trip(up, peer, down, x, settings):
    return down(peer(up(x), *settings))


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
        main(load_cupy())
    except rf.RenyiflowError as error:
        sys.exit(f"nothing was timed: {error}")
