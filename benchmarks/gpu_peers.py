"""Eq. 7 as array code on a GPU. Each peer takes and returns its own library's arrays."""

import functools
import math

import jax
import jax.numpy as jnp
import torch

from benchmarks.peers import jax_sums


def entropy_from_sums(xp, sums, fading, forgetting, window, height):
    """The recurrence in closed form, which a cumulative sum does in parallel.

    `fading` is (1 − λ)^k in float64, which holds it for up to 700/λ samples.
    """
    fresh = xp.cumsum(sums / fading, 1) * (forgetting / window)
    return -xp.log(height * fading * (1 + fresh))


def peak(iq, sigma):
    return (2 * math.pi * sigma**2) ** (-1 if iq else -0.5)


def with_cupy(cupy, x, forgetting, window, sigma):
    iq, length = x.dtype.kind == "c", x.shape[1]
    axes = [cupy.pad(axis, ((0, 0), (window, 0))) for axis in ((x.real, x.imag) if iq else (x,))]
    sums = cupy.zeros(x.shape, "f4")
    for shift in range(window):
        squared = sum((axis[:, window:] - axis[:, shift : shift + length]) ** 2 for axis in axes)
        sums += cupy.exp(squared * (-0.5 / sigma**2))
    fading = (1 - forgetting) ** cupy.arange(1.0, length + 1)
    return entropy_from_sums(cupy, sums, fading, forgetting, window, peak(iq, sigma))


@torch.compile(dynamic=False)
def torch_entropies(axes, forgetting, window, sigma):
    padded = [torch.nn.functional.pad(axis, (window, 0))[:, :-1] for axis in axes]
    pairs = zip(axes, padded, strict=True)
    squared = sum((now[..., None] - then.unfold(1, window, 1)) ** 2 for now, then in pairs)
    sums = torch.exp(squared * (-0.5 / sigma**2)).sum(-1)
    steps = torch.arange(1, sums.shape[1] + 1, dtype=torch.float64, device=sums.device)
    fading = (1 - forgetting) ** steps
    return entropy_from_sums(
        torch, sums, fading, forgetting, window, peak(len(axes) == 2, sigma)
    ).float()


def with_torch(x, forgetting, window, sigma):
    return torch_entropies((x.real, x.imag) if x.is_complex() else (x,), forgetting, window, sigma)


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def with_jax(x, forgetting, window, sigma):
    def compose(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    terms = jax_sums(x, sigma, window, 32) * (forgetting / window)
    fading, fresh = jax.lax.associative_scan(
        compose, (jnp.full_like(terms, 1 - forgetting), terms), axis=1
    )
    return -jnp.log(peak(jnp.iscomplexobj(x), sigma) * (fading + fresh))
