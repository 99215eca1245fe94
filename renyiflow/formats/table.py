"""Columns of samples in CSV or TSV, parsed by Arrow a block of lines at a time."""

import bisect
import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

import numpy as np
import pyarrow as arrow  # type: ignore[import-untyped]
from numpy.typing import NDArray
from pyarrow import compute, csv

from renyiflow.errors import FormatError
from renyiflow.formats import table_layout
from renyiflow.formats.recording import Reading, Recording, require_pairs
from renyiflow.formats.table_clock import Clock
from renyiflow.formats.table_layout import MISSING, Column, Layout

logger = logging.getLogger(__name__)

MAX_LINE = 1 << 16  # characters
_BLOCK = 1 << 20  # characters
_HEAD_LINES = 1000  # that the layout is judged by
_SEPARATOR_NAMES = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
_UNIX_TIMES = 1e9, 4e9  # seconds, from 2001 to 2096


class _Mark(NamedTuple):
    """Where a block begins."""

    position: int
    offset: int  # for seek
    line: int  # from 1


@dataclasses.dataclass(kw_only=True)
class TableRecording(Recording):
    path: Path
    layout: Layout
    is_iq: bool
    marks: list[_Mark] = dataclasses.field(default_factory=list)

    @classmethod
    def at(cls, path: Path, iq: bool | None, needs_rate: bool) -> Self:
        """Goes through the whole file, to count and check its rows and note where to seek."""
        with _opened(path) as file:
            layout = table_layout.sniff(_block(file).split("\n", _HEAD_LINES)[:_HEAD_LINES])
        is_iq = layout.is_named_iq if iq is None else iq
        recording = cls(
            name=str(path),
            files=[path],
            format=f"table ({'columns taken as I and Q' if is_iq else 'real'})",
            channels=require_pairs(path, len(layout.channels), is_iq),
            length=0,
            reasons={
                "format": f"the text: {layout.titles} title row(s), "
                f"{_SEPARATOR_NAMES[layout.separator]} between cells"
                + ", decimal commas"
                * layout.has_decimal_commas,
                "channels": ", ".join(map(str, layout.channels[:8]))
                + "..." * (len(layout.channels) > 8),
                "length": "counting the rows",
            },
            path=path,
            layout=layout,
            is_iq=is_iq,
        )
        for column in layout.ignored:
            logger.warning(
                "%s: %s holds neither numbers nor ISO times, and is left out", path, column
            )
        doubt = recording._take_rate(recording._survey())
        if doubt and needs_rate:
            recording.reasons["no rate"] = doubt
            logger.warning("%s: %s. The rate is unknown unless --rate gives it", path, doubt)
        return recording

    def _survey(self) -> Clock:
        clock, time, length = Clock(), self.layout.time, 0
        with _opened(self.path) as file:
            for _ in range(self.layout.titles):
                file.readline()
            for offset, line, values in _parsed(file, self.layout, self.layout.titles + 1, time):
                self.marks.append(_Mark(length, offset, line))
                length += values.shape[1]
                if time:
                    clock.add(values[-1])
        self.length = length
        return clock

    def _take_rate(self, clock: Clock) -> str | None:
        """Returns what stood in the way, if anything."""
        time, unit, interval = self.layout.time, self.layout.unit, self.layout.interval
        if time and unit and (rate := clock.rate(unit)):
            self.declare("rate", rate, f"the times in {time}, in units of {unit:g} s")
            if _UNIX_TIMES[0] < (start := clock.first * unit) < _UNIX_TIMES[1]:
                self.declare("time", start, f"{time}, as UTC unless it gives a zone")
        elif interval:
            self.declare("rate", float(f"{1 / interval:.12g}"), "the interval in the title rows")
        elif time and not unit:
            return f"{time} looks like times, but names no unit such as (s) or (ms)"
        elif time and clock.fault:
            return f"in {time}, {clock.fault}"
        return None

    def read(self, start: int, count: int) -> Reading:
        assert self.length is not None
        mark = self.marks[bisect.bisect(self.marks, start, key=attrgetter("position")) - 1]
        held: list[NDArray[Any]] = []
        end = mark.position  # of what has been parsed
        with _opened(self.path) as file:
            file.seek(mark.offset)
            blocks = _parsed(file, self.layout, mark.line)
            for first in range(start, self.length, count):
                stop = min(first + count, self.length)
                while end < stop:
                    if (block := next(blocks, None)) is None:
                        raise FormatError("it was cut short while it was being read")
                    held.append(block[-1])
                    end += block[-1].shape[1]
                values = np.concatenate(held, axis=1) if held[1:] else held[0]
                values = values[:, first - end :]
                held = [values[:, stop - first :]]
                yield self._paired(values[:, : stop - first])

    def _paired(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(values.T).view(complex).T if self.is_iq else values


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield file
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None


def _block(file: TextIO) -> str:
    """Whole lines."""
    text, rest = file.read(_BLOCK), file.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise FormatError(f"a line passes the limit of {MAX_LINE:,} characters")
    return text + rest


def _parsed(
    file: TextIO, layout: Layout, line: int, time: Column | None = None
) -> Iterator[tuple[int, int, NDArray[Any]]]:
    """Each block's offset and first line, and its channels followed by `time`."""
    columns = layout.channels + ([time] if time else [])
    while (offset := file.tell(), text := _block(file))[1]:
        try:
            yield offset, line, _values(text, layout, columns)
        except arrow.ArrowInvalid:
            raise FormatError(_first_fault(text.split("\n"), line, layout, columns)) from None
        line += text.count("\n")


def _values(text: str, layout: Layout, columns: list[Column]) -> NDArray[Any]:
    def on_odd_row(row: Any) -> str:
        is_blank = not row.text.strip(f'{layout.separator} \t"\x1a')
        return "skip" if is_blank or table_layout.is_comment(row.text) else "error"

    names = [str(number) for number in range(layout.width)]
    wanted = [names[each.number] for each in columns]
    table = csv.read_csv(
        arrow.BufferReader(table_layout.squeezed(text, layout.separator).encode() + b"\n"),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=8 * _BLOCK),
        csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=on_odd_row),
        csv.ConvertOptions(column_types=dict.fromkeys(names, arrow.string()), check_utf8=False),
    )
    # A row with nothing in it is a blank line. An empty cell in another is a missing sample.
    cells = {name: compute.ascii_trim_whitespace(table[name]) for name in names}
    is_filled = np.any([compute.binary_length(each).to_numpy() for each in cells.values()], axis=0)
    values = [
        _numbers(cells[name], each, layout) for name, each in zip(wanted, columns, strict=True)
    ]
    return np.stack(values) if is_filled.all() else np.stack(values)[:, is_filled]


def _numbers(cells: Any, column: Column, layout: Layout) -> Any:
    """Missing ones are NaN, and times are in seconds."""
    is_missing = compute.is_in(cells, arrow.array(MISSING))
    if compute.any(is_missing).as_py():
        cells = compute.if_else(is_missing, None, cells)
    if layout.has_decimal_commas or column.kind != "number":
        cells = compute.replace_substring(cells, ",", ".")
    if column.kind == "number":
        return cells.cast(arrow.float64()).to_numpy()
    if column.kind == "clock":
        cells = compute.binary_join_element_wise("1970-01-01", cells, " ")
    is_zoned = compute.any(compute.match_substring_regex(cells, r":\d.*[-+Z]")).as_py()
    moments = cells.cast(arrow.timestamp("ns", "UTC" if is_zoned else None))
    return moments.cast(arrow.int64()).to_numpy() / 1e9


def _first_fault(lines: list[str], first: int, layout: Layout, columns: list[Column]) -> str:
    """Arrow does not say where it failed, so the lines are halved until one is left."""
    while len(lines) > 1:
        half = len(lines) // 2
        try:
            _values("\n".join(lines[:half]), layout, columns)
            lines, first = lines[half:], first + half
        except arrow.ArrowInvalid:
            lines = lines[:half]
    cells = table_layout.split(lines[0], layout.separator)
    where = f"line {first:,}, {lines[0][:60]!r},"
    if len(cells) != layout.width:
        could_be_split = layout.separator == "," and len(cells) > 1 and "." not in lines[0]
        hint = ": decimal commas would do that" * could_be_split
        return f"{where} has {len(cells)} cell(s) where others have {layout.width}{hint}"
    for column in columns:
        if table_layout.kind_of(cell := cells[column.number]) not in (None, column.kind):
            return f"{where} has {cell[:30]!r} in {column}, which is not a {column.kind}"
    return f"{where} writes its numbers or times unlike the first rows, as with decimal commas"
