"""Sinks that hand the stream to the program."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

from renyiflow.events import Event
from renyiflow.flowgraphs import Chunk, Sink, Tag
from renyiflow.numerics.samples import Samples


class Collect(Sink):
    """Keeps the whole stream, and its events, in memory."""

    state_fields: ClassVar = {"chunks": "chunks", "events": "events"}

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self.events: list[Event] = []

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self.events += chunk.events
        return super().work(chunk)

    def write(self, chunk: Chunk) -> None:
        self.chunks.append(chunk.replace(samples=chunk.on_host()))

    @property
    def samples(self) -> Samples:
        """A new array, shaped (channels, time)."""
        return np.concatenate(
            [chunk.samples for chunk in self.chunks] or [np.empty((1, 0))], axis=1
        )

    @property
    def indices(self) -> Samples:
        """The source's sample at which each of them stands."""
        return np.concatenate(
            [chunk.source_indices() for chunk in self.chunks] or [np.empty(0, int)]
        )

    @property
    def tags(self) -> list[Tag]:
        return [tag for chunk in self.chunks for tag in chunk.tags]


class Callback(Sink):
    """Calls a function with each chunk that has samples."""

    state_fields: ClassVar = {"function": "_function"}  # it may be an estimator's method

    def __init__(self, function: Callable[[Chunk], object]) -> None:
        self._function = function

    def write(self, chunk: Chunk) -> None:
        self._function(chunk)

    def parameters(self) -> dict[str, Any]:
        return {}
