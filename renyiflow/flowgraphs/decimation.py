"""The bookkeeping of a block that gives one output for every so many inputs."""

from typing import Any

from renyiflow.flowgraphs.chunk import Chunk, Samples, Tag


class Decimation:
    """Groups are counted from the start of the stream, and each output follows its group's last."""

    def __init__(self, every: int) -> None:
        self.every = every
        self._waiting: list[Tag] = []  # for a group that has not ended

    def kept(self, chunk: Chunk) -> slice:
        """The samples of this chunk that end a group."""
        return slice((-chunk.start - 1) % self.every, None, self.every)

    def output(self, chunk: Chunk, samples: Samples, quantity: str, **changes: Any) -> Chunk:
        """The chunk for the outputs at `kept(chunk)`."""
        start, stop = chunk.start // self.every, chunk.stop // self.every
        tags = self._due(chunk, start, stop) if chunk.tags or self._waiting else ()
        return chunk.with_samples(
            samples,
            rate=chunk.rate and chunk.rate / self.every,
            start=start,
            tags=tags,
            decimation=chunk.decimation * self.every,
            quantity=quantity,
            **changes,
        )

    def _due(self, chunk: Chunk, start: int, stop: int) -> tuple[Tag, ...]:
        # After a gap, the group that a tag waited for may never come.
        waited = [tag._replace(index=max(tag.index, start)) for tag in self._waiting]
        tags = waited + [self._moved(tag, chunk.rate) for tag in chunk.tags]
        self._waiting = [tag for tag in tags if tag.index >= stop]
        return tuple(tag for tag in tags if tag.index < stop)

    def _moved(self, tag: Tag, rate: float | None) -> Tag:
        index, value = tag.index // self.every, tag.value
        if tag.key == "rate":
            value /= self.every
        elif tag.key == "time" and rate:
            value += (self.every - 1 - tag.index % self.every) / rate
        return Tag(index, tag.key, value)

    def state(self) -> dict[str, Any]:
        return {"waiting": self._waiting}

    def restore(self, state: dict[str, Any]) -> None:
        self._waiting = state["waiting"]
