"""Seeded test signals. They are the same however the stream is cut."""

import math
from collections.abc import Callable, Iterator
from typing import ClassVar

import numpy as np

from renyiflow.errors import ParameterError, require_count, require_positive
from renyiflow.flowgraphs import Block, Chunk, Source
from renyiflow.numerics.samples import MAX_CHANNELS, Array

_UNIT_VARIANCE: dict[str, Callable[[np.random.Generator, tuple[int, int]], Array]] = {
    "gaussian": lambda rng, shape: rng.standard_normal(shape),
    "uniform": lambda rng, shape: rng.uniform(-math.sqrt(3), math.sqrt(3), shape),
    "laplacian": lambda rng, shape: rng.laplace(0, math.sqrt(0.5), shape),
}


class Synthetic(Source):
    def __init__(
        self, channels: int, length: int | None, rate: float | None, chunk_length: int | None
    ) -> None:
        super().__init__(rate, chunk_length)
        self._channels = require_count("channels", channels, most=MAX_CHANNELS)
        self.length = None if length is None else require_count("length", length, least=0)

    def next_chunk(self, count: int) -> Chunk:
        """Emit up to `count` samples."""
        raise NotImplementedError

    def generate(self) -> Iterator[Chunk]:
        most = self.length_for(self._channels)
        while count := most if self.length is None else min(most, self.length - self.position):
            yield self.next_chunk(count)


class NoiseSource(Synthetic):
    """White noise of zero mean: "gaussian", "uniform" or "laplacian". Endless without a length.

    With `iq`, I and Q are independent, and each has the deviation.
    """

    state_fields: ClassVar = {"generator": "_rng"}

    def __init__(
        self,
        distribution: str = "gaussian",
        deviation: float = 1.0,
        *,
        iq: bool = False,
        channels: int = 1,
        length: int | None = None,
        rate: float | None = None,
        seed: int = 0,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(channels, length, rate, chunk_length)
        if distribution not in _UNIT_VARIANCE:
            raise ParameterError(
                f"distribution is one of {', '.join(_UNIT_VARIANCE)}, not {distribution!r}"
            )
        self._draw, self._iq = _UNIT_VARIANCE[distribution], iq
        self._deviation = require_positive("deviation", deviation)
        self._rng = np.random.default_rng(require_count("seed", seed, least=0))

    def next_chunk(self, count: int) -> Chunk:
        values = self._draw(self._rng, (count, self._channels * (2 if self._iq else 1)))
        samples = np.multiply(values, self._deviation, dtype=np.float32)
        return self.emit((samples.view(np.complex64) if self._iq else samples).T)


class ToneSource(Synthetic):
    """amplitude · cos(2πft), or exp(2πjft) with `iq`. Without a rate, f is in cycles a sample."""

    def __init__(
        self,
        frequency: float,
        amplitude: float = 1.0,
        *,
        iq: bool = False,
        length: int | None = None,
        rate: float | None = None,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(1, length, rate, chunk_length)
        self._cycles = frequency / (self.rate or 1.0)
        if not abs(self._cycles) <= 0.5:
            raise ParameterError(
                f"a frequency of {frequency:g} is beyond half the rate of {self.rate or 1:g}"
            )
        self._amplitude, self._iq = require_positive("amplitude", amplitude), iq

    def next_chunk(self, count: int) -> Chunk:
        cycles = np.arange(self.position, self.position + count) * self._cycles
        phases = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
        wave: Array = np.cos(phases) + 1j * np.sin(phases) if self._iq else np.cos(phases)
        return self.emit(wave * np.float32(self._amplitude))


class Bursts(Block):
    """Passes the last `duration` samples of every `period`, and is 0 between.

    Takes any samples, and gives as many, of the same kind.
    """

    def __init__(self, period: int, duration: int) -> None:
        self._period = require_count("period", period)
        self._duration = require_count("duration", duration, most=period)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        is_on = np.arange(chunk.start, chunk.stop) % self._period >= self._period - self._duration
        yield chunk.replace(samples=chunk.on_host() * is_on)
