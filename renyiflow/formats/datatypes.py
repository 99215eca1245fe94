"""How samples are laid out in bytes, by SigMF's names and the usual short ones."""

import dataclasses
import re
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError
from renyiflow.numerics.samples import fits_float32, interleaved
from renyiflow.numerics.threads import run_jobs

_NAME = re.compile(r"([cr]?)(f32|f64|[siu](?:8|16|32))(?:_([lb])e)?")
_PART = 1 << 19  # numbers that are worth a thread to round
COMMON_NAMES = "cu8, cs8, cs16, cf32, f32"


@dataclasses.dataclass(frozen=True)
class Datatype:
    part: np.dtype[Any]  # of a real sample, or of I and of Q
    is_complex: bool

    @classmethod
    def named(cls, name: object) -> Self:
        """From `cu8`, `f32` and the like, which are little-endian, or SigMF's `ci16_be`."""
        match = _NAME.fullmatch(str(name).lower())
        if not match:
            raise FormatError(f"unknown format {name!r}: use {COMMON_NAMES} or a SigMF datatype")
        domain, number, order = match.groups()
        code = f"{'>' if order == 'b' else '<'}{number[0].replace('s', 'i')}{int(number[1:]) // 8}"
        return cls(np.dtype(code), domain == "c")

    @property
    def name(self) -> str:
        """As SigMF writes it."""
        order = {"<": "_le", ">": "_be", "|": ""}[self.part.str[0]]
        return f"{'c' if self.is_complex else 'r'}{self.part.kind}{8 * self.part.itemsize}{order}"

    @property
    def description(self) -> str:
        return f"{self.name} ({'I/Q' if self.is_complex else 'real'})"

    @property
    def size(self) -> int:
        return self.part.itemsize * (2 if self.is_complex else 1)

    def decode(self, data: NDArray[np.uint8], channels: int) -> NDArray[Any]:
        """Interleaved bytes as (channels, time) floats, with integers scaled to ±1 as in SigMF.

        The bytes may be on a GPU.
        """
        values: NDArray[Any] = data.view(self.part)
        real = np.result_type(self.part, np.float32)
        values = (
            values.astype(real, copy=False) if self.part.kind == "f" else self._scaled(values, real)
        )
        if self.is_complex:
            values = values.view(np.result_type(real, np.complex64))
        return values.reshape(-1, channels).T

    def _scaled(self, integers: NDArray[Any], real: np.dtype[Any]) -> NDArray[Any]:
        step, offset = real.type(1 / self._half), real.type(self.part.kind == "u")
        if not isinstance(integers, np.ndarray):  # on a GPU
            out = integers.astype(real)
            out *= float(step)
            out -= float(offset)
            return out
        from renyiflow.numerics.fixed_point import to_floats  # Numba would slow `info`'s start

        out = np.empty(len(integers), real)
        to_floats(interleaved(integers, 1, self.part.newbyteorder("=")), step, offset, out)
        return out

    @property
    def _half(self) -> float:
        """Of an integer's range."""
        return 2.0 ** (8 * self.part.itemsize - 1)

    def encode(self, samples: NDArray[Any]) -> memoryview:
        """The reverse. Integer formats saturate beyond ±1, and have 0 for NaN."""
        if (samples.dtype.kind == "c") != self.is_complex:
            raise FormatError(f"{samples.dtype} samples cannot be written as {self.description}")
        is_float, axes = self.part.kind == "f", 1 + self.is_complex
        is_narrow = fits_float32(samples.dtype) and fits_float32(self.part)
        real = self.part if is_float else np.dtype(np.float32 if is_narrow else np.float64)
        values = interleaved(samples.T, axes, real.newbyteorder("=")).reshape(-1)
        if is_float:
            return values.astype(self.part, copy=False).view(np.uint8).data
        from renyiflow.numerics.fixed_point import to_integers

        out = np.empty(len(values), self.part.newbyteorder("="))
        half, offset = real.type(self._half), real.type(self._half * (self.part.kind == "u"))
        parts = [slice(at, at + _PART) for at in range(0, len(out), _PART)]
        run_jobs(lambda part: to_integers(values[part], half, offset, out[part]), parts)
        return out.astype(self.part, copy=False).view(np.uint8).data
