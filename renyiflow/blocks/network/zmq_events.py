"""Events over ZeroMQ."""

import json
import os
from collections.abc import Iterator

from renyiflow.blocks.network.sending import Sender
from renyiflow.flowgraphs import Chunk
from renyiflow.formats import pmt


class ZmqEventSink(Sender):
    """Sends each event as one message of JSON or, with `pmt`, as a dict for GNU Radio.

    The other settings are those of `ZmqSink`. By default a slow subscriber misses events, and
    never holds up the monitor.
    """

    unit = "events"

    def __init__(
        self,
        address: str,
        *,
        pmt: bool = False,
        socket: str = "pub",
        bind: bool = True,
        key: str | None = None,
        wait: bool = False,
        curve: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(address, socket, bind, key, wait, curve)
        self._as_pmt = pmt

    def work(self, chunk: Chunk) -> Iterator[Chunk]:
        for event in chunk.events:
            payload = pmt.dumps(event) if self._as_pmt else json.dumps(event).encode()
            if self.ready() is None or not self.post(payload, 1):
                self.unsent += 1
        yield chunk
