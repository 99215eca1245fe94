"""A table's rows as numbers.

Arrow parses a block of lines at a time. Only the stretches that it refuses are gone through line by
line, to tidy them or to name what is wrong.
"""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as arrow
from numpy.typing import NDArray
from pyarrow import compute, csv

from renyiflow.errors import FormatError
from renyiflow.formats.tables.cells import COMMENT, MISSING, kind_of, split, squeezed
from renyiflow.formats.tables.columns import Column
from renyiflow.formats.tables.layout import Layout
from renyiflow.numerics.threads import get_threads

MAX_LINE = 1 << 16  # characters
_BLOCK = 1 << 22  # characters
_FOOTER = 1000  # characters that the last block takes in, so that a footer is not split
_FOOTER_LINES, _FEW_LINES = 20, 1000


class Block(NamedTuple):
    offset: int  # for seek
    line: int  # from 1
    samples: NDArray[Any]  # a row for each channel
    times: NDArray[Any]  # in the column's own unit, or in seconds for dates


def whole_lines(file: TextIO, count: int) -> str:
    text, rest = file.read(count), file.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise FormatError(f"a line passes the limit of {MAX_LINE:,} characters")
    return _cleaned(text + rest)


def _cleaned(text: str) -> str:
    """Without what a power cut or an old editor leaves, and with plain minus signs."""
    text = text.replace("−", "-")
    return re.sub("[\0\x1a]+", "", text) if "\0" in text or "\x1a" in text else text


@dataclasses.dataclass
class Parser:
    layout: Layout
    channels: list[Column]
    time: list[Column]  # none, one, or a date and a time of day

    def blocks(self, file: TextIO, line: int) -> Iterator[Block]:
        """From where the file stands, at `line`."""
        while (offset := file.tell(), text := whole_lines(file, _BLOCK))[1]:
            end, rest = file.tell(), file.read(_FOOTER)
            if len(rest) < _FOOTER:
                text = self._without_ending(text + _cleaned(rest))
            else:
                file.seek(end)
            yield Block(offset, line, *self._values(text, line, count := text.count("\n")))
            line += count

    def _values(self, text: str, line: int, count: int) -> tuple[NDArray[Any], ...]:
        try:
            return self._parse(squeezed(text, self.layout.separator), count)
        except arrow.ArrowInvalid:
            if count < _FEW_LINES:
                return self._parse_with_care(text, line)
        half = count // 2
        cut = len(text) - len(text.split("\n", half)[-1])
        parts = (
            self._values(text[:cut], line, half),
            self._values(text[cut:], line + half, count - half),
        )
        return tuple(np.concatenate(both, axis=-1) for both in zip(*parts, strict=True))

    def _parse(self, text: str, lines: int) -> tuple[NDArray[Any], NDArray[Any]]:
        layout, used = self.layout, self.channels + self.time
        kinds = {f"{c.number}": "float64" if c.kind == "number" else "string" for c in used}
        table = csv.read_csv(
            arrow.BufferReader((text or "\n").encode()),
            csv.ReadOptions(
                column_names=[*map(str, range(layout.width))], use_threads=get_threads() > 1
            ),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=kinds,
                include_columns=[*kinds],
                null_values=MISSING,
                strings_can_be_null=True,
                decimal_point="," if layout.has_decimal_commas else ".",
            ),
        )
        has_open_quote = '"' in text and (table.num_rows != lines or text.count('"') % 2)
        if has_open_quote or ("#" in text and COMMENT.search(text)):
            raise arrow.ArrowInvalid("a quote may be open, or a comment look like a row")
        samples = np.empty((len(self.channels), table.num_rows))
        for row, column in zip(samples, self.channels, strict=True):
            row[:] = self._numbers(table[str(column.number)], column)
        times = sum(self._numbers(table[str(each.number)], each) for each in self.time)
        # Where rows have times, one with nothing in it holds no sample's place.
        if self.time and np.isnan(times).any():
            is_filled = ~np.isnan(np.vstack([times, samples])).all(axis=0)
            return samples[:, is_filled], np.asarray(times)[is_filled]
        return samples, np.asarray(times if self.time else [])

    def _numbers(self, cells: Any, column: Column) -> Any:
        """Missing ones are NaN, and times are in seconds."""
        if column.kind == "number":
            return cells.to_numpy()
        cells = compute.ascii_trim_whitespace(cells)
        if column.kind not in ("date", "clock") or "," in "".join(column.cells):
            cells = compute.replace_substring(cells, ",", ".")
        if column.kind not in ("date", "clock"):  # it was empty at first, and may hold anything
            if column.kind == "empty" and len(filled := cells.drop_null()):
                column.kind = "late" if kind_of(filled[0].as_py()) == "number" else "text"
            return cells.cast("float64").to_numpy() if column.kind == "late" else np.nan
        if column.kind == "clock":
            cells = compute.replace_substring_regex(cells, r"^(\d):", r"0\1:")
            cells = compute.binary_join_element_wise("1970-01-01", cells, " ")
        zone = "UTC" if re.search(r":\d.*[-+Z]", column.cells[0]) else None
        return cells.cast(arrow.timestamp("ns", zone)).cast("int64").to_numpy() / 1e9

    def _parse_with_care(self, text: str, first: int) -> tuple[NDArray[Any], NDArray[Any]]:
        tidy = []
        for number, line in enumerate(text.split("\n"), first):
            cells = [] if COMMENT.match(line) else split(line, self.layout.separator)
            if cells and (fault := self._fault(line)):
                raise FormatError(f"line {number:,}, {line[:60]!r}, {fault}")
            if any(cells) or (len(cells) == self.layout.width and line.strip(" ")):
                plain = (cell.replace('"', "") for cell in cells[: self.layout.width])
                tidy.append(self.layout.separator.join(f'"{cell}"' for cell in plain) + "\n")
        try:
            return self._parse("".join(tidy), len(tidy))
        except arrow.ArrowInvalid as error:
            raise FormatError(f"from line {first:,} on, it cannot be read: {error}") from None

    def _fault(self, line: str) -> str | None:
        layout, cells = self.layout, split(line, self.layout.separator)
        if line.count('"') % 2:
            return "has a quote that is not closed on that line"
        has_more = "number" in map(kind_of, cells[layout.width :])  # a note there does no harm
        if has_more or (any(cells) and len(cells) < layout.width):
            could_be_split = layout.separator == "," and len(cells) > 1 and "." not in line
            hint = ": decimal commas would do that" * could_be_split
            return f"has {len(cells)} cell(s) where others have {layout.width}{hint}"
        for column in self.channels + self.time if any(cells) else ():
            kind, cell = column.kind.replace("late", "number"), cells[column.number]
            if kind not in ("empty", "text") and kind_of(cell) not in (None, kind):
                return f"has {cell[:30]!r} in {column}, which is not a {kind}"
            if kind == "number" and ",."[layout.has_decimal_commas] in cell:
                return f"writes {cell[:30]!r} unlike the first rows, as with decimal commas"
        return None

    def _without_ending(self, text: str) -> str:
        """Less a half-written last line, a footer and empty rows."""
        *lines, unended = text.rsplit("\n", 10 * _FOOTER_LINES)
        separator, remarks, footer = self.layout.separator, self.layout.remarks, list[str]()
        if unended[:1].isalpha() or self._is_whole(unended, lines[1:][-_FOOTER_LINES:]):
            lines.append(unended)
        else:
            remarks.append(f"its last line, {unended[:60]!r}, is half written, and is left out")
        while lines and len(footer) < _FOOTER_LINES and "\n" not in lines[-1]:
            last = COMMENT.sub("", lines[-1]).strip(f"{separator} \t")
            if last and (re.match(r'["\s]*[-+.]?\d|#', last) or not self._fault(lines[-1])):
                break
            footer += [last] * bool(last)
            lines.pop()
        if footer:
            remarks.append(f"{len(footer)} last line(s) from {footer[-1][:60]!r} on are left out")
        return "\n".join([*lines, ""])

    def _is_whole(self, unended: str, before: list[str]) -> bool:
        """A line cut within its last number still parses, but has fewer decimals than the rest."""
        if not re.search(r"\d", COMMENT.sub("", unended)):
            return True
        cells = [(split(line, self.layout.separator) or [""])[-1] for line in (*before, unended)]
        *others, own = (len(cell.replace(",", ".").partition(".")[2]) for cell in cells)
        is_short = len(others) == _FOOTER_LINES and own < min(others) == max(others)
        return not (is_short or self._fault(unended))
