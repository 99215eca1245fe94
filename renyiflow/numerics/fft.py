"""An FFT that kernels can call, for powers of two from 32.

It is Stockham's, on separate real and imaginary parts. Inside a kernel it shares the cache with the
window before it and the powers after it, which a call to SciPy's FFT cannot.
"""

import functools

import numpy as np

from renyiflow.numerics import simd
from renyiflow.numerics.compiler import inlined
from renyiflow.numerics.samples import Array
from renyiflow.numerics.simd import LANES, Vector

_WITHIN_VECTORS = 4  # the first stages, whose runs are shorter than a vector


@functools.lru_cache(4)
def twiddles(size: int) -> Array:
    """Shaped (stage, part, size / 2). Later stages use the first, once for each run."""
    runs = 1 << np.arange(_WITHIN_VECTORS)[:, None]
    turns = np.exp(-2j * np.pi / size * (np.arange(size // 2) // runs * runs))
    return np.stack([turns.real, turns.imag], axis=1).astype(np.float32)


def scratch(size: int) -> Array:
    """The two arrays that `fft` takes. They begin on a cache line, or every load would span two."""
    memory = np.empty(4 * size + LANES, np.float32)
    return memory[-memory.ctypes.data // 4 % LANES :][: 4 * size].reshape(2, 2, size)


@inlined
def _butterfly(source: Array, at: int, cosine: Vector, sine: Vector) -> tuple[Vector, ...]:
    other = at + source.shape[1] // 2
    x, y = simd.load(source[0], at), simd.load(source[1], at)
    other_x, other_y = simd.load(source[0], other), simd.load(source[1], other)
    less_x, less_y = x - other_x, y - other_y
    turned_x, turned_y = (
        simd.fma(less_x, cosine, -less_y * sine),
        simd.fma(less_x, sine, less_y * cosine),
    )
    return x + other_x, y + other_y, turned_x, turned_y


@inlined
def _short_stage(source: Array, target: Array, table: Array, run: int) -> None:
    for at in range(0, table.shape[1], LANES):
        x, y, next_x, next_y = _butterfly(
            source, at, simd.load(table[0], at), simd.load(table[1], at)
        )
        for part, (first, second) in enumerate(((x, next_x), (y, next_y))):
            low, high = simd.interleave(first, second, run)
            simd.store(target[part], 2 * at, low)
            simd.store(target[part], 2 * at + LANES, high)


@inlined
def _long_stage(source: Array, target: Array, table: Array, run: int) -> None:
    for start in range(0, table.shape[1], run):
        cosine, sine = simd.splat(table[0, start]), simd.splat(table[1, start])
        for at in range(start, start + run, LANES):
            x, y, next_x, next_y = _butterfly(source, at, cosine, sine)
            simd.store(target[0], start + at, x)
            simd.store(target[1], start + at, y)
            simd.store(target[0], start + at + run, next_x)
            simd.store(target[1], start + at + run, next_y)


@inlined
def fft(arrays: Array, table: Array) -> int:
    """Of the first of two float32 arrays, shaped (part, size). Returns which holds the spectrum."""
    _short_stage(arrays[0], arrays[1], table[0], 1)
    _short_stage(arrays[1], arrays[0], table[1], 2)
    _short_stage(arrays[0], arrays[1], table[2], 4)
    _short_stage(arrays[1], arrays[0], table[3], 8)
    run, which = LANES, 0
    while run < arrays.shape[2]:
        _long_stage(arrays[which], arrays[1 - which], table[0], run)
        run, which = 2 * run, 1 - which
    return which
