"""The recursive filter block."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.blocks.processing.filters import Response
from renyiflow.dsp import recursive
from renyiflow.errors import WiringError, require_positive
from renyiflow.flowgraphs import Block, Chunk
from renyiflow.numerics.samples import Array, axes_of, check_same_stream


class IirFilter(Block):
    """A recursive filter, as `scipy.signal.sosfilt` on the whole stream.

        IirFilter(scipy.signal.butter(4, 3000, fs=48_000, output="sos"))
        IirFilter.dc_blocker(20)
        IirFilter.deemphasis(75e-6)

    It starts from rest, as it does again after a gap. An invalid sample comes out as NaN and counts
    as zero, so it does not spoil the rest of the stream.

    Takes real or I/Q samples, and gives as many, of the same kind.

    Args:
        sos: Second-order sections, or a function that designs them for a given sample rate.
    """

    state_fields: ClassVar = {"memory": "_memory", "end": "_end"}

    def __init__(self, sos: ArrayLike | Callable[[float], ArrayLike]) -> None:
        self._sos = sos if callable(sos) else recursive.as_sections(sos)
        self._designed: tuple[float | None, Array, Response] | None = None  # for one rate
        self._memory: Array | None = None
        self._end: Chunk | None = None

    @classmethod
    def dc_blocker(cls, cutoff: float = 10.0) -> Self:
        """A first-order high-pass filter, with half power at `cutoff` Hz."""
        return cls(_DcBlocker(require_positive("cutoff", cutoff)))

    @classmethod
    def deemphasis(cls, seconds: float = 75e-6) -> Self:
        """Broadcast FM's, by its time constant: 75e-6 in the Americas, and mostly 50e-6 elsewhere.

        Put it before the last fall in rate, as it is true only well below half the rate.
        """
        return cls(_Deemphasis(require_positive("seconds", seconds, most=0.1)))

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if not (chunk.length or chunk.rate or self._designed):  # a live source may not know it yet
            yield chunk
            return
        (sections, response), samples = self._design(chunk), chunk.on_host()
        if self._end and chunk.length:
            check_same_stream(samples, (self._end.channels, axes_of(self._end.samples.dtype)))
        memory, shape = self._memory, (len(sections), chunk.channels, 2)
        follows_on = self._end and (self._end.start, self._end.rate) == (chunk.start, chunk.rate)
        if memory is None or not follows_on:
            memory = np.zeros(shape, np.result_type(sections, samples))
        filtered = recursive.filter_rows(sections, samples, memory)
        if chunk.length:
            self._memory, self._end = memory, chunk.ending()
        yield chunk.replace(samples=filtered, stream=response.on(chunk.stream))

    def _design(self, chunk: Chunk) -> tuple[Array, Response]:
        if not self._designed or self._designed[0] != chunk.rate:
            if callable(self._sos) and not chunk.rate:
                raise WiringError(f"{self!r} needs the sample rate: give the source a rate")
            sos = self._sos(chunk.rate or 0) if callable(self._sos) else self._sos
            sections = recursive.as_sections(sos)
            self._designed = chunk.rate, sections, Response.of(recursive.impulse_response(sections))
        return self._designed[1:]

    def parameters(self) -> dict[str, Any]:
        return {"sos": self._sos}

    def __repr__(self) -> str:
        is_named = isinstance(self._sos, _DcBlocker | _Deemphasis)
        return f"IirFilter.{self._sos}" if is_named else super().__repr__()


@dataclasses.dataclass
class _DcBlocker:
    cutoff: float

    def __call__(self, rate: float) -> Array:
        return recursive.first_order(self.cutoff, rate, is_high_pass=True)

    def __repr__(self) -> str:
        return f"dc_blocker({self.cutoff:g})"


@dataclasses.dataclass
class _Deemphasis:
    seconds: float

    def __call__(self, rate: float) -> Array:
        return recursive.first_order(1 / (2 * math.pi * self.seconds), rate, is_high_pass=False)

    def __repr__(self) -> str:
        return f"deemphasis({self.seconds:g})"
