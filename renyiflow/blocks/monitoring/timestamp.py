"""The timestamp block."""

import time
from collections.abc import Iterator
from typing import Any

from renyiflow.flowgraphs import Block, Chunk, Tag

_DRIFT = 1.0  # seconds by which the samples may stray from the clock


class Timestamp(Block):
    """Tags a live stream with this computer's time, unless its sender does.

    A tag is added at the start, and whenever the count of samples has strayed by a second. So the
    time is that of arrival, and is good to about a second unless samples have waited in a queue.
    """

    def __init__(self) -> None:
        self._last: Tag | None = None
        self._is_needed = True

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        self._is_needed &= all(tag.key != "time" for tag in chunk.tags)
        if self._is_needed and chunk.rate and chunk.length:
            now, last = time.time() - chunk.length / chunk.rate, self._last
            if not last or abs(last.value + (chunk.start - last.index) / chunk.rate - now) > _DRIFT:
                self._last = Tag(chunk.start, "time", now)
                chunk = chunk.with_samples(
                    chunk.samples, step=chunk.step, tags=(self._last, *chunk.tags)
                )
        yield chunk

    def state(self) -> dict[str, Any]:
        return {"_is_needed": self._is_needed}
