"""Eq. 7 as array code on a GPU. Each peer takes and returns its own library's arrays."""

import functools
import math
from importlib.util import find_spec

import numpy as np


def installed(cupy):
    """For each peer that can use the card: a way there, the peer itself, and a way back."""
    peers = {"CuPy": (cupy.asarray, functools.partial(with_cupy, cupy), cupy.asnumpy)}
    if find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            there, back = lambda x: torch.from_numpy(x).cuda(), lambda h: h.cpu().numpy()
            peers["torch.compile"] = there, with_torch(torch), back
    if find_spec("jax") and find_spec("torch"):  # its sums are in a module that imports both
        import jax

        if jax.default_backend() == "gpu":
            peers["JAX"] = jax.device_put, jax.jit(with_jax, static_argnums=(1, 2, 3)), np.asarray
    for name in sorted({"torch.compile", "JAX"} - peers.keys()):
        print(f"{name} is not installed for this card, so it is not timed")
    return peers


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


def torch_entropies(torch, axes, forgetting, window, sigma):
    padded = [torch.nn.functional.pad(axis, (window, 0))[:, :-1] for axis in axes]
    pairs = zip(axes, padded, strict=True)
    squared = sum((now[..., None] - then.unfold(1, window, 1)) ** 2 for now, then in pairs)
    sums = torch.exp(squared * (-0.5 / sigma**2)).sum(-1)
    steps = torch.arange(1, sums.shape[1] + 1, dtype=torch.float64, device=sums.device)
    fading = (1 - forgetting) ** steps
    return entropy_from_sums(
        torch, sums, fading, forgetting, window, peak(len(axes) == 2, sigma)
    ).float()


def with_torch(torch):
    compiled = torch.compile(functools.partial(torch_entropies, torch), dynamic=False)
    return lambda x, *settings: compiled((x.real, x.imag) if x.is_complex() else (x,), *settings)


def with_jax(x, forgetting, window, sigma):
    import jax
    import jax.numpy as jnp

    from benchmarks.peers import jax_sums

    def compose(first, second):
        return first[0] * second[0], second[0] * first[1] + second[1]

    terms = jax_sums(x, sigma, window, 32) * (forgetting / window)
    fading, fresh = jax.lax.associative_scan(
        compose, (jnp.full_like(terms, 1 - forgetting), terms), axis=1
    )
    return -jnp.log(peak(jnp.iscomplexobj(x), sigma) * (fading + fresh))
