"""The divergence and mutual information blocks."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from renyiflow.blocks.processing.readings import Readings, Reduce
from renyiflow.blocks.processing.select import as_channels, rows_of
from renyiflow.errors import ParameterError, WiringError
from renyiflow.estimators.forgetting.divergence import (
    ForgettingDivergence,
    ForgettingMutualInformation,
)
from renyiflow.flowgraphs import Chunk
from renyiflow.numerics.samples import Array


class Divergence(Readings):
    """How far each channel's recent samples are from a reference: Cauchy–Schwarz, in nats.

        FileSource("today.csv") | Divergence(last_week, every=100) | CsvSink("d.csv")

    `reference` is shaped (time,), for every channel, or (channels, time). `every` and `reduce` are
    those of `Entropy`. Other settings go to `ForgettingDivergence`.

    Takes real or I/Q samples, as the reference has, and gives real readings for each channel.
    """

    _quantity = "divergence"

    def __init__(
        self, reference: ArrayLike, *, every: int = 1, reduce: Reduce = "last", **settings: Any
    ) -> None:
        super().__init__(ForgettingDivergence(reference, **settings), every, reduce)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        readings = self.estimator.update(chunk.samples, keep=self._decimation.kept(chunk))
        yield self._output(chunk, readings, chunk.stream)


class MutualInformation(Readings):
    """How much pairs of channels depend on each other: Cauchy–Schwarz, in nats, a row for each.

        Stack(antenna_a, antenna_b) | MutualInformation(every=1000)
        FileSource("logger.csv") | MutualInformation([("Flow", "Pressure"), (0, 3)])

    `pairs` name channels as `Select` does. By default the first half of the channels is paired with
    the second, in order. Other settings go to `ForgettingMutualInformation`.

    Takes two or more real or I/Q channels, and gives real readings for each pair.
    """

    _quantity = "information"

    def __init__(
        self,
        pairs: Iterable[Iterable[int | str]] | None = None,
        *,
        every: int = 1,
        reduce: Reduce = "last",
        **settings: Any,
    ) -> None:
        self._pairs = None if pairs is None else [as_channels(pair) for pair in pairs]
        if self._pairs is not None and {*map(len, self._pairs)} != {2}:
            raise ParameterError(f"pairs is a list such as [(0, 1), (0, 2)], not {pairs!r}")
        super().__init__(ForgettingMutualInformation(**settings), every, reduce)

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        first, second = self._rows(chunk)
        x, y = chunk.samples[first], chunk.samples[second]
        readings = self.estimator.update(x, y, keep=self._decimation.kept(chunk))
        names = chunk.stream.names
        names = names and tuple(
            f"{names[a]} and {names[b]}" for a, b in zip(first, second, strict=True)
        )
        stream = chunk.stream.mixed(len(first)).replace(names=names)
        yield self._output(chunk, readings, stream)

    def _rows(self, chunk: Chunk) -> Array:
        if self._pairs:
            return rows_of([each for pair in self._pairs for each in pair], chunk).reshape(-1, 2).T
        if chunk.channels % 2:
            raise WiringError(
                f"{self} was given {chunk.channels} channel(s): Stack two streams, or give pairs"
            )
        return np.arange(chunk.channels).reshape(2, -1)

    def parameters(self) -> dict[str, Any]:
        return {"pairs": self._pairs} | super().parameters()
