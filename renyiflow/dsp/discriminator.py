"""The angle through which a signal turns from each sample to the next."""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from renyiflow.numerics.compiler import inlined, kernel
from renyiflow.numerics.samples import Array, interleaved
from renyiflow.numerics.threads import run_by_tile

_DEGREES = {4: 9, 8: 17}  # that reach rounding's own error, by the bytes in a float


@functools.cache
def _arctangent(real: np.dtype[Any]) -> tuple[Any, ...]:
    """arctan(t)/t for t up to 1, as a polynomial in 2t² − 1. NumPy's is several times slower.

    Its odd and even terms come apart, as the compiler would not unroll a loop over eighteen.
    """

    def ratio(squares: Array) -> Array:
        return np.asarray(np.arctan(np.sqrt(squares)) / np.sqrt(squares))

    fitted = Chebyshev.interpolate(ratio, _DEGREES[real.itemsize], [0, 1])
    terms = Chebyshev(fitted.coef).convert(kind=Polynomial).coef[::-1].astype(real)
    return tuple(terms[::2]), tuple(terms[1::2])


@inlined
def _horner(terms: tuple[Any, ...], place: Any) -> Any:
    total = terms[0]
    for term in terms[1:]:
        total = total * place + term
    return total


@kernel
def _turn(parts: Array, terms: tuple[Any, ...], gain: Any, out: Array) -> None:
    real = out.dtype.type
    for at in range(len(out)):
        a, b, c, d = parts[2 * at], parts[2 * at + 1], parts[2 * at + 2], parts[2 * at + 3]
        x, y = a * c + b * d, a * d - b * c
        is_steep = abs(y) > abs(x)
        small, large = (abs(x), abs(y)) if is_steep else (abs(y), abs(x))
        slope = small / (real(1) if large == 0 else large)
        place = real(2) * slope * slope - real(1)
        angle = _horner(terms[0], place * place) * place + _horner(terms[1], place * place)
        angle = real(math.pi / 2) - angle * slope if is_steep else angle * slope
        angle = real(math.pi) - angle if x < 0 else angle
        out[at] = gain * (-angle if y < 0 else angle)


def phase_steps(run: Array, gain: float, out: Array) -> None:
    """out[:, n] = gain · arg(run[:, n + 1] · run*[:, n]), which is zero beside a zero."""
    parts, terms = interleaved(run, 2, out.dtype), _arctangent(out.dtype)

    def work(rows: slice, times: slice) -> None:
        for source, target in zip(parts[rows, 2 * times.start :], out[rows, times], strict=True):
            _turn(source, terms, out.dtype.type(gain), target)

    run_by_tile(work, len(run), run.shape[1] - 1, 1)
