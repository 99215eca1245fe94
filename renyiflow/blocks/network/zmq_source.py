"""A stream from a gr-zeromq sink."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from renyiflow.blocks.network.receiving import Receiver
from renyiflow.errors import FormatError, require_count
from renyiflow.estimators.samples import MAX_CHANNELS
from renyiflow.flowgraphs import Block, Chunk, Tag
from renyiflow.flowgraphs.branching import MAX_SKEW
from renyiflow.formats import gr_stream, pmt
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.gr_stream import Message

_REQUEST_BYTES = 4 << 20
_MOST_MISMATCHES = 8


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
        self._follows_rate, self._from_zero = rate is None, from_zero
        self._has_headers: bool | None = None  # not known until a sender's first message
        self._shift: int | None = None  # from the sender's offsets to our indices
        self._next_offset = self._restarts = 0
        self._fellows = [self]
        self._unseen_loss = ""  # why samples may be missing, should there be no offsets to tell
        self._previous: tuple[int, int] | None = None  # the last message's offset and bytes
        self._mismatches: (
            list[float] | None
        ) = []  # item sizes that offsets imply, until one is ours

    def receive(self) -> Iterator[Chunk]:
        pieces: list[memoryview] = []
        tags: list[Tag] = []
        count, most = 0, self.length_for(self.channels)
        for payload in self.payloads():
            if self._endpoint.peers > 1:
                raise FormatError(
                    f"two senders have connected to {self.address}: give each its own address"
                )
            if (message := self._parse(payload)) is None:
                continue
            rates = [
                value for _, key, value in message.tags if key == "rate" and self._follows_rate
            ]
            if pieces and (rates or not self._follows(message, count)):
                yield self._join(pieces, tags)
                pieces, tags, count = [], [], 0
            if not pieces:
                self.rate = rates[-1] if rates else self.rate
                if not self._find_place(message):
                    continue
            items = len(message.items) // self._item
            for index, key, value in message.tags:
                if key != "rate" or self._follows_rate:
                    within = min(max(index - (message.offset or 0), 0), items - 1)
                    tags.append(Tag(self.position + count + within, key, value))
            pieces.append(message.items)
            count += items
            self._next_offset = (message.offset or 0) + items
            if count >= most or len(tags) > gr_stream.MAX_TAGS:
                break
        if pieces:
            yield self._join(pieces, tags)

    def _join(self, pieces: list[memoryview], tags: list[Tag]) -> Chunk:
        data = np.frombuffer(b"".join(pieces), np.uint8)  # which also aligns them
        return self.emit(
            self.datatype.decode(data, self.channels), sorted(tags, key=lambda tag: tag.index)
        )

    def _parse(self, payload: memoryview) -> Message | None:
        try:
            message = self._whole_items(payload)
        except FormatError as error:
            self.skip(str(error))
            self._unseen_loss = "a message was skipped"
            return None
        if not message.items:
            return None
        self.has_parsed, self._has_headers = True, message.offset is not None
        if message.offset is None and self._socket_name == "sub":
            text = (
                "has no tag header, so lost samples cannot be seen; turn on the sender's pass_tags"
            )
            self.warnings.say("offsets", f"{self.address} {text}", once=True)
        elif message.offset is not None:
            self._check_item_size(message.offset, len(message.items))
        return message

    def _whole_items(self, payload: memoryview) -> Message:
        message = Message(None, [], payload)
        if gr_stream.has_header(payload):
            # Bare samples begin like a header once in sixteen million messages.
            with contextlib.suppress(*[FormatError] * (self._has_headers is False)):
                message = gr_stream.parse(payload)
        elif self._has_headers:
            raise FormatError("it lacks the tag header that the others have")
        elif not self.has_parsed and _is_pmt(payload):
            raise FormatError("it is a PMT from a message block, not a stream")
        if len(message.items) % self._item:
            raise FormatError(
                f"its {len(message.items):,} bytes are not whole items of {self._item}: "
                "check --format, and --interleaved for the vector length"
            )
        return message

    def _check_item_size(self, offset: int, size: int) -> None:
        """Offsets count the sender's items, so they give away a size that merely divides."""
        previous, self._previous = self._previous, (offset, size)
        if self._mismatches is None or not previous or offset <= previous[0]:
            return
        implied = previous[1] / (offset - previous[0])
        self._mismatches = (
            None if implied == self._item else [*self._mismatches[1 - _MOST_MISMATCHES :], implied]
        )
        if self._mismatches == [implied] * _MOST_MISMATCHES and implied.is_integer():
            raise FormatError(
                f"{self.address} sends items of {implied:.0f} bytes, not {self._item}: "
                "check --format, and --interleaved for the vector length"
            )

    def _follows(self, message: Message, held: int) -> bool:
        if message.offset is None:
            return not self._unseen_loss
        return self._shift is not None and message.offset + self._shift == self.position + held

    def _find_place(self, message: Message) -> bool:
        """Move `position` to the message. False if its place has already gone by."""
        offset, unseen_loss, self._unseen_loss = message.offset, self._unseen_loss, ""
        if offset is None:
            if unseen_loss:
                self.break_off(unseen_loss)
            self._shift = None
            return True
        if self._shift is None and not (self.has_begun or self._from_zero):
            self._shift, self.position = 0, offset
        leader = max(self._fellows, key=lambda fellow: fellow._restarts)
        has_restarted = offset < self._next_offset or (
            unseen_loss and leader._restarts > self._restarts
        )
        if self._shift is None or has_restarted:
            self._shift = self._shift_after_restart(offset, leader)
        count = len(message.items) // self._item
        self._next_offset, missing = offset + count, offset + self._shift - self.position
        if missing > 0:
            self.lose(missing)
        elif missing < 0:
            self.losses.samples += count
        return missing >= 0

    def _shift_after_restart(self, offset: int, leader: "ZmqSource") -> int:
        """Sockets of one sender must go on sharing a numbering, so the first to restart sets it."""
        self.break_off("the sender started again")
        is_led, self._restarts = leader._restarts > self._restarts, self._restarts + self.has_begun
        if (
            is_led
            and leader._shift is not None
            and abs(offset + leader._shift - self.position) < MAX_SKEW
        ):
            return leader._shift
        return self.position - offset

    def beside(self, others: Sequence[Block]) -> None:
        if not self._from_zero:
            self._fellows = [
                each for each in others if isinstance(each, ZmqSource) and not each._from_zero
            ]

    def sender_left(self) -> None:
        self._has_headers, self._unseen_loss = None, "the connection was lost"

    def resumed(self) -> None:
        self._unseen_loss = "resumed from a checkpoint"

    def state(self) -> dict[str, Any]:
        return super().state() | {"_shift": self._shift, "_next_offset": self._next_offset}


def _is_pmt(payload: memoryview) -> bool:
    with contextlib.suppress(FormatError):
        return isinstance(pmt.loads(payload), dict | tuple | np.ndarray)
    return False
