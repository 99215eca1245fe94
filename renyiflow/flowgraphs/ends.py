"""The two ends of a flowgraph."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from renyiflow.errors import WiringError, require_count, require_positive
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.contract import Node
from renyiflow.flowgraphs.graph import Block
from renyiflow.flowgraphs.stream import Mark, Stream, Tag
from renyiflow.numerics.samples import Samples

CHUNK_SAMPLES = 1 << 20  # over all channels: enough to hide the cost of a call, and to share out
_PLAIN = Stream()


class Source(Block):
    """A block with no input. Write `generate`, starting from `position`, and yield `emit(...)`."""

    state_fields: ClassVar = {
        "position": "position",
        "rate": "rate",
        "latest tuning": "_tuning_mark",
        "latest time": "_time_mark",
    }

    is_source = True
    is_live = False  # whether its samples will never come again, so that outputs must be kept
    channel_names: tuple[str, ...] | None = None
    rate: float | None = None
    length: int | None = None  # of the whole stream, if known
    chunk_length: int | None = None
    position = 0
    _tuning_mark: Mark | None = None
    _time_mark: Mark | None = None

    def __init__(self, rate: float | None = None, chunk_length: int | None = None) -> None:
        self.rate = None if rate is None else require_positive("rate", rate)
        self.chunk_length = (
            None if chunk_length is None else require_count("chunk_length", chunk_length)
        )

    def generate(self) -> Iterator[Chunk | None]:
        """The chunks. A live source yields None while it waits, so that it can be stopped."""
        raise WiringError(f"{self} must define generate()")

    def length_for(self, channels: int) -> int:
        """How many samples of each channel to put in a chunk."""
        # Short rows are slow, so many channels get larger chunks. They stay under 32 MiB, from
        # which glibc asks the system for fresh pages every time.
        return self.chunk_length or max(
            CHUNK_SAMPLES // channels, min(3 * CHUNK_SAMPLES // channels, 1024), 64
        )

    def skip_to(self, index: int) -> None:
        """On resuming, output up to `index` was kept. What cannot replay must number from there."""

    def beside(self, others: Sequence[Node]) -> None:
        """Told of all the blocks in a fan-in that it is part of, before the stream begins."""

    def emit(self, samples: Samples, tags: Sequence[Tag] = ()) -> Chunk:
        """The next chunk of the stream."""
        stream = _PLAIN.replace(
            rate=self.rate,
            is_live=self.is_live,
            names=self.channel_names,
            tuning=self._tuning_mark,
            time=self._time_mark,
        )
        chunk = Chunk(samples, None, self.position, tuple(tags), stream=stream)
        if tags:
            stream = stream.after(tags)
            self._tuning_mark, self._time_mark = stream.tuning, stream.time
        self.position = chunk.stop
        return chunk


class Sink(Block):
    """A block that keeps what it is given. It passes each chunk on, so sinks can be chained."""

    def write(self, chunk: Chunk) -> None:
        raise WiringError(f"{self} must define write(chunk)")

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if chunk.length:
            self.write(chunk)
        yield chunk
