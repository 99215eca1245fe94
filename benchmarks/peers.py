"""Eq. 7 as a competent user would write it in other tools.

Each peer takes float32 or complex64 samples shaped (channels, time), and returns the entropy after
every sample. To keep them simple and fast they start from a window of zeros, and skip no NaN.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numba
import numpy as np
import torch
from scipy.signal import lfilter

BLOCK = 1 << 15  # samples at a time, so that the temporaries of array code stay in cache


def peak(x, sigma):
    return (2 * math.pi * sigma**2) ** (-1 if np.iscomplexobj(x) else -0.5)


def padded_axes(x, window):
    axes = (x.real, x.imag) if np.iscomplexobj(x) else (x,)
    return [np.pad(axis, ((0, 0), (window, 0))) for axis in axes]


def entropy_from_sums(sums, height, forgetting, window):
    start = np.full((len(sums), 1), (1 - forgetting) * height)
    potential, _ = lfilter([forgetting * height / window], [1, forgetting - 1], sums, zi=start)
    return np.negative(np.log(potential, out=potential), out=potential)


def blocked_sums(xp, axes, sums, window, sigma, block):
    """One pass for each lag over a block of channels and time, in place, in NumPy or PyTorch."""
    channels, length = sums.shape
    rows = max(1, block // length)
    for row in range(0, channels, rows):
        for start in range(0, length, block):
            total = sums[row : row + rows, start : start + block]
            count = total.shape[1]
            pieces = [axis[row : row + rows, start : start + window + count] for axis in axes]
            terms = [xp.empty_like(total) for _ in axes]
            for shift in range(window):
                for piece, term in zip(pieces, terms, strict=True):
                    xp.subtract(piece[:, window:], piece[:, shift : shift + count], out=term)
                    term *= term
                squared = terms[0]
                for term in terms[1:]:
                    squared += term
                squared *= -0.5 / sigma**2
                # Without the clamp, exp takes its slow path for results that underflow.
                total += xp.exp(xp.clip(squared, -80, None, out=squared), out=squared)


def with_numpy(x, forgetting, window, sigma):
    sums = np.zeros(x.shape, np.float32)
    blocked_sums(np, padded_axes(x, window), sums, window, sigma, BLOCK)
    return entropy_from_sums(sums, peak(x, sigma), forgetting, window)


def with_torch(x, forgetting, window, sigma):
    axes = [torch.from_numpy(axis) for axis in padded_axes(x, window)]
    sums = torch.zeros(x.shape)
    blocked_sums(torch, axes, sums, window, sigma, 4 * BLOCK)
    return entropy_from_sums(sums.numpy(), peak(x, sigma), forgetting, window)


@numba.njit(fastmath=True, parallel=True)
def numba_loops(padded, forgetting, window, factor, height):
    entropies = np.empty((len(padded), padded.shape[1] - window), np.float32)
    for channel in numba.prange(len(padded)):
        x, potential = padded[channel], height
        for now in range(window, len(x)):
            total = np.float32(0)
            for before in range(now - window, now):
                step = x[now] - x[before]
                total += np.exp(factor * (step.real * step.real + step.imag * step.imag))
            potential += forgetting * (height * total / window - potential)
            entropies[channel, now - window] = -np.log(potential)
    return entropies


def with_numba(x, forgetting, window, sigma):
    padded = np.pad(x, ((0, 0), (window, 0)))
    return numba_loops(padded, forgetting, window, np.float32(-0.5 / sigma**2), peak(x, sigma))


@functools.partial(jax.jit, static_argnames=("window", "unroll"))
def jax_sums(x, sigma, window, unroll):
    axes = (x.real, x.imag) if jnp.iscomplexobj(x) else (x,)
    padded = [jnp.pad(axis, ((0, 0), (window, 0))) for axis in axes]

    def add_lag(shift, total):
        earlier = [jax.lax.dynamic_slice_in_dim(axis, shift, x.shape[1], 1) for axis in padded]
        squared = sum((now - then) ** 2 for now, then in zip(axes, earlier, strict=True))
        return total + jnp.exp(squared * (-0.5 / sigma**2))

    return jax.lax.fori_loop(0, window, add_lag, jnp.zeros(x.shape), unroll=unroll)


@jax.jit
def jax_recurrence(sums, forgetting, gain, height):
    def step(potential, total):
        potential = (1 - forgetting) * potential + gain * total
        return potential, potential

    return -jnp.log(jax.lax.scan(step, jnp.full(len(sums), height), sums.T)[1].T)


def with_jax(x, forgetting, window, sigma, unroll=1):
    sums, height = jax_sums(x, sigma, window, unroll), peak(x, sigma)
    return np.asarray(jax_recurrence(sums, forgetting, forgetting * height / window, height))


def with_jax_unrolled(x, forgetting, window, sigma):
    return with_jax(x, forgetting, window, sigma, unroll=16)


PEERS = {
    "NumPy": with_numpy,
    "Numba": with_numba,
    "PyTorch": with_torch,
    "JAX": with_jax,
    "JAX, unrolled": with_jax_unrolled,
}
