"""The head block."""

from collections.abc import Iterator
from typing import ClassVar

from renyiflow.errors import require_count
from renyiflow.flowgraphs import Block, Chunk


class Head(Block):
    """Passes the first `count` samples, and then ends the stream.

    Takes any samples, and gives the first of them.
    """

    state_fields: ClassVar = {"remaining": "remaining", "finished": "finished"}

    def __init__(self, count: int) -> None:
        self.remaining = require_count("count", count, least=0)
        self.finished = not count

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        passed = chunk.part(0, self.remaining)
        self.remaining -= passed.length
        self.finished = not self.remaining
        yield passed
