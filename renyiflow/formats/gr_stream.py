"""The messages of gr-zeromq's stream blocks: an optional header with tags, then bare items."""

import bisect
import itertools
import math
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from renyiflow.errors import FormatError
from renyiflow.formats import pmt

MAX_TAGS = 8192  # in one message
LASTING = "rate", "frequency"  # the keys whose tags hold until the next
_LAST_OFFSET = 2**53  # indices stay exact as floats: 280 years at a million samples a second
_MAGIC = b"\xf0\x5f\x01"  # 0x5FF0, and version 1
_OUR_KEYS = {"rx_time": "time", "rx_freq": "frequency", "rx_rate": "rate"}
_THEIR_KEYS = {ours: theirs for theirs, ours in _OUR_KEYS.items()}
_LAST_TIME = 2.5e11  # seconds since 1970: nearly the year 9999
_LONGEST_LOSS = 3600.0  # seconds

AnyTag = tuple[int, str, Any]


class Message(NamedTuple):
    offset: int | None  # of the first item, if there is a header
    tags: list[AnyTag]
    items: memoryview


def has_header(frame: memoryview) -> bool:
    return frame[: len(_MAGIC)] == _MAGIC


def parse(frame: memoryview) -> Message:
    """A frame that `has_header`."""
    reader = pmt.Reader(frame[len(_MAGIC) :])
    offset, count = reader.unpack("<QQ")
    if count > MAX_TAGS or offset > _LAST_OFFSET:
        raise FormatError(f"its header passes the limit of {MAX_TAGS:,} tags or an offset of 2^53")
    tags = []
    for _ in range(count):
        (index,), key, value, _source = (
            reader.unpack("<Q"),
            reader.value(),
            reader.value(),
            reader.value(),
        )
        tags.append((index, *as_ours(key if isinstance(key, str) else repr(key), value)))
    return Message(offset, tags, reader.rest)


def cut_at_times(message: Message, item: int) -> list[Message]:
    """In parts that have a time only at their first item, of so many bytes."""
    offset, last = message.offset or 0, len(message.items) // item - 1
    places = [min(max(index - offset, 0), last) for index, _, _ in message.tags]
    cuts = sorted(
        {0} | {at for at, tag in zip(places, message.tags, strict=True) if tag[1] == "time"}
    )
    if not cuts[1:]:
        return [message]
    parts = [
        Message(offset + first, [], message.items[first * item : stop * item])
        for first, stop in itertools.pairwise([*cuts, last + 1])
    ]
    for at, tag in zip(places, message.tags, strict=True):
        parts[bisect.bisect(cuts, at) - 1].tags.append(tag)
    return parts


def as_ours(key: str, value: Any) -> tuple[str, Any]:
    """Our own keys always hold numbers that sinks can use. Anything else keeps out of their way."""
    number = value
    if key == "rx_time" and isinstance(value, tuple) and all(map(_is_real, value)):
        number = math.fsum(value) if all(abs(part) < _LAST_TIME for part in value) else None
    name = _OUR_KEYS.get(key, key)
    if name in _THEIR_KEYS:
        low, high = {"time": (0, _LAST_TIME), "rate": (1e-9, 1e15), "frequency": (-1e15, 1e15)}[
            name
        ]
        is_usable = _is_real(number) and low <= number <= high
        return (name, float(number)) if is_usable else (f"unusable_{key}", value)
    return key, value


def _is_real(value: object) -> bool:
    return isinstance(value, int | float | np.uint64) and not isinstance(value, bool)


def as_theirs(key: str, value: Any) -> tuple[str, Any] | None:
    """None for a time that rx_time cannot hold."""
    if key == "time":
        return (
            ("rx_time", (np.uint64(value), float(value) % 1)) if 0 <= value <= _LAST_TIME else None
        )
    return (_THEIR_KEYS[key], float(value)) if key in _THEIR_KEYS else (key, value)


def header(offset: int, tags: Iterable[AnyTag]) -> bytes:
    packed = [
        struct.pack("<Q", index) + b"".join(map(pmt.dumps, (*theirs, False)))
        for index, key, value in tags
        if (theirs := as_theirs(key, value))
    ]
    return _MAGIC + struct.pack("<QQ", offset, len(packed)) + b"".join(packed)


def samples_lost(told: float, expected: float, rate: float) -> int:
    """After an overflow a radio's offsets run on, and only its next `rx_time` shows the loss.

    A jump of over an hour is a clock being set.
    """
    late = told - expected
    return round(late * rate) if max(1.5 / rate, 4 * math.ulp(told)) < late < _LONGEST_LOSS else 0
