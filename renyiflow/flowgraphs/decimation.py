"""The bookkeeping of a block that gives one output for every so many inputs."""

from typing import Any, ClassVar

from renyiflow.errors import require_count
from renyiflow.flowgraphs.chunk import Chunk
from renyiflow.flowgraphs.stream import Stream, Tag
from renyiflow.numerics.samples import Samples
from renyiflow.state import Stateful


class Decimation(Stateful):
    """Groups are counted from the start of the stream, and each output follows its group's last.

    halving = Decimation(2)
    for chunk in chunks:
        yield halving.output(chunk, chunk.samples[:, halving.kept(chunk)])
    """

    state_fields: ClassVar = {"waiting": "_waiting"}

    def __init__(self, every: int) -> None:
        self.every = require_count("every", every)
        self._waiting: list[Tag] = []  # for a group that has not ended

    def kept(self, chunk: Chunk) -> slice:
        """The samples of this chunk that end a group."""
        return slice((-chunk.start - 1) % self.every, None, self.every)

    def output(
        self, chunk: Chunk, samples: Samples, stream: Stream | None = None, **changes: Any
    ) -> Chunk:
        """The chunk for the outputs at `kept(chunk)`.

        `stream` describes them but for their rate, and is the chunk's by default. `changes` are
        further fields of it.
        """
        start, stop = chunk.start // self.every, chunk.stop // self.every
        stream = stream or chunk.stream
        return chunk.replace(
            samples=samples,
            start=start,
            tags=self._due(chunk, start, stop) if chunk.tags or self._waiting else (),
            stream=stream.replace(
                rate=stream.rate and stream.rate / self.every,
                decimation=stream.decimation * self.every,
                **changes,
            ),
        )

    def _due(self, chunk: Chunk, start: int, stop: int) -> tuple[Tag, ...]:
        # After a gap, the group that a tag waited for may never come.
        waited = [self._moved(tag, start, 1, chunk.rate) for tag in self._waiting]
        tags = waited + [self._moved(tag, start, self.every, chunk.rate) for tag in chunk.tags]
        self._waiting = [tag for tag in tags if tag.index >= stop]
        return tuple(tag for tag in tags if tag.index < stop)

    def _moved(self, tag: Tag, earliest: int, by: int, rate: float | None) -> Tag:
        """A tag at 1/`by` of its index. A time moves with it, to the last sample of its group."""
        index, value = max(tag.index // by, earliest), tag.value
        if tag.key == "rate":
            value /= by
        elif tag.key == "time" and rate:
            value += ((index + 1) * by - 1 - tag.index) * (self.every // by) / rate
        return Tag(index, tag.key, value)
