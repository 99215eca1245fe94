"""The FM demodulator block."""

import math
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from renyiflow.dsp.discriminator import phase_steps
from renyiflow.dsp.filtering import working_type
from renyiflow.dsp.framing import Grouper
from renyiflow.errors import WiringError, require_positive
from renyiflow.flowgraphs import Block, Chunk


class FmDemodulator(Block):
    """y[n] = arg(x[n] · x*[n − 1]) · rate / (2π · deviation), which is ±1 at the full deviation.

        FileSource("station.cu8") | Resample(240e3) | FmDemodulator(75e3)

    The first output is zero, as is the first after a gap.

    Takes I/Q samples with the carrier at the centre, and gives real ones, which have no tuning.

    Args:
        deviation: In Hz or, without a rate, in cycles a sample.
    """

    state_fields: ClassVar = {"grouper": "_grouper"}

    def __init__(self, deviation: float) -> None:
        self._deviation = require_positive("deviation", deviation)
        self._grouper = Grouper(1, lead=1)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        samples, cycles = chunk.on_host(), self._deviation / (chunk.rate or 1)
        out = np.empty(samples.shape, np.finfo(working_type(samples, False)).dtype)
        if chunk.length and samples.dtype.kind != "c":
            raise WiringError(f"{self} takes I/Q samples, and was given real ones")
        if chunk.length and cycles > 0.5:
            raise WiringError(
                f"a deviation of {self._deviation:g} is beyond half the rate of {chunk.rate or 1:g}"
                + ": give the source a rate" * (not chunk.rate)
            )
        for first, run in self._grouper.take(samples, chunk.start) if chunk.length else ():
            phase_steps(run, 1 / (2 * math.pi * cycles), out[:, first:])
        stream = chunk.stream.mixed(chunk.channels).replace(
            names=chunk.stream.names,
            delay=chunk.delay + chunk.decimation / 2,
            tuning=None,
            tunings=None,
            shift=0.0,
            floors=(),
            is_searched=False,
        )
        tags = tuple(tag for tag in chunk.tags if tag.key != "frequency")
        yield chunk.replace(samples=out, tags=tags, stream=stream)
