"""The throttle block."""

import time
from collections.abc import Iterator

from renyiflow.errors import WiringError
from renyiflow.flowgraphs import Block, Chunk

_TICK = 0.02  # seconds of samples in each chunk


class Throttle(Block):
    """Lets the stream through in real time, at its own rate.

    Takes samples with a known rate, and gives the same samples.
    """

    def __init__(self) -> None:
        self._due: float | None = None

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        if not chunk.rate:
            raise WiringError("real time needs a sample rate: give the source one")
        self._due, done = self._due or time.monotonic(), 0
        while done < chunk.length:
            # A stop ends the waiting, but what the source has already given still goes on.
            count = chunk.length if self.stopping.is_set() else max(round(_TICK * chunk.rate), 1)
            part = chunk.part(done, done + count)
            self._due += part.length / chunk.rate
            while (early := self._due - time.monotonic()) > 0 and not self.stopping.is_set():
                time.sleep(min(early, _TICK))
            done += part.length
            yield part
