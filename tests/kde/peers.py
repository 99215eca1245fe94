"""The slow and plain way to each result, for the tests and the benchmarks."""

import math

import numpy as np

from renyiflow import kde


def torch_entropy(points, bounds, bandwidth, grid):
    """Each of the (batch, n, d) points' Gaussians over the whole grid, for autograd."""
    import torch

    axes = [torch.linspace(low, high, grid, dtype=points.dtype) for low, high in bounds]
    nodes = torch.stack(torch.meshgrid(*axes, indexing="ij"), dim=-1).reshape(-1, len(axes))
    apart = (nodes - points[:, :, None]) / torch.as_tensor(bandwidth, dtype=points.dtype)
    density = torch.exp(-0.5 * (apart**2).sum(-1)).sum(1).reshape(-1, *[grid] * len(axes))

    def integral(values):
        for axis in reversed(axes):
            values = torch.trapezoid(values, axis)
        return values

    density = density / integral(density).reshape(-1, *[1] * len(axes))
    return -integral(density * torch.log(density + torch.finfo(points.dtype).tiny))


def entropy_with(new, points, bounds, bandwidth, grid=100):
    """The entropy of both sets together, and its gradient by the new points."""
    both = np.concatenate([new, points], axis=-2)
    entropies, gradients = kde.entropy_and_gradient(both, bounds, bandwidth, grid)
    return entropies, gradients[..., : new.shape[-2], :]


def adam(evaluate, start, bounds, steps=200, rate=0.025):
    """Climbs `evaluate`'s gradient within the box. The rate is a fraction of each side."""
    (low, high), new, mean, square = np.transpose(bounds), start, 0, 0
    for step in range(1, steps + 1):
        gradient = evaluate(new)[1] * (high - low)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
        new = np.clip(new + rate * (high - low) * move, low, high)
    return new


def finite_differences(function, points, step):
    """The gradient of a function that gives a number for each member of a batch."""
    nudges = step * np.eye(math.prod(points.shape[1:])).reshape(-1, *points.shape[1:])
    changes = [function(points + nudge) - function(points - nudge) for nudge in nudges]
    return np.transpose(changes).reshape(points.shape) / (2 * step)
