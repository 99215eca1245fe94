"""Gradients beside their peers: `python -m benchmarks.gradients CORES [tiny]`.

`tiny` shrinks every case, to check that the comparisons run and agree.
"""

import os
import sys
import time
from functools import partial

import numpy as np
from numpy.testing import assert_allclose

from benchmarks.timing import best_times, heading, noise, row, use_cores

BANDWIDTH, TAPS = 0.25, 16
TIMED_STEPS = 3  # of Adam by autograd, whose steps all cost the same


def scatter(shape, seed=0):
    return np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32)


def by_autograd(points, bounds, grid):
    import torch

    from tests.kde.peers import torch_entropy

    tensor = torch.tensor(points, dtype=torch.float32, requires_grad=True)
    entropies = torch_entropy(tensor, bounds, BANDWIDTH, grid)
    entropies.sum().backward()
    return entropies.detach().numpy(), tensor.grad.numpy()


def by_keops(points, bandwidth):
    """One fused pass gives each point's sum and its pull, which is faster than autograd."""
    from pykeops.numpy import LazyTensor

    scaled = points / np.float32(2**0.5 * bandwidth)
    apart = LazyTensor(scaled[:, None]) - LazyTensor(scaled[None])
    bells = (-0.5 * (apart**2).sum(-1)).exp()
    sums = bells.concat(bells * apart).sum(axis=1)
    total, (count, axes) = sums[:, 0].sum(dtype=float), points.shape
    entropy = axes / 2 * np.log(4 * np.pi * bandwidth**2) - np.log(total / count**2)
    return entropy, sums[:, 1:] * (2**0.5 / bandwidth / total)


def side_by_side(case, ours, theirs, target):
    for found, expected in zip(ours(), theirs(), strict=True):
        assert_allclose(found, expected, atol=2e-3 * np.abs(expected).max(), err_msg=case)
    times = best_times({"ours": ours, "theirs": theirs}, seconds=3)
    ratio = times["theirs"] / times["ours"]
    row(case, 1e3 * times["ours"], 1e3 * times["theirs"], f"{ratio:.1f}×", f"{target}×")


def shannon(grid):
    from renyiflow import kde

    heading(f"Entropy and gradient at grid {grid}, in ms", *columns("Points", "PyTorch autograd"))
    for shape, target in ((8, 100, 2), 50), ((1, 20, 3), 20):
        points, bounds = scatter(shape), [(-1, 1)] * shape[2]
        ours = partial(kde.entropy_and_gradient, points, bounds, BANDWIDTH, grid)
        side_by_side(str(shape), ours, partial(by_autograd, points, bounds, grid), target)


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def sampling(grid, count, steps):
    from renyiflow import kde
    from tests.kde.peers import adam, entropy_with

    def slowly(points, bounds, new):
        entropies, gradients = by_autograd(np.concatenate([new, points], axis=1), bounds, grid)
        return entropies, gradients[:, :count]

    peer_name = f"{steps} Adam steps by autograd, scaled from {TIMED_STEPS}"
    names = "Points", "renyiflow", peer_name, "Ratio", "Least lead in nats"
    heading(f"Whole runs that sample {count} points, in seconds", *names)
    kde.max_entropy_sample([[0.0]], 1, (-1, 1))  # loads SciPy
    for shape in (8, 100, 2), (1, 20, 3), (1, 100, 32):
        points, bounds = np.float64(scatter(shape)), [(-1, 1)] * shape[2]
        ours, took = timed(partial(kde.max_entropy_sample, points, count, bounds, grid=grid))
        if shape[2] > 3:
            row(shape, took, "no grid fits", "", "")
            continue
        start = scatter(ours.shape, seed=1)
        _, peer = timed(partial(adam, partial(slowly, points, bounds), start, bounds, TIMED_STEPS))
        peer *= steps / TIMED_STEPS
        # Our gradient is the same, and shows sooner where all the steps lead.
        quickly = partial(
            entropy_with, points=points, bounds=bounds, bandwidth=BANDWIDTH, grid=grid
        )
        entropies = [quickly(new)[0] for new in (ours, adam(quickly, start, bounds, steps))]
        row(shape, took, peer, f"{peer / took:.1f}×", np.subtract(*entropies).min())


def quadratic(count):
    from renyiflow import kde

    heading("Quadratic entropy and gradient in float32, in ms", *columns("Points", "KeOps"))
    points = noise((count, 8))
    ours = partial(kde.quadratic_entropy_and_gradient, points, 0.5)
    side_by_side(str(points.shape), ours, partial(by_keops, points, 0.5), 2)


def adaptive(length):
    import padasip

    import renyiflow as rf

    x = np.float64(noise(length))
    desired = np.convolve(x, noise(TAPS, seed=1))[:length] + 0.01 * noise(length, seed=2)
    inputs = padasip.input_from_history(np.pad(x, (TAPS - 1, 0)), TAPS)

    def ours():
        learner = rf.MinimumEntropyFilter(TAPS, learning_rate=0.2)
        learner.update(x, desired)
        return learner.weights

    def theirs():
        learner = padasip.filters.FilterNLMS(TAPS, mu=0.1, w="zeros")
        learner.run(desired, inputs)
        return [learner.w[::-1]]

    heading(f"Adaptive filter of {TAPS} taps, in ms", *columns("Samples", "padasip NLMS"))
    side_by_side(f"{length:,}", ours, theirs, 10)


def columns(case, peer):
    return case, "renyiflow", peer, "Ratio", "Target"


def main(cores, is_tiny):
    use_cores(cores)
    os.environ["OMP_NUM_THREADS"] = str(cores)  # for PyTorch and KeOps, which load later
    shannon(8 if is_tiny else 100)
    quadratic(300 if is_tiny else 20_000)
    adaptive(5000 if is_tiny else 100_000)
    sampling(*((8, 1, 3) if is_tiny else (100, 5, 200)))


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:] == ["tiny"])
