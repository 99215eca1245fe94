"""A table as a recording: checked whole when it is opened, and then streamed."""

import bisect
import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self, TextIO

import charset_normalizer
import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError, RenyiflowError
from renyiflow.formats.recording import Reading, Recording, require_pairs
from renyiflow.formats.tables.clock import Clock
from renyiflow.formats.tables.columns import (
    Choices,
    are_named_iq,
    named_unit,
    roles,
    says_time,
    unit_of,
)
from renyiflow.formats.tables.layout import sniff
from renyiflow.formats.tables.marks import has_decimal_commas
from renyiflow.formats.tables.rows import Parser, whole_lines

logger = logging.getLogger(__name__)

_HEAD = 1 << 18  # characters that the encoding and the layout are judged by
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_MOST_KEPT = 1 << 24  # values that are kept from the check, so that they are parsed only once
_UNIX_TIMES = 1e9, 4e9  # seconds, from 2001 to 2096


@dataclasses.dataclass(kw_only=True)
class TableRecording(Recording):
    path: Path
    encoding: str
    parser: Parser
    # Where each block begins (its position, its offset for seek, and its line), and the first ones.
    marks: list[tuple[int, int, int]] = dataclasses.field(default_factory=list)
    kept: dict[int, NDArray[Any]] = dataclasses.field(default_factory=dict)

    @classmethod
    def at(cls, path: Path, iq: bool | None, needs_rate: bool, choices: Choices) -> Self:
        """Goes through the whole file, to count and check its rows and note where to seek."""
        with _opened(path, encoding := _encoding_of(path)) as file:
            layout = sniff(whole_lines(file, _HEAD))
            time, channels, unused = roles(layout.columns, choices)
            layout.has_decimal_commas = has_decimal_commas(time + channels, layout.separator)
            table = cls(
                name=str(path), files=[path], format="", channels=0, length=0, path=path,
                encoding=encoding, parser=Parser(layout, channels, time),
            )  # fmt: skip
            clock = table._survey(file)
            table._describe(iq)
        unused += (each for each in channels if each.kind == "text")
        layout.remarks += (f"{each} holds text or more times, and is left out" for each in unused)
        table._take_rate(clock, needs_rate)
        for remark in layout.remarks:
            logger.warning("%s: %s", path, remark)
        return table

    def _survey(self, file: TextIO) -> Clock:
        file.seek(0)
        for _ in range(self.parser.layout.titles):
            file.readline()
        clock, length = Clock(), 0
        for block in self.parser.blocks(file, self.parser.layout.titles + 1):
            if length * len(block.samples) < _MOST_KEPT:
                self.kept[len(self.marks)] = block.samples
            self.marks.append((length, block.offset, block.line))
            self.length = length = length + block.samples.shape[1]
            clock.add(block.times)
        columns = self.parser.channels
        self.parser.channels = [each for each in columns if each.kind in ("number", "late")]
        if len(columns) > len(self.parser.channels):
            self.kept = {}
        return clock

    def _describe(self, iq: bool | None) -> None:
        layout, columns = self.parser.layout, self.parser.channels
        if not columns:
            raise FormatError("it has no column of plain numbers, other than times")
        self.is_iq = are_named_iq(columns) if iq is None else iq
        self.channels = require_pairs("it", len(columns), self.is_iq)
        self.format = f"table ({'columns taken as I and Q' if self.is_iq else 'real'})"
        labels = tuple(each.label for each in columns)
        self.names = labels if any(labels) and not self.is_iq else None
        marks = (
            f"{layout.separator!r} between cells" + ", decimal commas" * layout.has_decimal_commas
        )
        self.reasons["format"] = f"the text: {layout.titles} title row(s), {marks}"
        self.reasons["channels"] = ", ".join(map(str, columns[:8])) + "..." * (len(columns) > 8)
        self.reasons["length"] = "counting the rows"

    def _take_rate(self, clock: Clock, is_needed: bool) -> None:
        layout, remarks = self.parser.layout, self.parser.layout.remarks
        if layout.rate:
            self.declare("rate", layout.rate, "the title rows")
        if not (time := next(reversed(self.parser.time), None)):
            return
        unit = None
        try:
            rate = clock.rate(unit := unit_of(time), layout.rate)
        except ValueError as doubt:
            if layout.rate:
                remarks += [f"in {time}, {doubt}. The rows are joined"] * bool(unit)
            elif is_needed:
                self.reasons["no rate"] = f"in {time}, {doubt}"
                remarks.append(f"in {time}, {doubt}. The rate is unknown unless --rate gives it")
            elif time.kind == "number" and not says_time(time.label):
                remarks.append(f"{time} is taken as times: --time-column none would keep it")
            return
        # A title may be rounded or stale, but it outranks times whose unit is only a guess.
        if layout.rate and abs(rate / layout.rate - 1) > 0.1 and not named_unit(time):
            return
        if rate != layout.rate:
            self.declare("rate", rate, f"the times in {time}, in units of {unit:g} s")
        if clock.restarts:
            remarks.append(f"{time} goes back {clock.restarts:,} time(s), and the rows are joined")
        if _UNIX_TIMES[0] < (start := clock.first * unit) < _UNIX_TIMES[1]:
            self.declare("time", start, f"{time}, as UTC unless it gives a zone")

    def read(self, start: int, count: int) -> Reading:
        number = bisect.bisect(self.marks, (start + 1,)) - 1
        held, end = list[NDArray[Any]](), self.marks[number][0]  # of what has been parsed
        for first in range(start, length := self.length or 0, count):
            stop = min(first + count, length)
            while end < stop:
                held.append(self._block(number))
                number, end = number + 1, end + held[-1].shape[1]
            values = (np.concatenate(held, axis=1) if held[1:] else held[0])[:, first - end :]
            held, values = [values[:, stop - first :]], values[:, : stop - first]
            yield np.ascontiguousarray(values.T).view(complex).T if self.is_iq else values

    def _block(self, number: int) -> NDArray[Any]:
        if number in self.kept:
            return self.kept.pop(number)
        with _opened(self.path, self.encoding) as file:
            for _, offset, line in self.marks[number : number + 1]:
                file.seek(offset)
                for block in self.parser.blocks(file, line):
                    return block.samples
            raise FormatError("it was cut short while it was being read")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"kept": {}}  # a cluster's workers parse for themselves


def _encoding_of(path: Path) -> str:
    with path.open("rb") as file:
        head = file.read(_HEAD).rstrip(bytes(range(128, 256)))  # which may end within a letter
    best = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS, threshold=1).best()
    return best.encoding if best and best.encoding != "utf_8" else "utf-8-sig"


@contextlib.contextmanager
def _opened(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=encoding, errors="replace") as file:
            yield file
    except RenyiflowError as error:
        raise FormatError(f"{path}: {error}") from None
