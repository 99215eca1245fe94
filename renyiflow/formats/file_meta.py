"""GNU Radio's File Meta Sink: segments of samples, each with a header.

The headers lie between the segments, or in a file of their own whose name ends in .hdr.
"""

import contextlib
import itertools
import logging
import math
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from renyiflow.errors import FormatError
from renyiflow.formats import gr_stream, pmt
from renyiflow.formats.datatypes import Datatype
from renyiflow.formats.raw import Extent, StoredRecording
from renyiflow.formats.recording import Run
from renyiflow.formats.storage import Blob

logger = logging.getLogger(__name__)

_KEYS = {"rx_rate", "rx_time", "size", "type", "cplx", "strt", "bytes"}
_PARTS = "s8", "s16", "s32", "s32", None, "f32", "f64"  # by the header's type
_USUAL_SEGMENT = 1_000_000  # items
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


def _told_times(headers: list[dict[Any, Any]]) -> list[float | None]:
    """The times that came from tags, and None for those that the sink made up.

    It repeats the last time in a header that another tag starts. After a full segment it adds
    that segment's length, at a rate that ignores any decimation.
    """
    times = [gr_stream.as_ours("rx_time", each["rx_time"])[1] for each in headers]
    steps, sizes = np.diff(times), np.array([each["bytes"] for each in headers[:-1]])
    is_full = sizes == sizes.max(initial=0)
    has_limit = is_full.sum() > 1 or sizes.max(initial=0) == _USUAL_SEGMENT * headers[0]["size"]
    usual = steps[is_full].min() if has_limit else 0
    is_made_up = (steps == 0) | (is_full & np.isclose(steps, usual, 1e-9, 1e-6))
    return [times[0], *np.where(is_made_up, None, times[1:])]  # type: ignore[call-overload]


def _recording(
    path: Path, headers: Path, segments: Iterator[tuple[int, dict[Any, Any]]]
) -> StoredRecording | None:
    # Detached headers may have reached the disk ahead of their samples.
    size = path.stat().st_size
    if not (found := list(itertools.takewhile(lambda each: each[0] <= size, segments))):
        return None
    first = found[0][1]
    if not (part := _PARTS[first["type"]]):
        raise FormatError(f"{path} holds 64-bit integers, which are not read")
    datatype = Datatype.named("c" * first["cplx"] + part)
    channels, rate = max(first["size"] // datatype.size, 1), float(first["rx_rate"])
    extents, runs, tags = list[Extent](), [Run(0, 0)], list[tuple[int, str, Any]]()
    position, known, frame = 0, dict[str, Any](), datatype.size * channels
    for (offset, fields), time in zip(found, _told_times([f for _, f in found]), strict=True):
        if fields["bytes"] and not math.isclose(fields["rx_rate"], rate):
            raise FormatError(f"{path} changes its rate at sample {position:,}: record it in parts")
        extents.append(Extent(position, offset))
        index = runs[-1].index + position - runs[-1].position
        if time is not None:
            expected = known.get("time", -math.inf)
            if fields["bytes"] and (lost := gr_stream.samples_lost(time, expected, rate)):
                runs.append(Run(position, index := index + lost))
                tags.append((index, "gap", lost))
            tags += [(index, "time", time)] * (abs(time - expected) >= 1 / rate)
            known["time"] = time
        if "rx_freq" in fields and fields["rx_freq"] != known.get("frequency"):
            tags.append((index, *gr_stream.as_ours("rx_freq", fields["rx_freq"])))
            known["frequency"] = fields["rx_freq"]
        position += (count := int(fields["bytes"]) // frame)
        known["time"] += count / rate
    # A recorder that was killed never wrote the size of its last segment, so that runs to the end.
    recording = StoredRecording.at(Blob.of(path), datatype, channels, extents)
    recording.format = f"File Meta {recording.format}"
    # A plain File Sink that writes over a recording leaves the old headers beside it.
    offset, last = found[-1]
    recording.is_doubted = headers != path and offset + last["bytes"] != size
    if recording.is_doubted and last["bytes"]:
        logger.warning(
            "%s describes more or fewer samples than %s holds: if it is left from another "
            "recording, remove it", headers, path.name,
        )  # fmt: skip
    recording.rate, recording.runs, recording.tags = rate if 0 < rate < 1e15 else None, runs, tags
    recording.files += [headers] * (headers != path)
    facts = dict.fromkeys(
        ("format", "channels", "rate", "frequency", "time", "indices"), "the headers"
    )
    recording.reasons |= facts
    return recording
