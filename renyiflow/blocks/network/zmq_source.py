"""A stream from a gr-zeromq sink."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from renyiflow.blocks.network.offsets import ItemSizeCheck, Numbering
from renyiflow.blocks.network.receiving import Receiver
from renyiflow.errors import FormatError, require_count
from renyiflow.flowgraphs import Chunk, Tag
from renyiflow.flowgraphs.contract import Node
from renyiflow.formats import gr_stream, pmt
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.gr_stream import Message
from renyiflow.numerics.samples import MAX_CHANNELS

_REQUEST_BYTES = 4 << 20
_CHECK_SIZE = "check --format, and --interleaved for the vector length"
_NO_OFFSETS = "has no tag header, so lost samples cannot be seen; turn on the sender's pass_tags"


class ZmqSource(Receiver):
    """Receives from GNU Radio's PUB, PUSH or REP sink, with or without its tag header.

    With the header, sample indices are the sender's, and every loss is found, tagged and counted
    in `losses`.

    Args:
        address: tcp://HOST:PORT or ipc://PATH. With no host, it is loopback.
        format: Of one sample, such as "cf32", "f32" or "cs16".
        socket: "sub", "pull" or "req".
        channels: GNU Radio's vector length.
        key: The one key to take from a publisher.
        rate, frequency: They override the sender's tags.
        idle_timeout: End the stream after so many seconds with no samples.
        from_zero: Count samples from the first that arrives, not from the sender's first.
        curve: A file from `renyiflow keygen`, which the sender also has.
    """

    state_fields: ClassVar = {"numbering": "_numbering"}

    def __init__(
        self,
        address: str,
        format: str = "cf32",
        *,
        socket: str = "sub",
        bind: bool = False,
        channels: int = 1,
        key: str | None = None,
        rate: float | None = None,
        frequency: float | None = None,
        idle_timeout: float | None = None,
        from_zero: bool = False,
        curve: str | os.PathLike[str] | None = None,
        chunk_length: int | None = None,
    ) -> None:
        super().__init__(address, rate, frequency, idle_timeout, chunk_length)
        self.datatype = Datatype.named(format)
        self.channels = require_count("channels", channels, most=MAX_CHANNELS)
        self._item = self.datatype.size * self.channels
        self._prepare(socket, bind, key, curve, max(_REQUEST_BYTES // self._item, 1))
        self._follows_rate = rate is None
        self._facts: dict[str, float] = {}
        self._parts: list[Message] = []  # of one that has not all been taken
        self._has_one_rate = True  # since the last time
        self._has_headers: bool | None = None  # not known until a sender's first message
        self._numbering, self._size_check = Numbering(from_zero), ItemSizeCheck(self._item)
        self._unseen_loss = ""  # why samples may be missing, should there be no offsets to tell

    def receive(self) -> Iterator[Chunk]:
        """Join the messages that are here into chunks, which break at gaps and changes of rate."""
        pieces: list[memoryview] = []
        tags: list[Tag] = []
        count, most = 0, self.length_for(self.channels)
        for message in self._messages():
            rate = self.rate  # behind a decimator, only the option is right
            message = message._replace(tags=[tag for tag in message.tags if self._is_news(*tag)])
            rates = [value for _, key, value in message.tags if key == "rate"]
            times = [value for _, key, value in message.tags if key == "time"]
            if pieces and (rates or times or not self._follows(message, count)):
                yield self._join(pieces, tags)
                pieces, tags, count = [], [], 0
            if times and rate and not self._unseen_loss:
                self._numbering.insert(self._overflow(message, times[0], rate))
            self._has_one_rate = bool(times) or (self._has_one_rate and not rates)
            if rates and self._follows_rate:
                self.rate = rates[-1]
            offset, items = message.offset or 0, len(message.items) // self._item
            has_place = bool(pieces) or self._move_to(message)
            self._numbering.passed(offset + items)
            if not has_place:
                self.losses.samples += items
                self._facts.clear()
                continue
            for index, key, value in message.tags:
                if key != "rate" or self._follows_rate:
                    within = min(max(index - offset, 0), items - 1)
                    tags.append(Tag(self.position + count + within, key, value))
            pieces.append(message.items)
            count += items
            if count >= most or len(tags) > gr_stream.MAX_TAGS:
                break
        if pieces:
            yield self._join(pieces, tags)

    def _messages(self) -> Iterator[Message]:
        """Cut so that any time is that of a message's first sample."""
        payloads = self.payloads()
        while self._parts or (payload := next(payloads, None)) is not None:
            if self._parts:
                yield self._parts.pop(0)
            elif payload is not None and (message := self._parse(payload)):
                self._parts = gr_stream.cut_at_times(message, self._item)

    def _overflow(self, message: Message, time: float, rate: float) -> int:
        """The samples that a radio has dropped without counting them."""
        index, mark = self._numbering.index_of(message.offset or 0), self._time_mark
        if not (mark and mark.value is not None and self._has_one_rate):
            return 0
        if index is None or index < self.position:  # the sender has started again
            return 0
        return gr_stream.samples_lost(time, mark.value + (index - mark.index) / rate, rate)

    def _is_news(self, _: int, key: str, value: Any) -> bool:
        """A sender may repeat its rate and tuning, for receivers that lose messages."""
        if key not in gr_stream.LASTING:
            return True
        before, self._facts[key] = self._facts.get(key), value
        return bool(value != before)

    def _join(self, pieces: list[memoryview], tags: list[Tag]) -> Chunk:
        data = np.frombuffer(b"".join(pieces), np.uint8)  # which also aligns them
        tags.sort(key=lambda tag: tag.index)
        return self.emit(self.datatype.decode(data, self.channels), tags)

    def _parse(self, payload: memoryview) -> Message | None:
        """The message, if it has samples. What no later message could mend is raised."""
        if self._endpoint.peers > 1:
            raise FormatError(f"two senders have connected to {self.address}: give each its own")
        try:
            message = self._whole_items(payload)
        except FormatError as error:
            self.skip(str(error))
            self._unseen_loss = "a message was skipped"
            return None
        if not message.items:
            return None
        self.has_parsed, self._has_headers = True, message.offset is not None
        if message.offset is None:
            if self._socket_name == "sub":
                self.warnings.say("offsets", f"{self.address} {_NO_OFFSETS}", once=True)
        elif size := self._size_check.other_size(message.offset, len(message.items)):
            sizes = f"items of {size} bytes, not {self._item}"
            raise FormatError(f"{self.address} sends {sizes}: {_CHECK_SIZE}")
        return message

    def _whole_items(self, payload: memoryview) -> Message:
        message = Message(None, [], payload)
        if gr_stream.has_header(payload):
            try:
                message = gr_stream.parse(payload)
            except FormatError:
                # Bare samples begin like a header once in sixteen million messages.
                if self._has_headers is not False:
                    raise
        elif self._has_headers:
            raise FormatError("it lacks the tag header that the others have")
        elif not self.has_parsed and _is_pmt(payload):
            raise FormatError("it is a PMT from a message block, not a stream")
        if (size := len(message.items)) % self._item:
            raise FormatError(
                f"its {size:,} bytes are not whole items of {self._item}: {_CHECK_SIZE}"
            )
        return message

    def _follows(self, message: Message, held: int) -> bool:
        if message.offset is None:
            return not self._unseen_loss
        return self._numbering.index_of(message.offset) == self.position + held

    def _move_to(self, message: Message) -> bool:
        """Bring `position` up to the message. False if its place has already gone by."""
        unseen_loss, self._unseen_loss = self._unseen_loss, ""
        if message.offset is None:
            self._numbering.forget()
            if unseen_loss:
                self.break_off(unseen_loss)
            return True
        if self._numbering.adjust(message.offset, self.position, bool(unseen_loss)):
            self.break_off("the sender started again")
        index = self._numbering.index_of(message.offset) or 0
        if not self.has_begun:
            self.position = index
        elif index > self.position:
            self.lose(index - self.position)
        return index == self.position

    @property
    def is_connected(self) -> bool:
        return bool(self._endpoint.peers) or not self._is_drained

    def beside(self, others: Sequence[Node]) -> None:
        super().beside(others)
        numberings = [each._numbering for each in others if isinstance(each, ZmqSource)]
        if not any(each.from_zero for each in numberings):
            self._numbering.fellows = numberings

    def _stand_in(self) -> Iterator[Chunk]:
        for chunk in super()._stand_in():
            self._numbering.part_ways()
            yield chunk

    def sender_left(self) -> None:
        self._has_headers, self._unseen_loss = None, "the connection was lost"

    def skip_to(self, index: int) -> None:
        before = self.position
        super().skip_to(index)
        self._numbering.skip(self.position - before)

    def resumed(self) -> None:
        self._unseen_loss = "resumed from a checkpoint"


def _is_pmt(payload: memoryview) -> bool:
    with contextlib.suppress(FormatError):
        return isinstance(pmt.loads(payload), dict | tuple | np.ndarray)
    return False
