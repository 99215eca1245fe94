"""A table as a recording: checked whole when it is opened, and then streamed."""

import bisect
import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

import numpy as np
from numpy.typing import NDArray

from renyiflow.errors import FormatError
from renyiflow.formats.recording import Reading, Recording, require_pairs
from renyiflow.formats.tables.clock import Clock
from renyiflow.formats.tables.columns import are_named_iq, unit_of
from renyiflow.formats.tables.layout import Layout, sniff
from renyiflow.formats.tables.rows import blocks, whole_lines

logger = logging.getLogger(__name__)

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
    marks: list[_Mark]

    @classmethod
    def at(cls, path: Path, iq: bool | None, needs_rate: bool) -> Self:
        """Goes through the whole file, to count and check its rows and note where to seek."""
        with _opened(path) as file:
            head = whole_lines(file).split("\n", _HEAD_LINES)[:_HEAD_LINES]
            layout = sniff(head)
            marks, length, clock = _survey(file, layout)
            if not layout.channels:
                raise FormatError("it has no column of plain numbers, other than times")
        is_iq = are_named_iq(layout.channels) if iq is None else iq
        labels = tuple(column.label for column in layout.channels)
        recording = cls(
            name=str(path),
            files=[path],
            format=f"table ({'columns taken as I and Q' if is_iq else 'real'})",
            channels=require_pairs(path, len(layout.channels), is_iq),
            length=length,
            names=labels if any(labels) and not is_iq else None,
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
            marks=marks,
        )
        for remark in layout.remarks:
            logger.warning("%s: %s", path, remark)
        doubt = recording._take_rate(clock)
        if doubt and needs_rate:
            recording.reasons["no rate"] = doubt
            logger.warning("%s: %s. The rate is unknown unless --rate gives it", path, doubt)
        elif doubt and not layout.time[0].says_time and layout.time[0].kind == "number":
            logger.warning("%s: %s is taken as times, and not as a channel", path, layout.time[0])
        return recording

    def _take_rate(self, clock: Clock) -> str | None:
        """Returns what stood in the way, if anything."""
        time = self.layout.time[-1] if self.layout.time else None
        unit, interval = unit_of(time) if time else None, self.layout.interval
        if time and unit and (rate := clock.rate(unit)):
            self.declare("rate", rate, f"the times in {time}, in units of {unit:g} s")
            if _UNIX_TIMES[0] < (start := clock.first * unit) < _UNIX_TIMES[1]:
                self.declare("time", start, f"{time}, as UTC unless it gives a zone")
        elif interval:
            self.declare("rate", float(f"{1 / interval:.12g}"), "the interval in the title rows")
        elif time and not unit:
            return f"{time} looks like times, but names no unit such as (s) or (ms)"
        elif time and (fault := clock.fault()):
            return f"in {time}, {fault}"
        return None

    def read(self, start: int, count: int) -> Reading:
        assert self.length is not None
        mark = self.marks[bisect.bisect(self.marks, start, key=attrgetter("position")) - 1]
        held: list[NDArray[Any]] = []
        end = mark.position  # of what has been parsed
        with _opened(self.path) as file:
            file.seek(mark.offset)
            unread = blocks(file, self.layout, mark.line)
            for first in range(start, self.length, count):
                stop = min(first + count, self.length)
                while end < stop:
                    if (block := next(unread, None)) is None:
                        raise FormatError("it was cut short while it was being read")
                    held.append(block.samples)
                    end += block.samples.shape[1]
                values = np.concatenate(held, axis=1) if held[1:] else held[0]
                values = values[:, first - end :]
                held = [values[:, stop - first :]]
                yield self._paired(values[:, : stop - first])

    def _paired(self, values: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(values.T).view(complex).T if self.is_iq else values


def _survey(file: TextIO, layout: Layout) -> tuple[list[_Mark], int, Clock]:
    """Where to seek, how many samples there are, and their times."""
    file.seek(0)
    for _ in range(layout.titles):
        file.readline()
    marks, length, clock = [], 0, Clock()
    for block in blocks(file, layout, layout.titles + 1, is_timed=True):
        marks.append(_Mark(length, block.offset, block.line))
        length += block.samples.shape[1]
        layout.remarks += block.remarks
        if block.times is not None:
            clock.add(block.times)
    return marks, length, clock


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield file
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from None
