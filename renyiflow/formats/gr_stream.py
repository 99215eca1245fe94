"""The messages of gr-zeromq's stream blocks: an optional header with tags, then bare items."""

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


def header(offset: int, tags: Iterable[AnyTag]) -> bytes:
    packed = []
    for index, key, value in tags:
        if key == "time":
            if not 0 <= value <= _LAST_TIME:
                continue  # rx_time cannot hold it
            value = np.uint64(value), float(value) % 1
        elif key in _THEIR_KEYS:
            value = float(value)
        fields = _THEIR_KEYS.get(key, key), value, False
        packed.append(struct.pack("<Q", index) + b"".join(map(pmt.dumps, fields)))
    return _MAGIC + struct.pack("<QQ", offset, len(packed)) + b"".join(packed)
