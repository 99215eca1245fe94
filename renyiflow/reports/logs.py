"""Logs of events as columns, read by Arrow."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as arrow
from pyarrow import compute, json

from renyiflow.errors import FormatError
from renyiflow.numerics.samples import Array

logger = logging.getLogger(__name__)

_BLOCK, _LONGEST_LINE = 1 << 24, 1 << 16  # bytes
_NUMBERS = "channel start stop samples seconds duration frequency cycles_per_sample snr power"
_SCHEMA = arrow.schema(
    [(name, arrow.string()) for name in ("kind", "name", "file", "id")]
    + [(name, arrow.float64()) for name in _NUMBERS.split()]
    + [(name, arrow.list_(arrow.float64())) for name in ("band", "band_cycles")]
    + [("time", arrow.timestamp("us", "UTC"))]
)
_OPTIONS = json.ParseOptions(explicit_schema=_SCHEMA, unexpected_field_behavior="ignore")
_MOST_DAMAGED = 1000  # lines in one log
_ROTATED = re.compile(r"(\.\d+|-\d{8,10})?(\.(gz|bz2|zst))?$")  # what logrotate adds to a name
_LATEST_LINE = 10.0  # seconds by which a measured signal may be logged after a later one


class Texts(NamedTuple):
    """A column that holds few different texts."""

    numbers: Array
    values: list[str]


class Events(NamedTuple):
    """A row for each event. What an event does not say is NaN, or an empty text."""

    kind: Texts
    name: Texts
    clock: Array  # events share a number if their times can be compared
    log: Array  # a log shares its number with the parts that have been rotated out of it
    start: Array  # in UTC if that is known, else in seconds from the start, else in samples
    length: Array  # likewise
    indices: Array  # (events, 2): its `start` and `stop`
    is_utc: Array
    is_in_samples: Array
    seconds: Array  # from the start of its run
    channel: Array
    frequency: Array  # in Hz, or for an event that counts samples, in cycles a sample
    width: Array
    snr: Array
    power: Array
    is_unmeasured: Array  # a gap of unknown length

    def of_kind(self, kind: str) -> Array:
        numbers = [at for at, value in enumerate(self.kind.values) if value == kind]
        return np.isin(self.kind.numbers, numbers)


def read(paths: Sequence[Path]) -> Events:
    """Each event once. An onset stands for its signal until the signal's own line is there."""
    names = [_ROTATED.sub("", str(path), 1) for path in paths]
    tables = [_table(path) for path in paths]
    parts = np.repeat(np.arange(len(paths)), [len(each) for each in tables])
    table = arrow.concat_tables(tables)
    kept = _distinct(table, len(paths) > 1)
    table, parts = table.take(kept), parts[kept]
    logs = np.unique(names, return_inverse=True)[1][parts]

    def column(name: str) -> Array:
        return np.asarray(table[name].to_numpy(), float)

    def either(first: Array, second: Array) -> Array:
        return np.where(np.isnan(first), second, first)

    utc = np.asarray(table["time"].cast("int64").cast("float64", safe=False).to_numpy()) / 1e6
    seconds, files = column("seconds"), _texts(table["file"])
    is_in_samples = np.isnan(seconds)
    is_utc = ~(np.isnan(utc) | is_in_samples)
    # Each file of a scan is watched by itself. Logs that know the time share one clock.
    is_scan = np.asarray(table["file"].is_valid())
    widths = either(_widths(table["band"]), _widths(table["band_cycles"]))
    runs = _runs(np.where(np.isnan(widths), np.nan, seconds + column("duration")), parts)
    own = ((runs * len(paths) + logs) * len(files.values) + files.numbers) * 2 + is_in_samples
    places = np.where(is_utc & ~is_scan, -1, own)
    return Events(
        kind=_texts(compute.replace_substring(table["kind"], "onset", "signal")),
        log=logs,
        name=_texts(table["name"]),
        clock=np.unique(places, return_inverse=True)[1],
        start=np.where(is_utc, utc, either(seconds, column("start"))),
        length=np.where(
            is_in_samples, column("stop") - column("start"), np.nan_to_num(column("duration"))
        ),
        indices=np.column_stack([column("start"), column("stop")]),
        is_utc=is_utc,
        is_in_samples=is_in_samples,
        seconds=seconds,
        channel=column("channel"),
        frequency=np.where(is_in_samples, column("cycles_per_sample"), column("frequency")),
        width=widths,
        snr=column("snr"),
        power=column("power"),
        is_unmeasured=np.isnan(column("samples")),
    )


def _distinct(table: Any, may_repeat: bool) -> Array:
    """The rows to keep."""
    rows = table.append_column("row", [np.arange(len(table))])
    is_onset = compute.equal(table["kind"], "onset")
    ended = table["id"].filter(compute.invert(is_onset)).combine_chunks()
    rows = rows.filter(compute.invert(compute.and_(is_onset, compute.is_in(table["id"], ended))))
    if may_repeat:
        keys = ["kind", "file", "channel", "start", "stop", "frequency", "time"]
        firsts = rows.group_by(keys).aggregate([("row", "min")])["row_min"]
        return np.sort(np.asarray(firsts.to_numpy()))
    return np.asarray(rows["row"].to_numpy())


def _runs(ends: Array, parts: Array) -> Array:
    """Each line's run within its file. Where time goes well back, another has been appended."""
    known, is_new = np.flatnonzero(~np.isnan(ends)), np.zeros(len(ends), bool)
    is_new[known[1:]] = (np.diff(ends[known]) < -_LATEST_LINE) & (np.diff(parts[known]) == 0)
    runs = is_new.cumsum()
    return np.asarray(runs - runs[np.searchsorted(parts, parts)])


def _texts(column: Any) -> Texts:
    coded = column.fill_null("").combine_chunks().dictionary_encode()
    return Texts(np.asarray(coded.indices.to_numpy(), np.int64), coded.dictionary.to_pylist())


def _widths(bands: Any) -> Array:
    pairs = compute.if_else(compute.equal(compute.list_value_length(bands), 2), bands, None)
    low, high = (np.asarray(compute.list_element(pairs, at).to_numpy(), float) for at in (0, 1))
    return np.asarray(high - low)


def _table(path: Path) -> Any:
    damaged: list[bytes] = []
    try:
        tables = [table for block in _blocks(path) for table in _parsed(block, damaged)]
    except OSError as error:  # Arrow's have no number
        raise (error if error.errno else FormatError(f"{path} is damaged: {error}")) from None
    table = arrow.concat_tables([_SCHEMA.empty_table(), *tables])
    is_event = compute.and_(
        table["kind"].is_valid(), compute.and_(table["start"].is_valid(), table["stop"].is_valid())
    )
    left_out, table = len(damaged) + len(table), table.filter(is_event)
    if (left_out := left_out - len(table)) and (not len(table) or len(damaged) > _MOST_DAMAGED):
        raise FormatError(f"{path} is not a log of events, as `monitor --events` and `scan` write")
    if left_out:
        logger.warning("%s: %d line(s) hold no whole event, and are left out", path, left_out)
    return table


def _blocks(path: Path) -> Iterator[bytes]:
    """Of whole lines, less byte-order marks, and the NULs of a truncated log or of UTF-16."""
    with path.open("rb") as raw, arrow.input_stream(raw, _codec(path)) as file:
        rest = b""
        while data := file.read(_BLOCK):
            block, _, rest = (rest + data.replace(b"\0", b"")).rpartition(b"\n")
            if len(rest) > _LONGEST_LINE:
                raise FormatError(f"{path} is not a log of events: it has a line of over 64 KiB")
            yield block.lstrip(b"\xff\xfe\xef\xbb\xbf")
        yield rest


def _codec(path: Path) -> str | None:
    with contextlib.suppress(TypeError, ValueError):
        return str(arrow.Codec.detect(path.name).name)
    return None


def _parsed(block: bytes, damaged: list[bytes]) -> Iterator[Any]:
    """A block that Arrow refuses is halved, until the bad lines are found."""
    if not block.strip() or len(damaged) > _MOST_DAMAGED:
        return
    try:
        table = json.read_json(arrow.BufferReader(block), parse_options=_OPTIONS)
        table.validate(full=True)  # that its texts are UTF-8
        yield table
    except arrow.ArrowInvalid:
        cut = max(block.rfind(b"\n", 0, len(block) // 2), block.find(b"\n"))
        if cut < 0:
            damaged.append(block)
        else:
            yield from _parsed(block[:cut], damaged)
            yield from _parsed(block[cut + 1 :], damaged)
