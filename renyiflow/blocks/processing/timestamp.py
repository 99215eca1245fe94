"""The timestamp block."""

import time
from collections.abc import Iterator
from typing import ClassVar

from renyiflow.flowgraphs import Block, Chunk, Tag
from renyiflow.flowgraphs.clock import CLOCK_WAS_SET
from renyiflow.flowgraphs.stream import Mark

_DRIFT = 1.0  # seconds by which the samples may stray from the clock
_PATIENCE, _CATCHING_UP = 2.0, 0.1  # seconds, and how much less late a backlog gets within them


class Timestamp(Block):
    """Gives a live stream this computer's time, unless its sender gives a real one.

    A tag is added at the start, after a break, and whenever the count of samples has strayed by a
    second. Samples that are late but catching up have waited in a queue, and keep their time. So
    the time is good to about a second. With no rate to count by, each chunk is dated as it
    arrives.

    Takes any samples, and gives the same samples, with time tags.
    """

    state_fields: ClassVar = {"is_needed": "_is_needed"}

    def __init__(self) -> None:
        self._last: Tag | None = None
        self._is_needed = True
        self._late: tuple[float, float] | None = None  # since when, and by how much

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        for part in chunk.split(["gap"]):
            yield self._dated(part) if part.length else part

    def _dated(self, chunk: Chunk) -> Chunk:
        if any(tag.key == "gap" and tag.value is None for tag in chunk.tags):
            self._is_needed, self._last = True, None
        if times := [tag.value for tag in chunk.tags if tag.key == "time"]:
            self._is_needed = times[-1] < CLOCK_WAS_SET
        if not self._is_needed:
            return chunk
        tags, stream = [tag for tag in chunk.tags if tag.key != "time"], chunk.stream
        if not chunk.rate:
            arrival = Mark(chunk.start * chunk.decimation, time.time())
            return chunk.replace(tags=tuple(tags), stream=stream.replace(time=arrival))
        now, last = time.time() - chunk.length / chunk.rate, self._last
        stream = stream.replace(time=None).after([last] if last else [])
        if not last or self._has_strayed(
            now - last.value - (chunk.start - last.index) / chunk.rate
        ):
            self._last, self._late = Tag(chunk.start, "time", now), None
            tags.insert(0, self._last)
        return chunk.replace(tags=tuple(tags), stream=stream)

    def _has_strayed(self, lateness: float) -> bool:
        if lateness <= _DRIFT:
            self._late = None
            return lateness < -_DRIFT
        if not self._late or lateness < self._late[1] - _CATCHING_UP:
            self._late = time.time(), lateness
        return time.time() > self._late[0] + _PATIENCE
