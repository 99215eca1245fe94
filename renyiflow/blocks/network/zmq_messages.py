"""PMTs to and from gr-zeromq's message blocks."""

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from renyiflow.blocks.network.receiving import Receiver
from renyiflow.blocks.network.sending import MESSAGE_BYTES, Sender
from renyiflow.errors import FormatError
from renyiflow.flowgraphs import Chunk, Clock, Tag
from renyiflow.formats import gr_stream, pmt

_LARGEST_TAG = 4096  # bytes


class ZmqMessageSink(Sender):
    """Sends readings to GNU Radio's message blocks. The settings are those of `ZmqSink`.

    Each reading is a dict of `sample`, `seconds` if the rate is known, and the quantity by name:
    a number, or a vector for several channels. With `pdu`, each chunk is a PDU of interleaved
    float32 or complex64 samples, with that of its first sample and `channels` as metadata.
    """

    def __init__(
        self,
        address: str,
        *,
        pdu: bool = False,
        socket: str = "pub",
        bind: bool = True,
        wait: bool = False,
        curve: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(address, socket, bind, None, wait, curve)
        self._pdu, self._clock = pdu, Clock()

    def send(self, message: Any, count: int = 1) -> None:
        """Send any value that a PMT can hold, such as an event's dict, while the graph runs."""
        payload = pmt.dumps(message)
        if self.ready() is None or not self.post(payload, count):
            self.unsent += count

    def write(self, chunk: Chunk) -> None:
        self._clock.follow(chunk)
        samples, indices = chunk.on_host(), chunk.source_indices()
        columns = samples.T.astype(np.complex64 if samples.dtype.kind == "c" else np.float32)
        together = max(MESSAGE_BYTES // columns[0].nbytes, 1) if self._pdu else 1
        for first in range(0, chunk.length, together):
            if self.stopping.is_set():
                self.unsent += chunk.length - first
                return
            facts: dict[str, Any] = {"sample": indices[first]}
            if chunk.rate:
                facts["seconds"] = self._clock.seconds(indices[first])
            if self._pdu:
                some = columns[first : first + together]
                facts |= {"channels": chunk.channels, "decimation": chunk.decimation}
                self.send(pmt.Pair(facts, some), len(some))
            else:
                self.send(
                    facts
                    | {chunk.quantity: columns[first] if chunk.channels > 1 else samples[0, first]}
                )


class ZmqMessageSource(Receiver):
    """Plays the PDUs from GNU Radio's message blocks end to end, as one channel.

    A PDU's metadata is a "pdu" tag on its first sample. Any other message is a "message" tag on
    the next sample to come. The settings are those of `ZmqSource`.
    """

    def __init__(
        self,
        address: str,
        *,
        socket: str = "sub",
        bind: bool = False,
        rate: float | None = None,
        idle_timeout: float | None = None,
        curve: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(address, rate, None, idle_timeout, None)
        self._prepare(socket, bind, None, curve, request=1)
        self._held: list[Tag] = []

    def receive(self) -> Iterator[Chunk]:
        for payload in self.payloads():
            try:
                message = pmt.loads(payload)
            except FormatError as error:
                self.skip(str(error))
                continue
            self.has_parsed = True
            if (
                isinstance(message, pmt.Pair)
                and isinstance(message.cdr, np.ndarray)
                and message.cdr.size
            ):
                tags, self._held = [*self._held, Tag(self.position, "pdu", message.car)], []
                yield self.emit(message.cdr, tags)
            elif len(self._held) < gr_stream.MAX_TAGS and len(payload) <= _LARGEST_TAG:
                self._held.append(Tag(self.position, "message", message))
            else:
                self.skip("it is no PDU, and too many or too large to keep as a tag")

    def close(self) -> None:
        if self._held:
            self.losses.messages += len(self._held)
            self.warnings.say(
                "held",
                f"{self.address}: no PDU came to carry the last {len(self._held)} message(s)",
            )
        super().close()
