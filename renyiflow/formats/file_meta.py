"""GNU Radio's File Meta Sink: segments of samples, each with a header.

The headers lie between the segments, or in a file of their own whose name ends in .hdr.
"""

import contextlib
import math
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from renyiflow.errors import FormatError
from renyiflow.formats import gr_stream, pmt
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import Extent, StoredRecording
from renyiflow.formats.recording import Run
from renyiflow.formats.storage import Blob

_KEYS = {"rx_rate", "rx_time", "size", "type", "cplx", "strt", "bytes"}
_PARTS = "s8", "s16", "s32", "s32", None, "f32", "f64"  # by the header's type
_HEADER_BYTES, _MOST_EXTRA_BYTES = 149, 1 << 20


def _fields(data: bytes) -> dict[Any, Any]:
    """Empty unless it begins with a dict. Before 3.9, that was nested pairs."""
    try:
        value, fields = pmt.Reader(data).value(), {}
    except FormatError:
        return {}
    while isinstance(value, pmt.Pair) and isinstance(value.car, pmt.Pair):
        fields[str(value.car.car)], value = value.car.cdr, value.cdr
    return value if isinstance(value, dict) else fields


def open_file_meta(path: Path, head: bytes) -> StoredRecording | None:
    headers = path if _fields(head).keys() >= _KEYS else path.with_name(f"{path.name}.hdr")
    if not headers.is_file():
        return None
    with contextlib.closing(_segments(headers, is_inline=headers == path)) as segments:
        try:
            return _recording(path, headers, segments)
        except (TypeError, IndexError, OverflowError, ZeroDivisionError):
            raise FormatError(f"{headers} has a damaged File Meta Sink header") from None


def _segments(headers: Path, is_inline: bool) -> Generator[tuple[int, dict[Any, Any]], None, None]:
    """Each one's offset among the samples, and its fields with any extra ones."""
    with headers.open("rb") as file:
        offset = 0
        while (fields := _fields(file.read(_HEADER_BYTES))).keys() >= _KEYS:
            extra = int(fields["strt"]) - _HEADER_BYTES
            if not (0 <= extra <= _MOST_EXTRA_BYTES and int(fields["bytes"]) >= 0):
                raise TypeError
            fields = _fields(file.read(extra)) | fields
            yield (file.tell() if is_inline else offset), fields
            offset += int(fields["bytes"])
            file.seek(int(fields["bytes"]) * is_inline, 1)


def _recording(
    path: Path, headers: Path, segments: Iterator[tuple[int, dict[Any, Any]]]
) -> StoredRecording | None:
    if not (found := list(segments)):
        return None
    first = found[0][1]
    if not (part := _PARTS[first["type"]]):
        raise FormatError(f"{path} holds 64-bit integers, which are not read")
    datatype = Datatype.named("c" * first["cplx"] + part)
    channels, rate = max(first["size"] // datatype.size, 1), float(first["rx_rate"])
    extents, runs, tags = list[Extent](), [Run(0, 0)], list[tuple[int, str, Any]]()
    position, known = 0, dict[str, Any]()
    for offset, fields in found:
        if fields["bytes"] and not math.isclose(fields["rx_rate"], rate):
            raise FormatError(f"{path} changes its rate at sample {position:,}: record it in parts")
        extents.append(Extent(position, offset))
        index = runs[-1].index + position - runs[-1].position
        facts = dict(
            gr_stream.as_ours(key, fields[key]) for key in {"rx_time", "rx_freq"} & {*fields}
        )
        if "time" in facts and "time" in known and fields["bytes"]:
            if lost := gr_stream.samples_lost(facts["time"], known["time"], rate):
                runs.append(Run(position, index := index + lost))
                tags.append((index, "gap", lost))
            elif abs(facts["time"] - known["time"]) < 1 / rate:
                known["time"] = facts["time"]
        tags += (
            (index, key, facts[key])
            for key in ("frequency", "time")
            if key in facts and facts[key] != known.get(key)
        )
        position += (count := int(fields["bytes"]) // (datatype.size * channels))
        known |= facts | ({"time": facts["time"] + count / rate} if "time" in facts else {})
    # A recorder that was killed never wrote the size of its last segment, so that runs to the end.
    recording = StoredRecording.at(Blob.of(path), datatype, channels, extents)
    recording.format, recording.is_doubted = f"File Meta {recording.format}", False
    recording.rate, recording.runs, recording.tags = rate if 0 < rate < 1e15 else None, runs, tags
    recording.files += [headers] * (headers != path)
    facts = dict.fromkeys(
        ("format", "channels", "rate", "frequency", "time", "indices"), "the headers"
    )
    recording.reasons |= facts
    return recording
