"""A stream to a gr-zeromq source."""

import os
import struct

import numpy as np

from renyiflow.blocks.network.sending import MESSAGE_BYTES, Sender
from renyiflow.flowgraphs import Chunk, Tag
from renyiflow.formats import gr_stream
from renyiflow.formats.datatypes import Datatype


class ZmqSink(Sender):
    """Sends to GNU Radio's SUB, PULL or REQ source, with channels as its vectors.

    PUSH and REP wait for their receiver. PUB does not, and a slow subscriber loses samples,
    unless `wait` is set.

    Args:
        address: tcp://HOST:PORT or ipc://PATH. With no host, it is loopback.
        format: Of one sample. By default "cf32" or "f32".
        socket: "pub", "push" or "rep".
        key: Sent before each message of a publisher.
        pass_tags: Send the header with offsets and tags. GNU Radio's source must be set alike.
        wait: Have a publisher wait for a subscriber, and keep to its pace.
        curve: A file from `renyiflow keygen`, which the receiver also has.
    """

    def __init__(
        self,
        address: str,
        format: str | None = None,
        *,
        socket: str = "pub",
        bind: bool = True,
        key: str | None = None,
        pass_tags: bool = False,
        wait: bool = False,
        curve: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(address, socket, bind, key, wait, curve)
        self._datatype = None if format is None else Datatype.named(format)
        self._pass_tags = pass_tags
        self._facts: dict[str, float] = {}  # the rate and tuning, as last sent
        self._changed: list[str] = []
        self._may_drop = socket == "pub" and not wait

    def write(self, chunk: Chunk) -> None:
        datatype = self._datatype or Datatype(np.dtype(np.float32), chunk.samples.dtype.kind == "c")
        most, done = max(MESSAGE_BYTES // (datatype.size * chunk.channels), 1), 0
        while done < chunk.length and (request := self.ready()) is not None:
            wanted = struct.unpack("=I", request)[0] if len(request) == 4 else 0
            part = chunk.part(done, done + min(wanted or most, most))
            payload: bytes | memoryview = datatype.encode(part.on_host())
            if self._pass_tags:
                payload = b"".join([gr_stream.header(part.start, self._tags_for(part)), payload])
            if not self.post(payload, part.length):
                break
            done += part.length
        self.unsent += chunk.length - done

    def _tags_for(self, part: Chunk) -> tuple[Tag, ...]:
        """With the rate and tuning again, for a receiver that may have missed them.

        A publisher cannot see what it drops, so once either has changed it is in every message.
        """
        repeated = self._facts if self.has_newcomer else self._changed * self._may_drop
        news = {key: self._facts[key] for key in repeated}
        if part.rate and part.rate != self._facts.get("rate"):
            news["rate"] = part.rate
        for tag in part.tags:
            if tag.key == "rate" or tag.index == part.start:
                news.pop(tag.key, None)
        tags = *(Tag(part.start, *fact) for fact in news.items()), *part.tags
        for _, key, value in (tag for tag in tags if tag.key in gr_stream.LASTING):
            if self._facts.setdefault(key, value) != value and key not in self._changed:
                self._changed.append(key)
            self._facts[key] = value
        self.has_newcomer = False
        return tags
